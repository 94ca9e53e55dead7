//! The file in which a state directory keeps the rows that a receiver has not handled.
//!
//! A file is written before its checkpoint commits, and replaces the one before. After a crash it may therefore hold
//! rows that the run emits again, but it never lacks one. Its name has the checkpoint's number, so that a receiver
//! which outlives its run cannot remove a later run's file.
//!
//! It holds an Arrow IPC stream, and then the stream's CRC-32.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use flow_core::schema::{Absent, Schema, conform};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::disk::Disk;
use crate::error::Error;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');

#[derive(Clone)]
pub(super) struct UnreceivedFiles {
    directory: PathBuf,
    prefix: String,
    disk: Arc<dyn Disk>,
}

impl UnreceivedFiles {
    pub(super) fn new(directory: PathBuf, stream: &str, disk: Arc<dyn Disk>) -> Self {
        Self { directory, prefix: format!("unreceived-{}-", utf8_percent_encode(stream, ESCAPED)), disk }
    }

    /// The latest file and its rows, if there is one. Any others are what a crash has left, and are removed.
    pub(super) fn load(&self, schema: &Schema) -> Result<Option<(PathBuf, Vec<RecordBatch>)>, Error> {
        let entries = fs::read_dir(&self.directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.map_err(Error::io("list", &self.directory))?;
        let number =
            |entry: &fs::DirEntry| entry.file_name().to_str()?.strip_prefix(&self.prefix)?.parse().ok();
        let mut numbers: Vec<u64> = entries.iter().filter_map(number).collect();
        numbers.sort_unstable();
        let Some(path) = numbers.pop().map(|latest| self.path(latest)) else { return Ok(None) };
        let bytes = fs::read(&path).map_err(Error::io("read", &path))?;
        let batches = decode(&bytes, schema).map_err(|reason| {
            let shown = path.display();
            let fix = "receive them with the code that stored them, or remove the file to give them up";
            Error::connector(&shown, format!("cannot read the unreceived rows in {shown}: {reason}; {fix}"))
        })?;
        numbers.into_iter().for_each(|older| discard(&self.path(older)));
        Ok(Some((path, batches)))
    }

    /// Stores some batches durably.
    pub(super) fn store(&self, checkpoint: u64, batches: &[RecordBatch]) -> Result<PathBuf, Error> {
        let (next, path) = (self.path("next"), self.path(checkpoint));
        let write = || {
            let mut file = self.disk.open_at(&next, 0)?;
            file.write_all(&encode(batches).map_err(io::Error::other)?)?;
            file.sync()?;
            self.disk.rename(&next, &path)?;
            self.disk.sync_dir(&self.directory)
        };
        write().map_err(Error::io("write", &path))?;
        Ok(path)
    }

    fn path(&self, suffix: impl std::fmt::Display) -> PathBuf {
        self.directory.join(format!("{}{suffix}", self.prefix))
    }
}

fn encode(batches: &[RecordBatch]) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), batches[0].schema_ref())?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    let mut bytes = writer.into_inner()?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

fn decode(bytes: &[u8], schema: &Schema) -> Result<Vec<RecordBatch>, Box<dyn std::error::Error>> {
    let checked =
        bytes.split_last_chunk().filter(|(stream, sum)| crc32fast::hash(stream).to_le_bytes() == **sum);
    let batches = StreamReader::try_new(checked.ok_or("it is damaged")?.0, None)?;
    batches.map(|batch| Ok(conform(&batch?, schema, Absent::Null)?)).collect()
}

/// A file that stays only makes its rows come again, so a failure is ignored.
pub(super) fn discard(path: &Path) {
    drop(fs::remove_file(path));
}
