//! Writes rows into the files of their partitions, with a bound on open files and on memory.
//!
//! It does not know where files are kept, so directories and object stores share it.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;

use super::encoder::{EncodedParts, FileEncoder, MAX_OPEN_PARTS, PartRows};
use crate::error::Error;
use crate::format::{EncodedChunk, FormatWriter};

/// The most memory for rows that wait for more of their partition, in all and in each.
const HELD_BYTES: usize = 128 << 20;
const HELD_BYTES_EACH: usize = 4 << 20;
/// A batch of a few rows is mostly overhead, so this many are joined.
const HELD_BATCHES: usize = 16;

/// Where files are written before they get their names.
pub(in crate::connector) trait PartStore {
    type File: Write + Send;

    /// Begins a file that will be published in `directory`, below the output.
    fn create(&mut self, directory: &str) -> Result<Self::File, Error>;

    /// Lets go of what a partition's finished file holds, since thousands of them may wait to be published.
    fn close(&mut self, _file: &mut Self::File) {}

    fn cannot_write(&self, error: io::Error) -> Error;
}

/// A finished file.
pub(in crate::connector) struct Part<File> {
    /// It is empty, or ends with a slash.
    pub directory: String,
    /// How many files of this directory and checkpoint come before it.
    pub sequence: u32,
    pub file: File,
}

pub(in crate::connector) struct PartWriter<Store: PartStore> {
    pub encoder: Arc<FileEncoder>,
    /// The one that was written last is last.
    open: Vec<(String, FormatWriter<Store::File>)>,
    finished: Vec<(String, Store::File)>,
    held: BTreeMap<String, Vec<RecordBatch>>,
    held_bytes: usize,
    /// Last, so that unfinished files are dropped while it still has any lock.
    pub store: Store,
}

impl<Store: PartStore> PartWriter<Store> {
    pub(in crate::connector) fn new(encoder: Arc<FileEncoder>, store: Store) -> Self {
        Self { encoder, open: Vec::new(), finished: Vec::new(), held: BTreeMap::new(), held_bytes: 0, store }
    }

    /// Begins the file of an output with no partitions, so that it exists even if no row comes.
    pub(in crate::connector) fn begin_empty(&mut self) -> Result<(), Error> {
        if !self.encoder.is_partitioned() {
            let writer = self.take_writer("")?;
            self.open.push((String::new(), writer));
        }
        Ok(())
    }

    pub(in crate::connector) fn write(&mut self, parts: EncodedParts) -> Result<(), Error> {
        for (directory, rows) in parts.0 {
            match rows {
                PartRows::TooFew(rows) => self.hold(&directory, rows)?,
                PartRows::Encoded(chunk) => {
                    self.release(&directory)?;
                    self.append(&directory, chunk)?;
                }
            }
        }
        if self.held_bytes > HELD_BYTES {
            let mut by_size: Vec<_> =
                self.held.iter().map(|(it, rows)| (memory_of(rows), it.clone())).collect();
            by_size.sort_unstable();
            while let Some((_, largest)) = by_size.pop().filter(|_| self.held_bytes > HELD_BYTES / 4 * 3) {
                self.release(&largest)?;
            }
        }
        Ok(())
    }

    /// Finishes all files, and gives those that were begun since the last call.
    pub(in crate::connector) fn finish(&mut self) -> Result<Vec<Part<Store::File>>, Error> {
        // Those with an open file go first, before another takes its place.
        let open = self.open.iter().map(|(directory, _)| directory);
        let directories: Vec<_> = open.chain(self.held.keys()).cloned().collect();
        directories.iter().try_for_each(|directory| self.release(directory))?;
        std::mem::take(&mut self.open).into_iter().try_for_each(|open| self.finish_file(open))?;
        let mut counts = HashMap::new();
        let parts = self.finished.drain(..).map(|(directory, file)| {
            let sequence = *counts.entry(directory.clone()).and_modify(|count| *count += 1).or_default();
            Part { directory, sequence, file }
        });
        Ok(parts.collect())
    }

    fn hold(&mut self, directory: &str, rows: RecordBatch) -> Result<(), Error> {
        let held = self.held.entry(directory.to_owned()).or_default();
        self.held_bytes -= memory_of(held);
        held.push(rows);
        if held.len() == HELD_BATCHES {
            let joined = concat_batches(held[0].schema_ref(), &*held);
            *held = vec![joined.map_err(|error| Error::Failed(format!("cannot join rows: {error}")))?];
        }
        let bytes = memory_of(held);
        self.held_bytes += bytes;
        if bytes > HELD_BYTES_EACH { self.release(directory) } else { Ok(()) }
    }

    /// Writes the rows that are held for a directory.
    fn release(&mut self, directory: &str) -> Result<(), Error> {
        let Some(held) = self.held.remove(directory) else { return Ok(()) };
        self.held_bytes -= memory_of(&held);
        self.append(directory, self.encoder.encode_rows(&held)?)
    }

    fn append(&mut self, directory: &str, chunk: EncodedChunk) -> Result<(), Error> {
        let mut writer = self.take_writer(directory)?;
        writer.write(chunk).map_err(|error| self.store.cannot_write(error))?;
        self.open.push((directory.to_owned(), writer));
        Ok(())
    }

    fn take_writer(&mut self, directory: &str) -> Result<FormatWriter<Store::File>, Error> {
        if let Some(at) = self.open.iter().rposition(|(open, _)| open == directory) {
            return Ok(self.open.remove(at).1);
        }
        if self.open.len() == MAX_OPEN_PARTS {
            let oldest = self.open.remove(0);
            self.finish_file(oldest)?;
        }
        let file = self.store.create(directory)?;
        self.encoder.format.writer(file).map_err(|error| self.store.cannot_write(error))
    }

    fn finish_file(&mut self, (directory, writer): (String, FormatWriter<Store::File>)) -> Result<(), Error> {
        let mut file = writer.finish().map_err(|error| self.store.cannot_write(error))?;
        if self.encoder.is_partitioned() {
            self.store.close(&mut file);
        }
        self.finished.push((directory, file));
        Ok(())
    }
}

/// Each array also has allocations that it does not count.
fn memory_of(batches: &[RecordBatch]) -> usize {
    batches.iter().map(|batch| batch.get_array_memory_size() + 128 * (batch.num_columns() + 1)).sum()
}
