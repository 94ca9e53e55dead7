//! The sink of one file, or of a directory of parts.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::directory::OutputDirectory;
use super::encoder::chunk_of;
use super::hidden::{HiddenFile, NO_OWNER, is_unfinished, remove_leftovers};
use super::receipt::{PartReceipt, cannot_publish};
use crate::connector::file::path::directory_of;
use crate::connector::output::{Delivery, Encoded, Encoder, OutputConnector, OutputContext, Receipt, Staged};
use crate::disk::{Disk, RealDisk};
use crate::error::Error;
use crate::format::{FormatEncoder, FormatWriter};

pub(super) enum OutputTarget {
    File(PathBuf),
    Directory(OutputDirectory),
}

pub(super) struct FileSink {
    /// This field is dropped first, so that the file is removed while the directory is still locked.
    open: Option<FormatWriter<HiddenFile>>,
    target: OutputTarget,
    encoder: Arc<FormatEncoder>,
    delivery: Delivery,
    disk: Arc<dyn Disk>,
    /// How many files were begun.
    begun: u64,
    /// The marker of the part whose receipt a checkpoint may still hold.
    marker: Option<PathBuf>,
    /// A sink with checkpoints removes markers and leftovers, and makes that durable once, when it is dropped.
    has_recovered: bool,
}

impl FileSink {
    pub(super) fn open(
        target: OutputTarget,
        encoder: Arc<FormatEncoder>,
        context: OutputContext,
    ) -> Result<Box<dyn OutputConnector>, Error> {
        let OutputContext { delivery, disk, .. } = context;
        let mut sink = Self {
            target,
            encoder,
            delivery,
            disk,
            begun: 0,
            open: None,
            marker: None,
            has_recovered: false,
        };
        if !matches!(sink.delivery, Delivery::Durable { .. }) {
            sink.prepare_directory()?;
            remove_leftovers(&*sink.disk, sink.directory());
        }
        // The file is created now, so that a path that cannot be written fails before any work is done.
        if matches!(sink.delivery, Delivery::Once | Delivery::Replace) {
            sink.open = Some(sink.begin()?);
        }
        Ok(Box::new(sink))
    }

    fn directory(&self) -> &Path {
        match &self.target {
            OutputTarget::File(path) => directory_of(path),
            OutputTarget::Directory(directory) => &directory.path,
        }
    }

    /// What users know the output by.
    fn name(&self) -> &Path {
        match &self.target {
            OutputTarget::File(path) => path,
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

    fn begin(&mut self) -> Result<FormatWriter<HiddenFile>, Error> {
        self.prepare_directory()?;
        self.begun += 1;
        let owner = if let Delivery::Durable { owner, .. } = &self.delivery { owner } else { NO_OWNER };
        let replaced = if let OutputTarget::File(path) = &self.target { Some(path.as_path()) } else { None };
        HiddenFile::create(&self.disk, self.directory(), owner, replaced)
            .and_then(|file| self.encoder.writer(file))
            .map_err(Error::io("write", self.name()))
    }
}

impl OutputConnector for FileSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        Arc::clone(&self.encoder) as _
    }

    fn recover(&mut self, receipt: Option<&[u8]>) -> Result<(), Error> {
        if !matches!(self.delivery, Delivery::Durable { .. }) {
            return Ok(());
        }
        self.prepare_directory()?;
        let (Delivery::Durable { owner, .. }, OutputTarget::Directory(directory)) =
            (&self.delivery, &self.target)
        else {
            return Ok(());
        };
        if let Some(receipt) = receipt {
            let receipt: PartReceipt = serde_json::from_slice(receipt).map_err(|error| {
                let path = directory.path.display();
                Error::Failed(format!("the checkpoint's record of {path} is not one of files: {error}"))
            })?;
            self.marker = receipt.recover(&*self.disk, &directory.path)?;
        }
        for name in directory.names()?.iter().filter(|name| is_unfinished(name, owner)) {
            let path = directory.path.join(name);
            if self.marker.as_ref() != Some(&path) {
                self.disk.remove(&path).map_err(Error::io("remove", &path))?;
            }
        }
        remove_leftovers(&*self.disk, &directory.path);
        self.has_recovered = true;
        Ok(())
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        let Some(chunk) = chunk_of(encoded) else { return Ok(()) };
        let mut open = self.open.take().map_or_else(|| self.begin(), Ok)?;
        open.write(chunk).map_err(Error::io("write", self.name()))?;
        self.open = Some(open);
        Ok(())
    }

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        let Some(writer) = self.open.take() else { return Ok(None) };
        let file = writer.finish().map_err(Error::io("write", self.name()))?;
        let (path, publication) = match (&self.target, &self.delivery) {
            (OutputTarget::File(path), _) => (path.clone(), Publication::Replace),
            (OutputTarget::Directory(directory), Delivery::Durable { .. }) => {
                let path = directory.final_path(checkpoint);
                let receipt = PartReceipt::new(&file.path, &path, file.size());
                self.marker = receipt.marker_in(&directory.path);
                (path, Publication::CommittedPart(receipt))
            }
            (OutputTarget::Directory(directory), _) => (directory.final_path(self.begun), Publication::Part),
        };
        Ok(Some(Box::new(StagedFile { file, path, publication, is_synced: false })))
    }

    fn committed(&mut self) {
        if let Some(marker) = self.marker.take() {
            // If this fails, the next run removes it.
            _ = self.disk.remove(&marker);
        }
    }
}

impl Drop for FileSink {
    fn drop(&mut self) {
        if self.has_recovered {
            _ = self.disk.sync_dir(self.directory());
        }
    }
}

struct StagedFile {
    file: HiddenFile,
    path: PathBuf,
    publication: Publication,
    is_synced: bool,
}

enum Publication {
    /// It takes the place of any file of its name.
    Replace,
    /// It is added to a directory, and replaces nothing.
    Part,
    /// It is added to a directory once a checkpoint holds the receipt.
    CommittedPart(PartReceipt),
}

impl Staged for StagedFile {
    fn sync(&mut self) -> Result<Receipt, Error> {
        self.file.sync(&self.path)?;
        self.is_synced = true;
        let Publication::CommittedPart(receipt) = &self.publication else { return Ok(Receipt::new()) };
        self.file.disk.sync_dir(directory_of(&self.path)).map_err(Error::io("write", &self.path))?;
        // From here on a checkpoint may hold the receipt, so only recovery can tell whether the file should go.
        self.file.keep = true;
        Ok(serde_json::to_vec(receipt).expect("a receipt has only numbers and text"))
    }

    fn publish(mut self: Box<Self>) -> Result<(), Error> {
        if !self.is_synced {
            self.sync()?;
        }
        let Self { mut file, path, publication, .. } = *self;
        let (disk, directory) = (file.disk.clone(), directory_of(&path));
        let published = match publication {
            Publication::Replace => file.replace(&path),
            Publication::Part => disk.rename_new(&file.path, &path).and_then(|()| {
                file.keep = true;
                disk.sync_dir(directory)
            }),
            Publication::CommittedPart(receipt) => receipt.publish(&*disk, directory).or_else(|error| {
                // The rows are committed, so no run will make them again: the open file is their last copy.
                if error.kind() == io::ErrorKind::NotFound {
                    file.restore().and_then(|()| receipt.publish(&*disk, directory))
                } else {
                    Err(error)
                }
            }),
        };
        published.map_err(cannot_publish(&path))
    }
}

/// Replaces a file with `bytes`, as a sink of one file does.
pub(super) fn replace_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let disk: Arc<dyn Disk> = Arc::new(RealDisk);
    remove_leftovers(&*disk, directory_of(path));
    let mut file = HiddenFile::create(&disk, directory_of(path), NO_OWNER, Some(path))
        .map_err(Error::io("write", path))?;
    file.write_all(bytes).map_err(Error::io("write", path))?;
    file.sync(path)?;
    file.replace(path).map_err(Error::io("publish", path))
}
