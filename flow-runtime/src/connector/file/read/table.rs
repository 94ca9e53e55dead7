//! Cuts Parquet, Arrow and Avro files into pieces, whose positions count rows.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::cursor::FileCursor;
use super::handle::FileHandle;
use crate::connector::input::{BadRow, Decoded, Origin, Piece, Position};
use crate::error::{Error, ErrorLocation, RecordNumber};
use crate::format::{
    ConvertedRows, Format, OpenedTable, PendingRows, RangeReader, ReadRequest, TableLayout, catch_panic,
    damaged, ipc, parquet,
};

pub(in crate::connector) struct TableChunker {
    table: OpenedTable,
    cursor: FileCursor,
}

impl TableChunker {
    /// Returns `None` if the file is unfinished and may yet grow.
    pub(super) fn open(
        handle: &Arc<FileHandle>,
        format: Format,
        wanted: &ReadRequest,
        from: FileCursor,
        last: bool,
    ) -> Result<Option<Self>, Error> {
        let size = handle.stat().map_err(Error::io("read", from.path.as_ref()))?.size;
        if size == 0 && last {
            tracing::warn!("{} is empty: it has not even the names of columns", from.path);
            return Ok(Some(Self { table: OpenedTable::Empty, cursor: from }));
        }
        let file = RangeReader { bytes: Arc::new(Arc::clone(handle)), size, offset: 0 };
        Self::of_bytes(file, format, wanted, from, last)
    }

    pub(in crate::connector) fn of_bytes(
        file: RangeReader,
        format: Format,
        wanted: &ReadRequest,
        from: FileCursor,
        last: bool,
    ) -> Result<Option<Self>, Error> {
        let opened = catch_panic(|| match format {
            Format::Parquet => parquet::read::open(file, wanted, from.offset),
            #[cfg(feature = "avro")]
            Format::Avro => crate::format::avro::container::open(file, wanted, from.offset),
            #[cfg(not(feature = "avro"))]
            Format::Avro => Err(crate::format::WITHOUT_AVRO.to_owned()),
            _ => ipc::open(file, wanted, from.offset, last),
        });
        match opened.map_err(|reason| Error::data(from.path.clone(), reason))? {
            OpenedTable::Unfinished(_) if !last => Ok(None),
            OpenedTable::Unfinished(reason) => Err(Error::data(from.path, reason)),
            table => Ok(Some(Self { table, cursor: from })),
        }
    }

    pub(in crate::connector) fn step(&mut self, bytes: usize) -> Result<Option<Box<TablePiece>>, Error> {
        let OpenedTable::Rows(table, layout) = &mut self.table else { return Ok(None) };
        let pending = catch_panic(|| table.next(bytes));
        let pending = pending.map_err(|reason| Error::data(self.cursor.path.clone(), reason))?;
        Ok(pending.map(|pending| {
            let first = self.cursor.offset;
            (self.cursor.offset, self.cursor.done) = (first + pending.rows as u64, pending.is_last);
            Box::new(TablePiece { pending, layout: Arc::clone(layout), first, end: self.cursor.clone() })
        }))
    }
}

pub(in crate::connector) struct TablePiece {
    pending: PendingRows,
    layout: Arc<TableLayout>,
    /// How many of the file's rows come before it.
    first: u64,
    pub end: FileCursor,
}

impl Piece for TablePiece {
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error> {
        let Self { pending, layout, mut first, end } = *self;
        let end = Arc::new(end);
        let failed = |reason| Error::data(end.path.clone(), reason);
        let batches = catch_panic(pending.load).map_err(failed)?;
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != pending.rows {
            return Err(failed(damaged("it does not have as many rows as it says")));
        }
        let decoded = batches.into_iter().map(|loaded| {
            let ConvertedRows { batch, bad } = layout.rows(&loaded).map_err(failed)?;
            let origin = TableOrigin {
                piece_end: Arc::clone(&end),
                first,
                rows: loaded.num_rows(),
                gaps: bad.iter().enumerate().map(|(index, (row, _))| row - index).collect(),
                weight: pending.weight,
            };
            first += loaded.num_rows() as u64;
            let rejects = bad.into_iter().zip(&origin.gaps).map(|((row, reason), &before_row)| {
                BadRow::new(before_row, origin.location(row), &reason, TableLayout::show(&loaded, row))
            });
            Ok(Decoded { batch, rejects: rejects.collect(), origin: Arc::new(origin) })
        });
        decoded.collect()
    }
}

struct TableOrigin {
    piece_end: Arc<FileCursor>,
    first: u64,
    /// This counts both good and bad rows.
    rows: usize,
    /// For each bad row, how many good ones come before it.
    gaps: Vec<usize>,
    weight: u64,
}

impl TableOrigin {
    /// A good row's number among all.
    fn index_of(&self, row: usize) -> usize {
        row + self.gaps.partition_point(|&gap| gap <= row)
    }

    fn location(&self, index: usize) -> ErrorLocation {
        ErrorLocation::new(&self.piece_end.path, RecordNumber::Row(self.first + index as u64 + 1))
    }

    fn position_at(&self, index: usize) -> Position {
        let offset = self.first + index as u64;
        let done = self.piece_end.done && offset == self.piece_end.offset;
        FileCursor { offset, done, ..FileCursor::clone(&self.piece_end) }.to_position()
    }
}

impl Origin for TableOrigin {
    fn locate(&self, row: usize) -> ErrorLocation {
        self.location(self.index_of(row))
    }

    fn position_after(&self, rows: usize) -> Position {
        self.position_at(rows.checked_sub(1).map_or(0, |row| self.index_of(row) + 1))
    }

    fn end(&self) -> Position {
        self.position_at(self.rows)
    }

    fn weight(&self) -> u64 {
        self.weight
    }
}
