//! Reads Parquet a few pages at a time, however large its row groups are.
//!
//! A column of a row group can only be decoded in order, so the pieces of a row group share its readers. The columns
//! are split into a few groups, each with its own lock, so that two pieces seldom wait for each other.

use std::collections::HashMap;
use std::io::BufReader;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

use super::footer::with_plain_types;
use super::int96;
use super::size::{decoded_bytes, rows_of};
use crate::format::columnar::TableLayout;
use crate::format::request::ReadRequest;
use crate::format::table::{
    FETCHED_AHEAD, OpenedTable, PendingRows, RangeReader, TableReader, batch_rows, catch_panic, damaged,
};
use crate::system::lock;

const MAX_COLUMN_GROUPS: usize = 4;
const MAX_FETCHED_GROUPS: usize = 16;
/// One of thousands of files is asked for less than this, and must not decode a full batch that then waits in memory.
const SMALL_READ: usize = 16 << 10;
const MAGIC: &[u8] = b"PAR1";

pub(crate) fn open(file: RangeReader, wanted: &ReadRequest, skipped: u64) -> Result<OpenedTable, String> {
    let marker = |offset| file.bytes.bytes_at(offset, 4).map_err(|error| error.to_string());
    match (&marker(0)?[..], &marker(file.size.saturating_sub(4))?[..]) {
        (_, b"PARE") => return Err("it is encrypted, which is not supported".to_owned()),
        (_, MAGIC) if file.size > 4 => {}
        (start, _) if MAGIC.starts_with(start) => {
            return Ok(OpenedTable::Unfinished("the Parquet footer is missing; the file is incomplete"));
        }
        _ => return Err("it is not Parquet; put its format before its name, as in csv:NAME".to_owned()),
    }
    let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new());
    let metadata = with_plain_types(metadata.map_err(damaged)?);
    let rows = metadata.metadata().row_groups().iter().map(|group| rows_of(group) as u64).sum();
    // This comes first so that an input with no schema learns the columns of a table with no rows.
    let layout = TableLayout::new(metadata.schema(), wanted);
    if rows <= skipped {
        return Ok(OpenedTable::Empty);
    }
    let layout = Arc::new(layout?);
    let schema = Arc::new(metadata.schema().project(&layout.projection).map_err(damaged)?);
    let file = Arc::new(ParquetFile { cursor: file, metadata, schema, layout: Arc::clone(&layout) });
    if wanted.schema.is_none() && skipped == 0 {
        // Declaring a schema for the sake of the times would not help with an encrypted column.
        int96::check_no_nanoseconds(&file.cursor, &file.metadata)
            .map_err(|reason| file.explain_encryption(0).unwrap_or(reason))?;
    }
    let table = ParquetTable {
        file,
        rows,
        done: skipped,
        group: 0,
        before_group: 0,
        scan: None,
        is_fresh: true,
        unfetched: 0,
    };
    Ok(OpenedTable::Rows(Box::new(table), layout))
}

struct ParquetFile {
    cursor: RangeReader,
    metadata: ArrowReaderMetadata,
    /// The schema of the columns that are read.
    schema: SchemaRef,
    layout: Arc<TableLayout>,
}

impl ParquetFile {
    fn wanted<'a>(&self, group: &'a RowGroupMetaData) -> impl Iterator<Item = &'a ColumnChunkMetaData> {
        let is_wanted = |leaf| {
            let root = self.metadata.parquet_schema().get_column_root_idx(leaf);
            self.layout.projection.binary_search(&root).is_ok()
        };
        group.columns().iter().enumerate().filter(move |(leaf, _)| is_wanted(*leaf)).map(|(_, chunk)| chunk)
    }

    /// What a row of the group takes once it is decoded.
    fn row_bytes(&self, group: &RowGroupMetaData) -> usize {
        self.wanted(group).map(|chunk| decoded_bytes(&self.cursor, chunk)).fold(0, usize::saturating_add)
            / rows_of(group).max(1)
    }

    /// Names a wanted column that is encrypted under a plain footer. The library shows that only when it is built to
    /// decrypt, but such a column is a chain of blocks that each follow their length, which plain pages are not.
    fn explain_encryption(&self, group: usize) -> Option<String> {
        let group = self.metadata.metadata().row_group(group);
        let is_chain = |extent: &Range<u64>| {
            let next = |&at: &u64| {
                let length = u32::from_le_bytes(*self.cursor.bytes.bytes_at(at, 4).ok()?.first_chunk()?);
                (at < extent.end && length > 0).then_some(at + 4 + u64::from(length))
            };
            std::iter::successors(Some(extent.start), next).skip(1).any(|at| at == extent.end)
        };
        let (chunk, _) = self.wanted(group).zip(self.extents(group)).find(|(_, extent)| is_chain(extent))?;
        Some(format!("column `{}` is encrypted, which is not supported", chunk.column_path().string()))
    }

    /// Where the group's wanted columns lie, whatever a damaged footer says.
    fn extents(&self, group: &RowGroupMetaData) -> impl Iterator<Item = Range<u64>> {
        let within = |bytes: i64| u64::try_from(bytes).unwrap_or(0).min(self.cursor.size);
        self.wanted(group).map(move |chunk| {
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            within(start)..within(start.saturating_add(chunk.compressed_size()))
        })
    }
}

struct ParquetTable {
    file: Arc<ParquetFile>,
    rows: u64,
    /// How many rows were handed out or skipped.
    done: u64,
    group: usize,
    before_group: u64,
    /// The current scan, and the number of its next batch.
    scan: Option<(Arc<RowGroupScan>, usize)>,
    is_fresh: bool,
    /// The first group that has not been fetched.
    unfetched: usize,
}

impl ParquetTable {
    /// Fetches the next groups, as many as fit in the allowance. The system finds its own way through a larger one.
    fn fetch_ahead(&mut self) {
        let mut bytes = 0;
        let groups = self.file.metadata.metadata().row_groups();
        for (number, group) in groups.iter().enumerate().skip(self.group + 1).take(MAX_FETCHED_GROUPS) {
            bytes += self.file.extents(group).map(|it| it.end.saturating_sub(it.start)).sum::<u64>();
            if bytes > FETCHED_AHEAD {
                break;
            }
            if number >= self.unfetched {
                self.file.extents(group).for_each(|extent| self.file.cursor.bytes.fetch(extent));
                self.unfetched = number + 1;
            }
        }
    }

    fn start_scan(&mut self, bytes: usize) -> Arc<RowGroupScan> {
        if !self.is_fresh {
            self.fetch_ahead();
        }
        let groups = self.file.metadata.metadata().row_groups();
        while self.before_group + rows_of(&groups[self.group]) as u64 <= self.done {
            self.before_group += rows_of(&groups[self.group]) as u64;
            self.group += 1;
        }
        let mut extents = groups[self.group..].iter().map(|group| self.file.extents(group).collect());
        self.file.cursor.bytes.begin_row_group(&mut extents);
        let row_bytes = self.file.row_bytes(&groups[self.group]).max(1);
        let mut rows = (self.done - self.before_group) as usize..rows_of(&groups[self.group]);
        // A small first read is likely a peek, so it decodes no more than it must.
        if std::mem::take(&mut self.is_fresh)
            && bytes >= SMALL_READ
            && batch_rows(row_bytes, bytes) < batch_rows(row_bytes, usize::MAX) / 4
        {
            rows.end = rows.end.min(rows.start + batch_rows(row_bytes, bytes));
        }
        let columns = self.file.layout.projection.len();
        let per_group = columns.div_ceil(MAX_COLUMN_GROUPS).max(1);
        let column_groups = (0..columns).step_by(per_group).map(|start| {
            Mutex::new(ColumnGroup { columns: start..columns.min(start + per_group), ..Default::default() })
        });
        Arc::new(RowGroupScan {
            file: Arc::clone(&self.file),
            group: self.group,
            batch_rows: batch_rows(row_bytes, if bytes < SMALL_READ { bytes } else { usize::MAX })
                .min(rows.len()),
            rows,
            row_bytes,
            column_groups: column_groups.collect(),
        })
    }
}

impl TableReader for ParquetTable {
    fn next(&mut self, bytes: usize) -> Result<Option<PendingRows>, String> {
        if self.done >= self.rows {
            return Ok(None);
        }
        let (scan, first) = self.scan.take().unwrap_or_else(|| (self.start_scan(bytes), 0));
        let all = scan.rows.len().div_ceil(scan.batch_rows);
        let end = all.min(first + (bytes / scan.row_bytes / scan.batch_rows).max(1));
        let rows = scan.rows.len().min(end * scan.batch_rows) - first * scan.batch_rows;
        self.done += rows as u64;
        self.scan = (end < all).then(|| (Arc::clone(&scan), end));
        Ok(Some(PendingRows {
            rows,
            is_last: self.done == self.rows,
            weight: (u128::from(self.file.cursor.size) * u128::from(self.done) / u128::from(self.rows))
                as u64,
            load: Box::new(move || {
                let loaded = catch_panic(|| scan.load(first..end).map_err(damaged));
                loaded.map_err(|reason| scan.file.explain_encryption(scan.group).unwrap_or(reason))
            }),
        }))
    }
}

/// One pass over some rows of a group.
struct RowGroupScan {
    file: Arc<ParquetFile>,
    group: usize,
    rows: Range<usize>,
    batch_rows: usize,
    row_bytes: usize,
    column_groups: Vec<Mutex<ColumnGroup>>,
}

#[derive(Default)]
struct ColumnGroup {
    /// These are positions in the projection.
    columns: Range<usize>,
    reader: Option<ParquetRecordBatchReader>,
    /// The number of the batch that the reader is at.
    next: usize,
    /// Batches that were passed on the way to later ones.
    ready: HashMap<usize, RecordBatch>,
}

impl RowGroupScan {
    fn load(&self, batches: Range<usize>) -> Result<Vec<RecordBatch>, ParquetError> {
        let mut parts = vec![Vec::new(); self.column_groups.len()];
        let mut left: Vec<_> = (0..self.column_groups.len()).collect();
        while !left.is_empty() {
            let free = left.iter().enumerate().find_map(|(at, &column_group)| {
                Some((at, self.column_groups[column_group].try_lock().ok()?))
            });
            let (at, mut column_group) = free.unwrap_or_else(|| (0, lock(&self.column_groups[left[0]])));
            parts[left.remove(at)] =
                batches.clone().map(|batch| self.take(&mut column_group, batch)).collect::<Result<_, _>>()?;
        }
        let join = |(index, batch): (usize, usize)| {
            let columns =
                parts.iter().flat_map(|part: &Vec<RecordBatch>| part[index].columns()).cloned().collect();
            let rows = self.batch_rows.min(self.rows.len() - batch * self.batch_rows);
            let options = RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
            Ok(RecordBatch::try_new_with_options(Arc::clone(&self.file.schema), columns, &options)?)
        };
        batches.enumerate().map(join).collect()
    }

    fn take(&self, column_group: &mut ColumnGroup, batch: usize) -> Result<RecordBatch, ParquetError> {
        let too_short = || ParquetError::EOF("a column stops short".to_owned());
        while column_group.next <= batch {
            if column_group.next == 0 {
                column_group.reader = Some(self.reader(column_group.columns.clone())?);
            }
            // After an error the reader is gone, so that no later piece takes the wrong rows for its own.
            let mut reader = column_group.reader.take().ok_or_else(too_short)?;
            column_group.ready.insert(column_group.next, reader.next().ok_or_else(too_short)??);
            column_group.next += 1;
            column_group.reader = (column_group.next * self.batch_rows < self.rows.len()).then_some(reader);
        }
        column_group.ready.remove(&batch).ok_or_else(too_short)
    }

    fn reader(&self, columns: Range<usize>) -> Result<ParquetRecordBatchReader, ParquetError> {
        let ParquetFile { cursor, metadata, layout, .. } = &*self.file;
        let mask =
            ProjectionMask::roots(metadata.parquet_schema(), layout.projection[columns].iter().copied());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(cursor.clone(), metadata.clone())
            .with_row_groups(vec![self.group])
            .with_projection(mask)
            .with_batch_size(self.batch_rows);
        match self.rows.len() == rows_of(metadata.metadata().row_group(self.group)) {
            true => builder.build(),
            false => builder.with_offset(self.rows.start).with_limit(self.rows.len()).build(),
        }
    }
}

impl Length for RangeReader {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for RangeReader {
    type T = BufReader<Self>;

    /// It serves the headers of pages, which are short.
    fn get_read(&self, offset: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, Self { offset, ..self.clone() }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes, ParquetError> {
        let is_inside = offset.saturating_add(length as u64) <= self.size;
        match is_inside.then(|| self.bytes.shared_at(offset, length)).transpose()? {
            Some(bytes) if bytes.len() == length => Ok(bytes),
            _ => Err(ParquetError::EOF("a part lies past the end of the file".to_owned())),
        }
    }
}
