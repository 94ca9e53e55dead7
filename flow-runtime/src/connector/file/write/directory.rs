//! An output directory, which one run at a time may claim.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::names::{PartNames, partition_key};
use crate::error::Error;

pub(super) struct OutputDirectory {
    pub path: PathBuf,
    pub names: PartNames,
    is_checked: bool,
    lock: Option<DirectoryLock>,
}

impl OutputDirectory {
    /// Refuses one that another run is writing, or that holds rows which this run does not continue.
    pub(super) fn open(path: &Path, names: PartNames) -> Result<Self, Error> {
        let mut directory = Self { path: path.to_owned(), names, is_checked: false, lock: None };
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
            self.refuse_foreign_parts("")?;
        }
        Ok(())
    }

    /// `partition` is empty, or a path below the directory with a slash at its end.
    fn refuse_foreign_parts(&self, partition: &str) -> Result<(), Error> {
        for name in names_in(&self.path.join(partition))? {
            let path = format!("{partition}{name}");
            let is_directory = || self.path.join(&path).symlink_metadata().is_ok_and(|it| it.is_dir());
            match partition_key(&name) {
                Some(_) if self.names.is_partitioned() && is_directory() => {
                    self.refuse_foreign_parts(&format!("{path}/"))?
                }
                _ => self.names.check_existing(self.path.display(), &path)?,
            }
        }
        Ok(())
    }
}

pub(super) fn names_in(directory: &Path) -> Result<Vec<String>, Error> {
    let names = fs::read_dir(directory).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    match names {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        names => names.map_err(Error::io("list", directory)),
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
