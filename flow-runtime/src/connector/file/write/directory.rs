//! The names in an output directory, and whose they are.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::connector::file::path::is_hidden;
use crate::connector::output::Delivery;
use crate::error::Error;
use crate::format::FileKind;

const PREFIX: &str = "part-";

pub(super) struct OutputDirectory {
    pub path: PathBuf,
    kind: FileKind,
    /// The id of the state directory, in a run that has one.
    owner: Option<String>,
    /// The checkpoint that the run started from.
    committed: u64,
    is_checked: bool,
    lock: Option<DirectoryLock>,
}

/// Names sort in the order of their numbers.
pub(super) fn file_name(number: u64, owner: Option<&str>, kind: FileKind) -> String {
    let owner = owner.map(|owner| format!("-{owner}")).unwrap_or_default();
    format!("{PREFIX}{number:010}{owner}.{}", kind.extension())
}

impl OutputDirectory {
    /// Refuses one that another run is writing, or that holds rows which this run does not continue.
    pub(super) fn open(path: &Path, kind: FileKind, delivery: &Delivery) -> Result<Self, Error> {
        let (owner, committed) = match delivery {
            Delivery::Durable { owner, checkpoint } => (Some(owner.clone()), *checkpoint),
            _ => (None, 0),
        };
        let mut directory =
            Self { path: path.to_owned(), kind, owner, committed, is_checked: false, lock: None };
        if path.exists() {
            directory.claim()?;
        }
        Ok(directory)
    }

    /// Keeps other runs out of the directory that is now at the path, for as long as this lives.
    pub(super) fn claim(&mut self) -> Result<(), Error> {
        if !self.lock.as_ref().is_some_and(|lock| lock.is_at(&self.path)) {
            self.lock = None;
            self.lock = DirectoryLock::take(&self.path)?;
        }
        // Later, the directory has this run's parts too.
        if !std::mem::replace(&mut self.is_checked, true) {
            self.refuse_foreign_parts()?;
        }
        Ok(())
    }

    fn refuse_foreign_parts(&self) -> Result<(), Error> {
        for name in self.names()? {
            let whose = match self.number_of(&name) {
                Some(number) if number <= self.committed => continue,
                Some(_) => "which is newer than the state directory's last checkpoint",
                None if is_hidden(name.as_ref()) || FileKind::of_path(name.as_ref()).is_none() => continue,
                None => "which this run did not write",
            };
            return Err(Error::Usage(format!(
                "the output directory {} already holds {name}, {whose}: empty the directory, or choose another",
                self.path.display()
            )));
        }
        Ok(())
    }

    pub(super) fn final_path(&self, number: u64) -> PathBuf {
        self.path.join(file_name(number, self.owner.as_deref(), self.kind))
    }

    /// The checkpoint that published the file, if it is this pipeline's.
    fn number_of(&self, name: &str) -> Option<u64> {
        let (number, rest) = name.strip_prefix(PREFIX)?.split_once('-')?;
        rest.strip_prefix(self.owner.as_deref()?)?.strip_prefix('.')?;
        number.parse().ok()
    }

    pub(super) fn names(&self) -> Result<Vec<String>, Error> {
        let names = fs::read_dir(&self.path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        match names {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(Error::io("list", &self.path)),
        }
    }
}

/// A lock on the directory itself, which leaves no file for consumers to trip over.
struct DirectoryLock(File);

impl DirectoryLock {
    /// `None` where a directory cannot be locked, as on Windows and NFS. A part still never replaces another there.
    fn take(path: &Path) -> Result<Option<Self>, Error> {
        let Ok(directory) = File::open(path) else { return Ok(None) };
        match directory.try_lock() {
            Ok(()) => Ok(Some(Self(directory))),
            Err(TryLockError::Error(_)) => Ok(None),
            Err(TryLockError::WouldBlock) => Err(Error::Failed(format!(
                "another process is writing to the output directory {}; stop it first, or give another directory",
                path.display()
            ))),
        }
    }

    #[cfg(unix)]
    fn is_at(&self, path: &Path) -> bool {
        use std::os::unix::fs::MetadataExt;
        let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| (it.dev(), it.ino()));
        identity(self.0.metadata()) == identity(path.metadata())
    }

    #[cfg(not(unix))]
    fn is_at(&self, _path: &Path) -> bool {
        false
    }
}

impl Drop for DirectoryLock {
    /// Closing is not enough while a child process that is being started shares the descriptor.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
