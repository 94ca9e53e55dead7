//! Writes files under hidden names, and renames them once they are whole.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::directory::Directory;
use super::encoder::{Codec, Writer};
use crate::connector::clash::resolve;
use crate::connector::place::directory_of;
use crate::connector::sink::{Delivery, Encoded, Encoder, Receipt, Sink, SinkContext, Staged};
use crate::disk::{Disk, DiskFile};
use crate::error::Error;

const UNFINISHED: &str = ".unfinished";
/// A file that will be synced goes to the disk in parts of this size. That leaves its commit little to wait for, and
/// lets the system reuse a few pages of cache, where fresh ones are costly in a virtual machine.
const WRITE_BACK_BYTES: u64 = 8 << 20;

pub(super) enum Target {
    File(PathBuf),
    Directory(Directory),
}

pub(super) struct FileSink {
    target: Target,
    codec: Arc<Codec>,
    delivery: Delivery,
    disk: Arc<dyn Disk>,
    /// How many files were begun.
    begun: u64,
    open: Option<(Writer<Counted>, Hidden)>,
}

/// The content of a [`Receipt`], and so part of the checkpoint format.
#[derive(Serialize, Deserialize)]
struct Promise {
    /// Absolute, in case the next run writes elsewhere.
    directory: String,
    hidden: String,
    name: String,
    size: u64,
}

impl FileSink {
    pub(super) fn open(target: Target, codec: Codec, context: SinkContext) -> Result<Box<dyn Sink>, Error> {
        let SinkContext { delivery, disk, .. } = context;
        let mut sink = Self { target, codec: Arc::new(codec), delivery, disk, begun: 0, open: None };
        match sink.delivery {
            Delivery::Durable { .. } => {}
            Delivery::Rolling => sink.create_directory()?,
            // Begun now, so that a place that cannot be written fails before any work is done.
            Delivery::Once | Delivery::Replace => {
                sink.create_directory()?;
                sink.open = Some(sink.begin()?);
            }
        }
        Ok(Box::new(sink))
    }

    fn directory(&self) -> &Path {
        match &self.target {
            Target::File(path) => directory_of(path),
            Target::Directory(directory) => &directory.path,
        }
    }

    /// What users know the output by.
    fn name(&self) -> &Path {
        match &self.target {
            Target::File(path) => path,
            Target::Directory(directory) => &directory.path,
        }
    }

    fn create_directory(&self) -> Result<(), Error> {
        self.disk.create_dir(self.directory()).map_err(Error::io("create", self.directory()))
    }

    fn begin(&mut self) -> Result<(Writer<Counted>, Hidden), Error> {
        static UNIQUE: AtomicU64 = AtomicU64::new(0);
        self.begun += 1;
        let name = match &self.delivery {
            // With the checkpoint that the run started from, no name is ever one that a receipt holds.
            Delivery::Durable { owner, checkpoint } => format!(".{owner}.{checkpoint}-{}", self.begun),
            _ => format!(".flow.{}-{}", std::process::id(), UNIQUE.fetch_add(1, Ordering::Relaxed)),
        };
        let path = self.directory().join(name + UNFINISHED);
        let file = self.disk.open_at(&path, 0).map_err(Error::io("write", self.name()))?;
        let hidden = Hidden { path, disk: Arc::clone(&self.disk), keep: false };
        let file = Counted { file, size: 0, durable: matches!(self.delivery, Delivery::Durable { .. }) };
        let writer = self.codec.writer(file).map_err(Error::io("write", self.name()))?;
        Ok((writer, hidden))
    }

    fn keep_promise(&self, receipt: &[u8]) -> Result<(), Error> {
        let promise: Promise = serde_json::from_slice(receipt).map_err(|error| {
            Error::Failed(format!(
                "the checkpoint's record of {} is not one of files: {error}",
                self.name().display()
            ))
        })?;
        for directory in [self.directory(), Path::new(&promise.directory)] {
            let hidden = directory.join(&promise.hidden);
            match hidden.metadata() {
                Ok(metadata) if metadata.len() == promise.size => {
                    let published = self.disk.rename(&hidden, &directory.join(&promise.name));
                    return published
                        .and_then(|()| self.disk.sync_dir(directory))
                        .map_err(Error::io("publish", &hidden));
                }
                Ok(metadata) => {
                    return Err(Error::Failed(format!(
                        "{} is damaged: the checkpoint gives it {} bytes, and it has {}",
                        hidden.display(),
                        promise.size,
                        metadata.len()
                    )));
                }
                // It was published, and a consumer may have moved it since.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(Error::io("read", &hidden)(error)),
            }
        }
        // The rename may be a killed process's, and not yet durable.
        self.disk.sync_dir(self.directory()).map_err(Error::io("sync", self.directory()))
    }
}

impl Sink for FileSink {
    fn encoder(&self) -> Arc<dyn Encoder> {
        Arc::clone(&self.codec) as _
    }

    fn recover(&mut self, receipt: Option<&[u8]>) -> Result<(), Error> {
        let (Delivery::Durable { owner, .. }, Target::Directory(directory)) = (&self.delivery, &self.target)
        else {
            return Ok(());
        };
        self.create_directory()?;
        if let Some(receipt) = receipt {
            self.keep_promise(receipt)?;
        }
        let prefix = format!(".{owner}.");
        for name in
            directory.names()?.iter().filter(|name| name.starts_with(&prefix) && name.ends_with(UNFINISHED))
        {
            let path = directory.path.join(name);
            self.disk.remove(&path).map_err(Error::io("remove", &path))?;
        }
        Ok(())
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        let Some(chunk) = Codec::chunk(encoded) else { return Ok(()) };
        let mut open = self.open.take().map_or_else(|| self.begin(), Ok)?;
        open.0.write(chunk).map_err(Error::io("write", self.name()))?;
        self.open = Some(open);
        Ok(())
    }

    fn stage(&mut self, checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        let Some((writer, hidden)) = self.open.take() else { return Ok(None) };
        let file = writer.finish().map_err(Error::io("write", self.name()))?;
        let path = match (&self.target, &self.delivery) {
            (Target::File(path), _) => path.clone(),
            (Target::Directory(directory), Delivery::Durable { .. }) => directory.final_path(checkpoint),
            (Target::Directory(directory), _) => directory.final_path(self.begun),
        };
        Ok(Some(Box::new(StagedFile { file, hidden, path, synced: false })))
    }
}

struct Counted {
    file: Box<dyn DiskFile>,
    size: u64,
    durable: bool,
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        let parts = self.size / WRITE_BACK_BYTES;
        self.size += count as u64;
        if self.durable && self.size / WRITE_BACK_BYTES > parts {
            self.file.write_back();
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// A file under its hidden name, which is removed unless it is to be kept.
struct Hidden {
    path: PathBuf,
    disk: Arc<dyn Disk>,
    keep: bool,
}

impl Drop for Hidden {
    fn drop(&mut self) {
        if !self.keep {
            // The run is failing already, and a hidden file misleads nobody.
            let _ = self.disk.remove(&self.path);
        }
    }
}

struct StagedFile {
    file: Counted,
    hidden: Hidden,
    path: PathBuf,
    synced: bool,
}

impl Staged for StagedFile {
    fn sync(&mut self) -> Result<Receipt, Error> {
        let directory = directory_of(&self.path);
        let synced = self.file.file.sync().and_then(|()| self.hidden.disk.sync_dir(directory));
        synced.map_err(Error::io("write", &self.path))?;
        // From here on a checkpoint may promise the file, so only recovery can tell whether it should go.
        (self.synced, self.hidden.keep) = (true, self.file.durable);
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let promise = Promise {
            directory: resolve(directory).to_string_lossy().into_owned(),
            hidden: name(&self.hidden.path),
            name: name(&self.path),
            size: self.file.size,
        };
        Ok(serde_json::to_vec(&promise).expect("a promise has only numbers and text"))
    }

    fn publish(self: Box<Self>) -> Result<(), Error> {
        let Self { file, mut hidden, path, synced, .. } = *self;
        drop(file);
        hidden.disk.rename(&hidden.path, &path).map_err(Error::io("publish", &path))?;
        hidden.keep = true;
        if synced {
            hidden.disk.sync_dir(directory_of(&path)).map_err(Error::io("publish", &path))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    /// Takes at most 3 MiB at a time, and reports its size whenever it is written back.
    struct Spy(usize, Sender<usize>);

    impl Write for Spy {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let count = bytes.len().min(3 << 20);
            self.0 += count;
            Ok(count)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl DiskFile for Spy {
        fn sync(&mut self) -> io::Result<()> {
            Ok(())
        }

        fn write_back(&mut self) {
            self.1.send(self.0).unwrap();
        }
    }

    #[test]
    fn only_a_durable_file_is_written_back_and_once_for_each_part() {
        for (durable, expected) in [(true, vec![9 << 20, 18 << 20]), (false, vec![])] {
            let (sender, sizes) = channel();
            let mut file = Counted { file: Box::new(Spy(0, sender)), size: 0, durable };
            file.write_all(&vec![0; 23 << 20]).unwrap();
            assert_eq!((file.size, sizes.try_iter().collect::<Vec<_>>()), (23 << 20, expected));
        }
    }
}
