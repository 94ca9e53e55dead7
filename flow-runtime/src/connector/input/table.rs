//! Cuts Parquet and Arrow files into pieces, whose positions count rows.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::handle::{Cursor, Handle};
use super::mark::Mark;
use super::{ipc, parquet};
use crate::connector::format::{Format, Sifted, TableLayout, Wanted};
use crate::connector::source::{Decoded, Origin, Piece, Position, Reject};
use crate::error::Error;
use crate::operator::panics;

/// A batch ends at the first of these.
const BATCH_ROWS: usize = 8 << 10;
pub(super) const BATCH_BYTES: usize = 512 << 10;

/// How many rows of this size make a batch, or take `bytes` if that is less.
pub(super) fn batch_rows(row_bytes: usize, bytes: usize) -> usize {
    (bytes.min(BATCH_BYTES) / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// An open file of one format.
pub(super) trait Table: Send {
    /// The next rows, which take about `bytes`.
    fn next(&mut self, bytes: usize) -> Result<Option<Portion>, String>;
}

pub(super) struct Portion {
    pub rows: usize,
    pub is_last: bool,
    /// How many of the file's bytes lie behind it.
    pub weight: u64,
    /// Gives the projected columns.
    pub load: Box<dyn FnOnce() -> Result<Vec<RecordBatch>, String> + Send>,
}

pub(super) type OpenTable = (Box<dyn Table>, Arc<TableLayout>);

/// Why a file does not open.
pub(super) enum Unopened {
    /// It lacks its end, as one does that is being written.
    Unfinished(String),
    Refused(String),
}

pub(super) struct TableCutter {
    /// Nothing if there are no rows.
    table: Option<OpenTable>,
    mark: Mark,
}

impl TableCutter {
    /// Nothing if the file is unfinished and may yet grow.
    pub(super) fn open(
        handle: &Arc<Handle>,
        format: Format,
        wanted: &Wanted,
        from: Mark,
        last: bool,
    ) -> Result<Option<Self>, Error> {
        let size = handle.stamp().map_err(Error::io("read", &from.path()))?.size;
        if size == 0 && last {
            tracing::warn!("{} is empty: it has not even the names of columns", from.path);
            return Ok(Some(Self { table: None, mark: from }));
        }
        let file = Cursor { handle: Arc::clone(handle), size, offset: 0 };
        let opened = guarded(|| {
            Ok(match format {
                Format::Parquet => parquet::open(file, wanted, from.offset),
                _ => ipc::open(file, wanted, from.offset, last),
            })
        });
        match opened.unwrap_or_else(|reason| Err(Unopened::Refused(reason))) {
            Ok(table) => Ok(Some(Self { table, mark: from })),
            Err(Unopened::Unfinished(_)) if !last => Ok(None),
            Err(Unopened::Unfinished(reason) | Unopened::Refused(reason)) => {
                Err(Error::Data { location: from.path, reason })
            }
        }
    }

    pub(super) fn step(&mut self, bytes: usize) -> Result<Option<Box<TablePiece>>, Error> {
        let Some((table, layout)) = &mut self.table else { return Ok(None) };
        let portion = guarded(|| table.next(bytes));
        let portion = portion.map_err(|reason| Error::Data { location: self.mark.path.clone(), reason })?;
        Ok(portion.map(|portion| {
            let first = self.mark.offset;
            (self.mark.offset, self.mark.done) = (first + portion.rows as u64, portion.is_last);
            Box::new(TablePiece { portion, layout: Arc::clone(layout), first, end: self.mark.clone() })
        }))
    }
}

/// The libraries trust some of what a file says about itself, and panic when it is wrong.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    panics::catch(work).unwrap_or_else(|_| Err(damaged("its parts do not fit together")))
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> String {
    format!("the file is damaged, or was changed while it was read ({cause})")
}

pub(super) struct TablePiece {
    portion: Portion,
    layout: Arc<TableLayout>,
    /// How many of the file's rows come before it.
    first: u64,
    pub end: Mark,
}

impl Piece for TablePiece {
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error> {
        let Self { portion, layout, mut first, end } = *self;
        let end = Arc::new(end);
        let failed = |reason| Error::Data { location: end.path.clone(), reason };
        let batches = guarded(portion.load).map_err(failed)?;
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != portion.rows {
            return Err(failed(damaged("it does not have as many rows as it says")));
        }
        let decoded = batches.into_iter().map(|loaded| {
            let Sifted { batch, bad } = layout.rows(&loaded).map_err(failed)?;
            let origin = TableOrigin {
                piece_end: Arc::clone(&end),
                first,
                rows: loaded.num_rows(),
                gaps: bad.iter().enumerate().map(|(index, (row, _))| row - index).collect(),
                weight: portion.weight,
            };
            first += loaded.num_rows() as u64;
            let rejects = bad.into_iter().zip(&origin.gaps).map(|((row, reason), &before_row)| Reject {
                before_row,
                location: origin.location(row),
                reason,
                raw: TableLayout::show(&loaded, row),
            });
            Ok(Decoded { batch, rejects: rejects.collect(), origin: Arc::new(origin) })
        });
        decoded.collect()
    }
}

struct TableOrigin {
    piece_end: Arc<Mark>,
    first: u64,
    /// Good and bad.
    rows: usize,
    /// By bad row: how many good ones come before it.
    gaps: Vec<usize>,
    weight: u64,
}

impl TableOrigin {
    /// A good row's number among all.
    fn index_of(&self, row: usize) -> usize {
        row + self.gaps.partition_point(|&gap| gap <= row)
    }

    fn location(&self, index: usize) -> String {
        format!("{}, row {}", self.piece_end.path, self.first + index as u64 + 1)
    }

    fn position_at(&self, index: usize) -> Position {
        let offset = self.first + index as u64;
        let done = self.piece_end.done && offset == self.piece_end.offset;
        Mark { offset, done, ..Mark::clone(&self.piece_end) }.to_position()
    }
}

impl Origin for TableOrigin {
    fn locate(&self, row: usize) -> String {
        self.location(self.index_of(row))
    }

    fn raw(&self, _row: usize) -> Option<Vec<u8>> {
        None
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
