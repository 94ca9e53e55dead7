//! The sink of one file, or of a directory of parts.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::directory::{OutputDirectory, names_in};
use super::encoder::FileEncoder;
use super::hidden::{HiddenFile, remove_leftovers};
use super::names::{NO_OWNER, is_unfinished};
use super::parts::{PartStore, PartWriter};
use super::receipt::PartReceipt;
use super::staged::{StagedFile, StagedPart, StagedParts};
use crate::connector::file::path::directory_of;
use crate::connector::output::{Delivery, Encoded, Encoder, OutputConnector, OutputContext, Staged};
use crate::disk::{Disk, RealDisk};
use crate::error::Error;

pub(super) enum OutputTarget {
    File(PathBuf),
    Directory(OutputDirectory),
}

pub(super) struct FileSink {
    parts: PartWriter<DiskStore>,
    /// How many times files were staged.
    stages: u64,
    /// The markers of the parts whose receipts a checkpoint may still hold.
    markers: Vec<PathBuf>,
}

struct DiskStore {
    target: OutputTarget,
    /// The id of the state directory, in a run that has one.
    owner: Option<String>,
    disk: Arc<dyn Disk>,
    /// A sink with checkpoints removes markers and leftovers, and makes that durable once, when it is dropped.
    has_recovered: bool,
}

impl FileSink {
    pub(super) fn open(
        target: OutputTarget,
        encoder: Arc<FileEncoder>,
        context: OutputContext,
    ) -> Result<Box<dyn OutputConnector>, Error> {
        let OutputContext { delivery, disk, .. } = context;
        let owner = if let Delivery::Durable { owner, .. } = &delivery { Some(owner.clone()) } else { None };
        let mut store = DiskStore { target, owner, disk, has_recovered: false };
        if store.owner.is_none() {
            store.prepare_directory()?;
            remove_leftovers(&*store.disk, store.directory());
        }
        let mut parts = PartWriter::new(encoder, store);
        // The file is created now, so that a path that cannot be written fails before any work is done.
        if matches!(delivery, Delivery::Once | Delivery::Replace) {
            parts.begin_empty()?;
        }
        Ok(Box::new(Self { parts, stages: 0, markers: Vec::new() }))
    }
}

impl DiskStore {
    fn directory(&self) -> &Path {
        match &self.target {
            OutputTarget::File(path) => directory_of(path),
            OutputTarget::Directory(directory) => &directory.path,
        }
    }

    /// This runs for each file, since a consumer may have taken the whole directory since the last one.
    fn prepare_directory(&mut self) -> Result<(), Error> {
        if !self.directory().is_dir() {
            self.disk.create_dir(self.directory()).map_err(Error::io("create", self.directory()))?;
        }
        match &mut self.target {
            OutputTarget::File(_) => Ok(()),
            OutputTarget::Directory(directory) => directory.claim(),
        }
    }
}

impl PartStore for DiskStore {
    type File = HiddenFile;

    /// Unfinished files all lie at the top, so that recovery finds them in one listing.
    fn create(&mut self, _directory: &str) -> Result<HiddenFile, Error> {
        self.prepare_directory()?;
        let replaced = if let OutputTarget::File(path) = &self.target { Some(path.as_path()) } else { None };
        HiddenFile::create(&self.disk, self.directory(), self.owner.as_deref().unwrap_or(NO_OWNER), replaced)
            .map_err(|error| self.cannot_write(error))
    }

    fn close(&mut self, file: &mut HiddenFile) {
        file.close();
    }

    fn cannot_write(&self, error: io::Error) -> Error {
        match &self.target {
            OutputTarget::File(path) => Error::io("write", path)(error),
            OutputTarget::Directory(directory) => Error::io("write", &directory.path)(error),
        }
    }
}

impl Drop for DiskStore {
    fn drop(&mut self) {
        if self.has_recovered {
            _ = self.disk.sync_dir(self.directory());
        }
    }
}

impl OutputConnector for FileSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        Arc::clone(&self.parts.encoder) as _
    }

    fn recover(&mut self, receipt: Option<&[u8]>) -> Result<(), Error> {
        let store = &mut self.parts.store;
        let Some(owner) = store.owner.clone() else { return Ok(()) };
        store.prepare_directory()?;
        let (disk, OutputTarget::Directory(directory)) = (&*store.disk, &store.target) else { return Ok(()) };
        for receipt in PartReceipt::parse_all(receipt.unwrap_or_default(), &directory.path)? {
            self.markers.extend(receipt.recover(disk, &directory.path)?);
        }
        self.markers.sort_unstable();
        for name in names_in(&directory.path)?.iter().filter(|name| is_unfinished(name, &owner)) {
            let path = directory.path.join(name);
            if self.markers.binary_search(&path).is_err() {
                disk.remove(&path).map_err(Error::io("remove", &path))?;
            }
        }
        remove_leftovers(disk, &directory.path);
        store.has_recovered = true;
        Ok(())
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        self.parts.write(encoded.into())
    }

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        let mut finished = self.parts.finish()?.into_iter().peekable();
        let DiskStore { target, owner, disk, .. } = &self.parts.store;
        let directory = match target {
            OutputTarget::File(path) => {
                let staged = finished.next().map(|part| StagedFile::new(part.file, path.clone()));
                return Ok(staged.map(|staged| Box::new(staged) as _));
            }
            OutputTarget::Directory(_) if finished.peek().is_none() => return Ok(None),
            OutputTarget::Directory(directory) => directory,
        };
        self.stages += 1;
        let number = if owner.is_some() { checkpoint } else { self.stages };
        let parts = finished.map(|part| {
            let name = directory.names.path(number, &part);
            let receipt = owner.as_ref().map(|_| PartReceipt::new(&directory.path, &part.file, name.clone()));
            self.markers.extend(receipt.as_ref().and_then(|receipt| receipt.marker_in(&directory.path)));
            StagedPart { file: part.file, name, receipt }
        });
        Ok(Some(Box::new(StagedParts::new(Arc::clone(disk), directory.path.clone(), parts.collect()))))
    }

    fn committed(&mut self) {
        for marker in self.markers.drain(..) {
            // If this fails, the next run removes it.
            _ = self.parts.store.disk.remove(&marker);
        }
    }
}

/// Replaces a file with `bytes`, as a sink of one file does.
pub(super) fn replace_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let disk: Arc<dyn Disk> = Arc::new(RealDisk);
    remove_leftovers(&*disk, directory_of(path));
    let mut file = HiddenFile::create(&disk, directory_of(path), NO_OWNER, Some(path))
        .map_err(Error::io("write", path))?;
    file.write_all(bytes).map_err(Error::io("write", path))?;
    Box::new(StagedFile::new(file, path.to_owned())).publish()
}
