//! What a source has read, as batches of the pipeline's columns with a position after every row.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use flow_core::row::RowError;
use flow_core::schema::{Absent, Schema, conform};

use super::guard::attempt;
use super::position::ReadSpan;
use crate::connector::input::{BadRow, Decoded, Origin, Piece, Position};
use crate::connector::source::{DecodedRows, RowOrigin, RowsForm};
use crate::error::{Error, ErrorLocation, RecordNumber};
use crate::row::describe_row;

/// The search for values that do not fit converts this many rows at once, since it starts anew after each.
const SEARCHED_ROWS: usize = 256;

/// The columns that rows are given.
pub(super) struct WantedColumns {
    pub schema: Option<Arc<Schema>>,
    /// Without a schema, those of the first batch.
    pub seen: OnceLock<Option<Schema>>,
}

/// The outcome of one read.
pub(super) struct ReadRows {
    pub rows: RowsForm,
    pub span: ReadSpan,
}

pub(super) struct SourcePiece {
    pub reads: Vec<ReadRows>,
    pub columns: Arc<WantedColumns>,
}

impl Piece for SourcePiece {
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error> {
        let mut decoded = Vec::new();
        for ReadRows { rows, span } in self.reads {
            let (span, mut first) = (Arc::new(span), 0);
            let mut batches = batches(rows, &span)?.into_iter().peekable();
            while let Some(rows) = batches.next() {
                let place = BatchPlace { span: span.clone(), first, is_last: batches.peek().is_none() };
                first += records(&rows);
                if first > span.start.taken || place.is_last {
                    decoded.push(fitted(rows, place, &self.columns)?);
                }
            }
        }
        Ok(decoded)
    }
}

pub(super) fn records(rows: &DecodedRows) -> u64 {
    (rows.batch.num_rows() + rows.rejects.len()) as u64
}

pub(super) fn batches(rows: RowsForm, span: &ReadSpan) -> Result<Vec<DecodedRows>, Error> {
    let (partition, before) = (span.partition.clone(), span.start.before);
    let locate = move |row| ErrorLocation::new(&partition, RecordNumber::Row(before + row as u64 + 1));
    match rows {
        RowsForm::Ready(Ok(batch)) => Ok(vec![DecodedRows::new(batch, move |row| locate(row).to_string())]),
        RowsForm::Ready(Err(error)) => {
            let location = locate(error.row().unwrap_or(0)).in_column(error.column());
            Err(Error::data(location, error.without_row().to_string()))
        }
        RowsForm::Deferred(decode) => attempt("read", &span.partition, || {
            let batches = decode()?;
            let is_in_order = |rows: &DecodedRows| {
                rows.rejects.iter().map(|it| it.before_row).chain([rows.batch.num_rows()]).is_sorted()
            };
            match batches.iter().all(is_in_order) {
                true => Ok(batches),
                false => Err("its rejects are out of order, or come after more rows than there are".into()),
            }
        }),
    }
}

/// Where a batch stands among those of its read.
struct BatchPlace {
    span: Arc<ReadSpan>,
    /// How many records of the read come before it.
    first: u64,
    is_last: bool,
}

/// Drops the records that an earlier run took, and rejects the rows that do not fit the pipeline's columns.
fn fitted(rows: DecodedRows, place: BatchPlace, columns: &WantedColumns) -> Result<Decoded, Error> {
    let DecodedRows { batch, origin, rejects, progress, skipped_lines } = rows;
    let records = batch.num_rows() + rejects.len();
    let taken = (place.span.start.taken.saturating_sub(place.first) as usize).min(records);
    let rejected: Vec<_> = rejects.iter().map(|it| it.before_row).collect();
    let taken_rejects = rejected.iter().enumerate().filter(|(index, row)| *row + index < taken).count();
    let taken_rows = taken - taken_rejects;
    let rest = batch.slice(taken_rows, batch.num_rows() - taken_rows);
    let (good, unfit) = match &columns.schema {
        Some(schema) => without_unfit(&rest, schema)
            .map_err(|error| Error::data(place.span.partition.to_string(), error.to_string()))?,
        None => {
            columns.seen.get_or_init(|| Schema::from_arrow(batch.schema_ref()).ok());
            (rest.clone(), Vec::new())
        }
    };

    let good_before = |row: usize| row - unfit.partition_point(|(unfit, _)| *unfit < row);
    let given = rejects.into_iter().skip(taken_rejects).map(|it| {
        let (row, location) = (it.before_row - taken_rows, it.location.into());
        (row, BadRow { before_row: good_before(row), location, reason: it.reason, raw: it.raw })
    });
    let found = unfit.iter().map(|&(row, ref error)| {
        let raw = origin.raw(taken_rows + row).unwrap_or_else(|| describe_row(&rest, row).into_bytes());
        (row, BadRow::new(good_before(row), origin.locate(taken_rows + row).into(), error, raw))
    });
    let mut bad: Vec<_> = given.chain(found).collect();
    bad.sort_by_key(|(row, _)| *row);

    let gaps = unfit.iter().map(|(row, _)| good_before(*row)).collect();
    let origin =
        SourceOrigin { place, origin, records, taken, taken_rows, rejected, gaps, progress, skipped_lines };
    Ok(Decoded {
        batch: good,
        rejects: bad.into_iter().map(|(_, it)| it).collect(),
        origin: Arc::new(origin),
    })
}

/// The rows that fit the schema, and the others with their faults. A column that is wrong as a whole is an error.
pub(crate) fn without_unfit(
    batch: &RecordBatch,
    schema: &Schema,
) -> Result<(RecordBatch, Vec<(usize, RowError)>), RowError> {
    match conform(batch, schema, Absent::Null) {
        Err(error) if error.row().is_some() => {}
        outcome => return Ok((outcome?, Vec::new())),
    }
    let (mut unfit, mut fits, mut next) = (Vec::new(), vec![true; batch.num_rows()], 0);
    while next < batch.num_rows() {
        let length = SEARCHED_ROWS.min(batch.num_rows() - next);
        let Err(error) = conform(&batch.slice(next, length), schema, Absent::Null) else {
            next += length;
            continue;
        };
        let Some(row) = error.row().map(|row| next + row) else { return Err(error) };
        unfit.push((row, error));
        (fits[row], next) = (false, row + 1);
    }
    let good = filter_record_batch(batch, &BooleanArray::from(fits)).map_err(RowError::new)?;
    Ok((conform(&good, schema, Absent::Null)?, unfit))
}

struct SourceOrigin {
    place: BatchPlace,
    origin: Box<dyn RowOrigin>,
    /// How many the source gave, good or bad, and how many of those an earlier run took.
    records: usize,
    taken: usize,
    /// How many of the taken records are rows of the batch.
    taken_rows: usize,
    /// For each record that the source rejected, how many of its rows come before it.
    rejected: Vec<usize>,
    /// For each row that did not fit, how many that did come before it.
    gaps: Vec<usize>,
    progress: u64,
    skipped_lines: u64,
}

impl SourceOrigin {
    /// A good row's number in the batch that the source gave.
    fn given_row(&self, row: usize) -> usize {
        self.taken_rows + row + self.gaps.partition_point(|&gap| gap <= row)
    }

    fn position_at(&self, record: usize) -> Position {
        let BatchPlace { span, first, is_last } = &self.place;
        match *is_last && record == self.records {
            true => span.end.to_position(),
            false => span.within(first + record as u64).to_position(),
        }
    }
}

impl Origin for SourceOrigin {
    fn locate(&self, row: usize) -> ErrorLocation {
        self.origin.locate(self.given_row(row)).into()
    }

    fn raw(&self, row: usize) -> Option<Vec<u8>> {
        self.origin.raw(self.given_row(row))
    }

    fn position_after(&self, rows: usize) -> Position {
        let last = rows.checked_sub(1).map(|row| self.given_row(row));
        let after = |last| last + 1 + self.rejected.partition_point(|&before| before <= last);
        self.position_at(last.map_or(self.taken, after))
    }

    fn end(&self) -> Position {
        self.position_at(self.records)
    }

    fn skipped_lines(&self, rows: Range<usize>) -> u64 {
        let is_last = self.given_row(rows.end) + self.rejected.len() >= self.records;
        if is_last { self.skipped_lines } else { 0 }
    }

    fn weight(&self) -> u64 {
        self.progress
    }
}
