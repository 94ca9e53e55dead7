//! Sorts any number of rows by key in bounded memory, through a temporary file if they are many.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::{env, iter, mem};

use arrow::array::RecordBatch;

use super::sorted_runs::{Emit, PART_BYTES, RunPart, key_order, merge_runs};
use crate::engine::batch::{interleave, read_arrow, table_error, write_arrow};
use crate::error::Error;
use crate::size::{BATCH_BYTES, batch_bytes};

const MEMORY_BYTES: usize = 64 << 20;
/// About what it takes to compare the key of a row, beyond the row itself.
const ROW_OVERHEAD: usize = 24;

#[derive(Default)]
pub(crate) struct Sorter {
    /// The first columns are the key's.
    key_columns: Vec<usize>,
    /// The rows that are in memory. Each batch is in key order.
    batches: Vec<RecordBatch>,
    bytes: usize,
    most_bytes: usize,
    /// It has no name, so that it is gone however the process ends.
    file: Option<File>,
    /// The sorted runs in the file: where each part has its keys, and where its whole rows.
    runs: Vec<Vec<[Range<u64>; 2]>>,
}

impl Sorter {
    pub(crate) fn new(key_columns: usize) -> Self {
        Self { key_columns: (0..key_columns).collect(), most_bytes: MEMORY_BYTES, ..Self::default() }
    }

    pub(crate) fn push(&mut self, rows: &RecordBatch) -> Result<(), Error> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let order = key_order(&rows.project(&self.key_columns).map_err(table_error)?)?;
        let picks: Vec<_> = order.into_iter().map(|row| (0, row as usize)).collect();
        self.batches.push(interleave(&[rows], &picks)?);
        self.bytes += batch_bytes(rows) + ROW_OVERHEAD * rows.num_rows();
        if self.bytes < self.most_bytes { Ok(()) } else { self.spill() }
    }

    pub(crate) fn finish(mut self, emit: Emit<'_>) -> Result<(), Error> {
        if self.file.is_none() {
            return self.merge_batches(BATCH_BYTES, emit);
        }
        self.spill()?;
        let file = self.file.as_ref().expect("rows were spilled");
        let part = |[keys, rows]: [Range<u64>; 2]| {
            Ok(RunPart { keys: read(file, keys)?, load: Box::new(move || read(file, rows)) })
        };
        merge_runs(self.runs.into_iter().map(|run| run.into_iter().map(part)), BATCH_BYTES, emit)
    }

    fn merge_batches(&mut self, most_bytes: usize, emit: Emit<'_>) -> Result<(), Error> {
        let run = |rows: RecordBatch| {
            let keys = rows.project(&self.key_columns).map_err(table_error);
            iter::once(keys.map(|keys| RunPart { keys, load: Box::new(|| Ok(rows)) }))
        };
        self.bytes = 0;
        merge_runs(mem::take(&mut self.batches).into_iter().map(run), most_bytes, emit)
    }

    /// Moves the rows that are in memory to the file, as one run.
    fn spill(&mut self) -> Result<(), Error> {
        let mut file = self.file.take().map_or_else(tempfile::tempfile, Ok).map_err(cannot_spill)?;
        let (key_columns, mut run) = (self.key_columns.clone(), Vec::new());
        self.merge_batches(PART_BYTES, &mut |rows| {
            let keys = rows.project(&key_columns).map_err(table_error)?;
            run.push([append(&mut file, &keys)?, append(&mut file, &rows)?]);
            Ok(())
        })?;
        self.file = Some(file);
        self.runs.push(run);
        Ok(())
    }
}

fn append(file: &mut File, rows: &RecordBatch) -> Result<Range<u64>, Error> {
    let mut bytes = Vec::new();
    write_arrow(&mut bytes, rows).map_err(table_error)?;
    let end = file.write_all(&bytes).and_then(|()| file.stream_position()).map_err(cannot_spill)?;
    Ok(end - bytes.len() as u64..end)
}

fn read(mut file: &File, range: Range<u64>) -> Result<RecordBatch, Error> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))
        .and_then(|_| file.read_exact(&mut bytes))
        .map_err(cannot_spill)?;
    read_arrow(bytes.into()).map_err(|reason| cannot_spill(io::Error::other(reason)))
}

fn cannot_spill(error: io::Error) -> Error {
    Error::Failed(format!(
        "cannot sort a large state through a temporary file in {}: {error}; set TMPDIR to a directory that has room \
         for the state",
        env::temp_dir().display()
    ))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, AsArray, Int32Array, StringArray};
    use arrow::datatypes::Int32Type;

    use super::*;

    #[test]
    fn rows_come_in_key_order_and_in_small_batches_however_much_is_spilled() {
        const LARGE: usize = 300_000;
        let mut rng = fastrand::Rng::with_seed(1);
        let text = |key: i32| key.to_string().repeat(if (100..140).contains(&key) { LARGE / 3 } else { 1 });
        for (most_bytes, spills) in [(1, true), (2 << 20, true), (MEMORY_BYTES, false)] {
            let mut keys: Vec<_> = (-3000..3000).collect();
            rng.shuffle(&mut keys);
            let mut sorter = Sorter { most_bytes, ..Sorter::new(1) };
            for keys in keys.chunks(170) {
                let texts: ArrayRef = Arc::new(StringArray::from_iter_values(keys.iter().copied().map(text)));
                let columns = [("key", Arc::new(Int32Array::from(keys.to_vec())) as _), ("text", texts)];
                sorter.push(&RecordBatch::try_from_iter(columns).unwrap()).unwrap();
                assert!(sorter.bytes < most_bytes);
            }
            assert_eq!(sorter.file.is_some(), spills);
            let mut rows = Vec::new();
            let mut emit = |batch: RecordBatch| {
                assert!(batch_bytes(&batch) < BATCH_BYTES + 2 * LARGE);
                let keys = batch.column(0).as_primitive::<Int32Type>().values().iter().copied();
                rows.extend(keys.zip(batch.column(1).as_string::<i32>().iter().flatten().map(str::to_owned)));
                Ok(())
            };
            sorter.finish(&mut emit).unwrap();
            assert!(rows.into_iter().eq((-3000..3000).map(|key| (key, text(key)))));
        }
    }
}
