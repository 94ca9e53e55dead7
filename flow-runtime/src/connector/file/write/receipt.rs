//! What a checkpoint keeps of a staged part, and how recovery learns whether that part was published.
//!
//! The engine commits a checkpoint with its receipts, publishes, and commits it again without them. So recovery sees
//! a receipt only after a crash between the two commits. A consumer may have taken the part by then, so an empty
//! marker file stands beside it from just before the rename until the second commit.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::hidden::UNFINISHED;
use crate::connector::file::path::{directory_of, resolve};
use crate::disk::Disk;
use crate::error::Error;

/// The content of a file sink's receipt, and so part of the checkpoint format.
#[derive(Serialize, Deserialize)]
pub(super) struct PartReceipt {
    /// Absolute, in case the next run writes elsewhere.
    directory: String,
    hidden: String,
    name: String,
    size: u64,
    /// Format version 1 has none, and keeps its receipts until the next checkpoint.
    marker: Option<String>,
}

impl PartReceipt {
    pub(super) fn new(hidden: &Path, part: &Path, size: u64) -> Self {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            directory: resolve(directory_of(part)).to_string_lossy().into_owned(),
            marker: Some(name(hidden).replace(UNFINISHED, &format!(".renaming{UNFINISHED}"))),
            hidden: name(hidden),
            name: name(part),
            size,
        }
    }

    pub(super) fn marker_in(&self, directory: &Path) -> Option<PathBuf> {
        self.marker.as_ref().map(|marker| directory.join(marker))
    }

    /// Gives the hidden file its name, durably. Fails with `NotFound` if it is not there.
    pub(super) fn publish(&self, disk: &dyn Disk, directory: &Path) -> io::Result<()> {
        let marker = self.marker_in(directory);
        match marker.as_ref().map(|marker| disk.create_new(marker, None)) {
            Some(Err(error)) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        if let Err(error) = disk.rename_new(&directory.join(&self.hidden), &directory.join(&self.name)) {
            marker.iter().for_each(|marker| _ = disk.remove(marker));
            return Err(error);
        }
        // The part has its name now, so a directory that has gone since must not look like a missing part.
        disk.sync_dir(directory).map_err(io::Error::other)
    }

    /// Publishes the part unless that was done. Returns its marker, which must stay until the receipt is gone.
    pub(super) fn recover(&self, disk: &dyn Disk, output: &Path) -> Result<Option<PathBuf>, Error> {
        let directories = [output, Path::new(&self.directory)];
        for directory in directories {
            let hidden = directory.join(&self.hidden);
            match hidden.metadata() {
                Ok(found) if found.len() == self.size => {
                    self.publish(disk, directory).map_err(cannot_publish(&directory.join(&self.name)))?;
                    return Ok(self.marker_in(directory));
                }
                Ok(found) => {
                    return Err(Error::Failed(format!(
                        "{} is damaged: the checkpoint gives it {} bytes, and it has {}. Restore it, or remove it to \
                         be told how to go on without its rows",
                        hidden.display(),
                        self.size,
                        found.len()
                    )));
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(Error::io("read", &hidden)(error)),
            }
        }
        let was_renamed_in = |directory: &&Path| {
            self.marker_in(directory).map_or(directory.exists(), |marker| marker.exists())
                || directory.join(&self.name).exists()
        };
        match (directories.into_iter().find(was_renamed_in), self.marker_in(output)) {
            (Some(directory), _) => {
                // The rename may be a killed process's, and not yet durable.
                disk.sync_dir(directory).map_err(Error::io("sync", directory))?;
                Ok(self.marker_in(directory))
            }
            (None, None) => Ok(None),
            (None, Some(marker)) => Err(Error::Failed(format!(
                "the last run was cut short while it published {}, and now neither that file nor its unfinished form \
                 {} is there. If the unfinished file was moved away, move it back. If a consumer has {}, or to go on \
                 without its rows, create the empty file {}",
                output.join(&self.name).display(),
                output.join(&self.hidden).display(),
                self.name,
                marker.display()
            ))),
        }
    }
}

/// For `map_err`, where a part was to get the name `path`.
pub(super) fn cannot_publish(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| match error.kind() {
        io::ErrorKind::AlreadyExists => Error::Failed(format!(
            "cannot publish {}: something else has written a file of that name, which is left as it is. Move it away, \
             or choose another directory, and run the command again",
            path.display()
        )),
        _ => Error::io("publish", path)(error),
    }
}
