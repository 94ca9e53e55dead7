//! Files that are whole and still hidden, and how they get their names.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::hidden::HiddenFile;
use super::receipt::{PartReceipt, cannot_publish, rename_part};
use crate::connector::file::path::directory_of;
use crate::connector::output::{Receipt, Staged};
use crate::disk::Disk;
use crate::error::Error;

/// It takes the place of any file of its name.
pub(super) struct StagedFile {
    file: HiddenFile,
    path: PathBuf,
    is_synced: bool,
}

impl StagedFile {
    pub(super) fn new(file: HiddenFile, path: PathBuf) -> Self {
        Self { file, path, is_synced: false }
    }
}

impl Staged for StagedFile {
    fn sync(&mut self) -> Result<Receipt, Error> {
        self.file.sync(&self.path)?;
        self.is_synced = true;
        Ok(Receipt::new())
    }

    fn publish(mut self: Box<Self>) -> Result<(), Error> {
        if !self.is_synced {
            self.sync()?;
        }
        self.file.replace(&self.path).map_err(cannot_publish(&self.path))
    }
}

/// They are added to a directory, and replace nothing.
pub(super) struct StagedParts {
    disk: Arc<dyn Disk>,
    directory: PathBuf,
    parts: Vec<StagedPart>,
    is_synced: bool,
}

pub(super) struct StagedPart {
    pub file: HiddenFile,
    /// Its path below the directory.
    pub name: String,
    /// In a run with checkpoints, it is published once a checkpoint holds this.
    pub receipt: Option<PartReceipt>,
}

impl StagedParts {
    pub(super) fn new(disk: Arc<dyn Disk>, directory: PathBuf, parts: Vec<StagedPart>) -> Self {
        Self { disk, directory, parts, is_synced: false }
    }

    fn rename(&self, part: &StagedPart) -> io::Result<()> {
        let (disk, directory) = (&*self.disk, &self.directory);
        let Some(receipt) = &part.receipt else {
            return rename_part(disk, &part.file.path, &directory.join(&part.name));
        };
        receipt.rename(disk, directory).or_else(|error| match error.kind() {
            // The rows are committed, so no run will make them again: the open file is their last copy.
            io::ErrorKind::NotFound => part.file.restore().and_then(|()| receipt.rename(disk, directory)),
            _ => Err(error),
        })
    }

    /// No later run would finish an output that has no checkpoints, so its first parts must not stay without the rest.
    fn withdraw(&self, count: usize) {
        for part in self.parts[..count].iter().filter(|part| part.receipt.is_none()) {
            _ = self.disk.remove(&self.directory.join(&part.name));
        }
    }
}

impl Staged for StagedParts {
    fn sync(&mut self) -> Result<Receipt, Error> {
        self.parts.iter_mut().try_for_each(|part| part.file.sync(&self.directory.join(&part.name)))?;
        self.is_synced = true;
        let receipt = PartReceipt::join(self.parts.iter().filter_map(|part| part.receipt.as_ref()));
        if !receipt.is_empty() {
            self.disk.sync_dir(&self.directory).map_err(Error::io("write", &self.directory))?;
            // From here on a checkpoint may hold the receipt, so only recovery can tell whether the files should go.
            self.parts.iter_mut().for_each(|part| part.file.keep = true);
        }
        Ok(receipt)
    }

    fn publish(mut self: Box<Self>) -> Result<(), Error> {
        if !self.is_synced {
            self.sync()?;
        }
        let mut partitions = BTreeSet::new();
        for at in 0..self.parts.len() {
            let path = self.directory.join(&self.parts[at].name);
            self.rename(&self.parts[at]).inspect_err(|_| self.withdraw(at)).map_err(cannot_publish(&path))?;
            self.parts[at].file.keep = true;
            partitions.insert(directory_of(&path).to_owned());
        }
        partitions.remove(&self.directory);
        for partition in &partitions {
            match self.disk.sync_dir(partition) {
                // A consumer has taken it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                synced => synced.map_err(cannot_publish(partition))?,
            }
        }
        self.disk.sync_dir(&self.directory).map_err(cannot_publish(&self.directory))
    }
}
