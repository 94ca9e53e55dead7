//! A file that is written under a hidden name, and renamed once it is whole.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::names::{NO_OWNER, is_unfinished, unfinished_name};
use crate::connector::file::path::{directory_of, readable_entries};
use crate::disk::{Disk, DiskFile, WriteBack};
use crate::error::Error;

/// Dropping it removes the file, unless it is to be kept.
pub(super) struct HiddenFile {
    pub path: PathBuf,
    pub keep: bool,
    pub size: u64,
    disk: Arc<dyn Disk>,
    file: Option<Box<dyn DiskFile>>,
    /// It holds the lock that tells other runs that the file is no leftover, and reads the file wherever it is.
    handle: Option<File>,
}

impl HiddenFile {
    /// `replaced` is the file whose place it will take. Nobody who may not read that one can read this one.
    pub(super) fn create(
        disk: &Arc<dyn Disk>,
        directory: &Path,
        owner: &str,
        replaced: Option<&Path>,
    ) -> io::Result<Self> {
        let permissions = replaced.and_then(|path| Some(path.metadata().ok()?.permissions()));
        loop {
            let path = directory.join(unfinished_name(owner));
            let (file, handle) = disk.create_new(&path, permissions.as_ref())?;
            // Until it is locked, another run may take it for a leftover. Where the file system has no locks, none does.
            let is_taken =
                matches!(handle.try_lock(), Err(TryLockError::WouldBlock)) || !path.try_exists()?;
            if !is_taken {
                return Ok(Self {
                    path,
                    disk: disk.clone(),
                    keep: false,
                    file: Some(file),
                    size: 0,
                    handle: Some(handle),
                });
            }
        }
    }

    /// Gives its descriptors back. From then on it has no lock, and is known only by its name.
    pub(super) fn close(&mut self) {
        (self.file, self.handle) = (None, None);
    }

    /// Makes the contents durable, and checks that they are still under the hidden name.
    pub(super) fn sync(&mut self, output: &Path) -> Result<(), Error> {
        if let Some(file) = &mut self.file {
            file.sync().map_err(Error::io("write", output))?;
        }
        let change = match self.path.metadata() {
            Ok(found) if found.len() != self.size => "changed",
            Ok(_) if self.file.is_some() => return Ok(()),
            Ok(_) => {
                let synced = self.disk.open_at(&self.path, self.size).and_then(|mut file| file.sync());
                return synced.map_err(Error::io("write", output));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => "moved or removed",
            Err(error) => return Err(Error::io("write", output)(error)),
        };
        Err(Error::Failed(format!(
            "cannot publish {}: its unfinished file {} was {change} while it was written. Run the command again, which \
             writes those rows again, and let consumers take only files whose names do not start with a dot",
            output.display(),
            self.path.display()
        )))
    }

    /// Writes the file again under its hidden name, after something has moved or removed it.
    pub(super) fn restore(&self) -> io::Result<()> {
        self.handle.as_ref().ok_or_else(closed)?;
        let directory = directory_of(&self.path);
        self.disk.create_dir(directory)?;
        let (mut copy, _) = self.disk.create_new(&self.path, None)?;
        self.copy_to(&mut *copy)?;
        self.disk.sync_dir(directory)
    }

    /// Takes the place of `path`, with the mode and, where this user may give it, the owner of the file there.
    pub(super) fn replace(mut self, path: &Path) -> io::Result<()> {
        if let Ok(old) = path.metadata() {
            self.take_access_from(&old);
        }
        match self.disk.rename(&self.path, path) {
            // A file that is a mount point, as in `docker -v`, can only be overwritten.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::ResourceBusy | io::ErrorKind::CrossesDevices) =>
            {
                let mut mounted = self.disk.open_at(path, 0)?;
                self.copy_to(&mut *mounted)
            }
            renamed => {
                renamed?;
                self.keep = true;
                self.disk.sync_dir(directory_of(path))
            }
        }
    }

    /// Some file systems have no owners or modes to set, and the file was created no more open than the old one.
    fn take_access_from(&self, old: &Metadata) {
        let Some(handle) = &self.handle else { return };
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            _ = fchown(handle, None, Some(old.gid()));
            _ = fchown(handle, Some(old.uid()), None);
        }
        _ = handle.set_permissions(old.permissions());
    }

    fn copy_to(&self, copy: &mut dyn DiskFile) -> io::Result<()> {
        let mut original = self.handle.as_ref().ok_or_else(closed)?;
        original.rewind()?;
        if io::copy(&mut original, copy)? != self.size {
            return Err(io::Error::other("its unfinished file was changed by another process"));
        }
        copy.sync()
    }
}

impl Write for HiddenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = WriteBack::at(&mut **self.file.as_mut().ok_or_else(closed)?, self.size).write(bytes)?;
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_mut().map_or(Ok(()), |file| file.flush())
    }
}

impl Drop for HiddenFile {
    fn drop(&mut self) {
        if !self.keep {
            // If this fails, the next run removes it.
            _ = self.disk.remove(&self.path);
        }
    }
}

/// Removes the hidden files of killed runs that had no checkpoints. A living run holds a lock on each of its own.
///
/// A file that cannot be removed, such as another user's, is no reason to stop this run.
pub(super) fn remove_leftovers(disk: &dyn Disk, directory: &Path) {
    for entry in readable_entries(directory) {
        if is_unfinished(&entry.file_name().to_string_lossy(), NO_OWNER)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::open(entry.path())
            && file.try_lock_shared().is_ok()
        {
            _ = disk.remove(&entry.path());
        }
    }
}

fn closed() -> io::Error {
    io::Error::other("its unfinished file is gone")
}
