//! What a checkpoint keeps of a staged part, and how recovery learns whether that part was published.
//!
//! The engine commits a checkpoint with its receipts, publishes, and commits it again without them. So recovery sees
//! a receipt only after a crash between the two commits. A consumer may have taken the part by then, so an empty
//! marker file stands beside it from just before the rename until the second commit.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::hidden::HiddenFile;
use super::names::UNFINISHED;
use crate::connector::file::path::{directory_of, resolve};
use crate::connector::output::Receipt;
use crate::disk::Disk;
use crate::error::Error;

/// A file sink's receipt is one of these for each part, end to end, and so this is part of the checkpoint format.
#[derive(Serialize, Deserialize)]
pub(super) struct PartReceipt {
    /// Absolute, in case the next run writes elsewhere.
    directory: String,
    hidden: String,
    /// Its path below the directory.
    name: String,
    size: u64,
    /// Format version 1 has none, and keeps its receipts until the next checkpoint.
    marker: Option<String>,
}

impl PartReceipt {
    pub(super) fn new(directory: &Path, file: &HiddenFile, name: String) -> Self {
        let hidden = file.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            directory: resolve(directory).to_string_lossy().into_owned(),
            marker: Some(hidden.replace(UNFINISHED, &format!(".renaming{UNFINISHED}"))),
            hidden,
            name,
            size: file.size,
        }
    }

    pub(super) fn join<'a>(parts: impl Iterator<Item = &'a Self>) -> Receipt {
        parts
            .map(|part| serde_json::to_vec(part).expect("a receipt has only numbers and text").into())
            .collect()
    }

    pub(super) fn parse_all(receipt: &[u8], output: &Path) -> Result<Vec<Self>, Error> {
        serde_json::Deserializer::from_slice(receipt).into_iter().collect::<Result<_, _>>().map_err(|error| {
            Error::Failed(format!(
                "the checkpoint's record of {} is not one of files: {error}",
                output.display()
            ))
        })
    }

    pub(super) fn marker_in(&self, directory: &Path) -> Option<PathBuf> {
        self.marker.as_ref().map(|marker| directory.join(marker))
    }

    /// Gives the hidden file its name. Fails with `NotFound` if it is not there.
    pub(super) fn rename(&self, disk: &dyn Disk, directory: &Path) -> io::Result<()> {
        let marker = self.marker_in(directory);
        match marker.as_ref().map(|marker| disk.create_new(marker, None)) {
            Some(Err(error)) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        rename_part(disk, &directory.join(&self.hidden), &directory.join(&self.name))
            .inspect_err(|_| marker.iter().for_each(|marker| _ = disk.remove(marker)))
    }

    /// Makes the rename durable, in the directory that it left and in the partition that it went to.
    fn sync(&self, disk: &dyn Disk, directory: &Path) -> Result<Option<PathBuf>, Error> {
        let part = directory.join(&self.name);
        let partition = Some(directory_of(&part)).filter(|it| *it != directory && it.exists());
        for directory in partition.into_iter().chain([directory]) {
            disk.sync_dir(directory).map_err(Error::io("sync", directory))?;
        }
        Ok(self.marker_in(directory))
    }

    /// Publishes the part unless that was done. Returns its marker, which must stay until the receipt is gone.
    pub(super) fn recover(&self, disk: &dyn Disk, output: &Path) -> Result<Option<PathBuf>, Error> {
        let directories = [output, Path::new(&self.directory)];
        for directory in directories {
            let hidden = directory.join(&self.hidden);
            match hidden.metadata() {
                Ok(found) if found.len() == self.size => {
                    self.rename(disk, directory).map_err(cannot_publish(&directory.join(&self.name)))?;
                    return self.sync(disk, directory);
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
            // The rename may be a killed process's, and not yet durable.
            (Some(directory), _) => self.sync(disk, directory),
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

/// Moves a hidden file to its name, in a partition that may be new.
pub(super) fn rename_part(disk: &dyn Disk, hidden: &Path, part: &Path) -> io::Result<()> {
    let partition = directory_of(part);
    if partition != directory_of(hidden) && !partition.is_dir() {
        disk.create_dir(partition)?;
    }
    disk.rename_new(hidden, part)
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
