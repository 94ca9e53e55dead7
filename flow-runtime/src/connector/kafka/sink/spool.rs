//! The records that wait for a checkpoint's commit. A few stay in memory, and are stored in its receipt. Many go to a
//! file in the state directory, so that memory does not grow with the checkpoint interval.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::connector::directory_of;
use crate::connector::kafka::packed::PackedRecords;
use crate::connector::output::OutputContext;
use crate::disk::{Disk, DiskFile};
use crate::error::Error;

/// More than this goes to a file.
const HELD_BYTES: usize = 4 << 20;
const EXTENSION: &str = ".kafka-records";

/// Buffers of whole packed records. They are either all in the file, or all held.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct PendingRecords {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    spool: Option<SpoolFile>,
    #[serde(skip)]
    pub held: Vec<Bytes>,
}

#[derive(Serialize, Deserialize)]
struct SpoolFile {
    checkpoint: u64,
    /// The run's number tells the files of a checkpoint's outputs apart.
    run: u64,
    /// The length and the CRC-32 of each. They lie end to end.
    buffers: Vec<(u64, u32)>,
    #[serde(skip)]
    directory: PathBuf,
}

impl SpoolFile {
    fn path(&self) -> PathBuf {
        self.directory.join(format!("{}-{:016x}{EXTENSION}", self.checkpoint, self.run))
    }
}

impl From<PackedRecords> for PendingRecords {
    fn from(records: PackedRecords) -> Self {
        Self { spool: None, held: records.into_buffers().collect() }
    }
}

impl PendingRecords {
    pub(super) fn bytes(&self) -> u64 {
        let spooled = self.spool.iter().flat_map(|spool| &spool.buffers).map(|(length, _)| *length);
        spooled.chain(self.held.iter().map(|buffer| buffer.len() as u64)).sum()
    }

    pub(super) fn for_each_buffer<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Bytes) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(spool) = &self.spool else { return self.held.iter().cloned().try_for_each(visit) };
        let path = spool.path();
        let file = File::open(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => lost(&path, "gone"),
            _ => Error::io("open", &path)(error),
        })?;
        spool.buffers.iter().try_for_each(|&(length, checksum)| {
            let mut buffer = Vec::with_capacity(length as usize);
            (&file).take(length).read_to_end(&mut buffer).map_err(Error::io("read", &path))?;
            if buffer.len() as u64 != length || crc32fast::hash(&buffer) != checksum {
                return Err(lost(&path, "damaged").into());
            }
            visit(buffer.into())
        })
    }
}

fn lost(path: &Path, how: &str) -> Error {
    Error::Failed(format!(
        "{}, which holds the last checkpoint's rows, is {how}; put it back as it was, or start again with a new state \
         directory",
        path.display()
    ))
}

/// Gathers the records of the next checkpoint, and removes the files of the others.
pub(super) struct Spooler {
    directory: Option<PathBuf>,
    disk: Arc<dyn Disk>,
    run: u64,
    /// The last checkpoint that was taken.
    checkpoint: u64,
    records: PendingRecords,
    bytes: usize,
    file: Option<Box<dyn DiskFile>>,
}

/// A file of records that may not have reached the disk yet.
pub(super) struct UnsyncedSpool {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    disk: Arc<dyn Disk>,
}

impl Spooler {
    pub(super) fn new(context: &OutputContext, checkpoint: u64, run: u64) -> Self {
        let (directory, disk) = (context.run.sink_directory(), context.disk.clone());
        Self { directory, disk, run, checkpoint, records: PendingRecords::default(), bytes: 0, file: None }
    }

    /// Tells the records of a receipt where their file is, and removes those that no checkpoint has taken.
    pub(super) fn recover(&self, pending: Option<&mut PendingRecords>) {
        if let Some((spool, directory)) = pending.and_then(|it| it.spool.as_mut()).zip(self.directory.clone())
        {
            spool.directory = directory;
        }
        self.remove_files(|checkpoint| checkpoint > self.checkpoint);
    }

    pub(super) fn append(&mut self, records: PackedRecords) -> Result<(), Error> {
        for buffer in records.into_buffers() {
            self.bytes += buffer.len();
            self.records.held.push(buffer);
        }
        let Some(directory) = self.directory.clone().filter(|_| self.bytes > HELD_BYTES) else {
            return Ok(());
        };
        let (checkpoint, run) = (self.checkpoint + 1, self.run);
        let spool =
            self.records.spool.get_or_insert(SpoolFile { checkpoint, run, buffers: Vec::new(), directory });
        let (held, path) = (mem::take(&mut self.records.held), spool.path());
        spool.buffers.extend(held.iter().map(|buffer| (buffer.len() as u64, crc32fast::hash(buffer))));
        self.write(&path, &held).map_err(Error::io("write", &path))
    }

    fn write(&mut self, path: &Path, buffers: &[Bytes]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                self.disk.create_dir(directory_of(path))?;
                self.file.insert(self.disk.open_at(path, 0)?)
            }
        };
        // No write-back is asked for, since that drops from the page cache what the commit will read.
        buffers.iter().try_for_each(|buffer| file.write_all(buffer))
    }

    /// The records since the last call.
    pub(super) fn stage(&mut self, checkpoint: u64) -> (PendingRecords, Option<UnsyncedSpool>) {
        (self.checkpoint, self.bytes) = (checkpoint, 0);
        let file = self.file.take().zip(self.records.spool.as_ref());
        let file =
            file.map(|(file, spool)| UnsyncedSpool { file, path: spool.path(), disk: self.disk.clone() });
        (mem::take(&mut self.records), file)
    }

    /// No checkpoint holds the receipt of any output now.
    pub(super) fn committed(&self) {
        self.remove_files(|checkpoint| checkpoint <= self.checkpoint);
    }

    /// A file that stays only takes room, until the next commit tries again.
    fn remove_files(&self, is_unwanted: impl Fn(u64) -> bool) {
        let checkpoint_in = |name: &str| {
            let (checkpoint, run) = name.strip_suffix(EXTENSION)?.split_once('-')?;
            u64::from_str_radix(run, 16).and(checkpoint.parse()).ok()
        };
        for entry in self.directory.iter().flat_map(fs::read_dir).flatten().flatten() {
            if entry.file_name().to_str().and_then(checkpoint_in).is_some_and(&is_unwanted) {
                let _ = self.disk.remove(&entry.path());
            }
        }
    }
}

impl Drop for Spooler {
    fn drop(&mut self) {
        if let Some(unstaged) = &self.records.spool {
            // If this fails, the next run removes it.
            _ = self.disk.remove(&unstaged.path());
        }
    }
}

impl UnsyncedSpool {
    pub(super) fn sync(mut self) -> Result<(), Error> {
        let synced = self.file.sync().and_then(|()| self.disk.sync_dir(directory_of(&self.path)));
        synced.map_err(Error::io("sync", &self.path))
    }
}
