//! Rows to and from a record batch, with no pipeline.

use std::fmt;

use arrow::array::RecordBatch;

use super::{FlowRow, RowError, derived};
use crate::schema::Absent;
use crate::schema::conform::Rules;

/// The rows as one Arrow 60 batch, whose schema is [`FlowRow::arrow_schema`].
///
/// # Errors
/// The first value that its column cannot hold.
pub fn to_batch<'a, T: FlowRow + 'a>(rows: impl IntoIterator<Item = &'a T>) -> Result<RecordBatch, RowError> {
    let rows = rows.into_iter();
    let mut builder = T::builder_for(rows.size_hint().0);
    for (index, row) in rows.enumerate() {
        T::append_self(&mut builder, row).map_err(|error| error.at_row(index))?;
    }
    Ok(T::finish_as(&mut builder, T::arrow_schema(), false))
}

/// The rows of an Arrow 60 batch. Fields find their columns by name, in any writer's encoding.
///
/// A type that borrows needs [`Rows`].
///
/// # Errors
/// Every column that is missing or of another type or, if there is none, a value that its field cannot hold.
pub fn from_batch<T: FlowRow + 'static>(batch: &RecordBatch) -> Result<Vec<T>, RowError> {
    let Rows { reader, len } = Rows::<T>::new(batch)?;
    let mut rows = Vec::with_capacity(len);
    for row in 0..len {
        rows.push(T::read_owned(&reader, row)?);
    }
    Ok(rows)
}

/// A batch, ready to be read as rows of type `T`, which may borrow their text and bytes from it.
pub struct Rows<T: FlowRow> {
    reader: T::Reader,
    len: usize,
}

impl<T: FlowRow> Rows<T> {
    /// Finds the columns in an Arrow 60 batch, as [`from_batch`] does.
    ///
    /// # Errors
    /// Every column that is missing or of another type or, if there is none, a value that does not fit.
    pub fn new(batch: &RecordBatch) -> Result<Self, RowError> {
        let rules = Rules { absent: Absent::Refuse, doubt_seconds: true };
        let columns = rules.batch(batch, derived::arrow_forms(T::INFO).stored.fields())?;
        Ok(Self { reader: T::reader(&columns.into())?, len: batch.num_rows() })
    }

    /// Each row, or why its type refuses it: a name that an enum lacks, say.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<T::Of<'_>, RowError>> {
        (0..self.len).map(|row| T::read(&self.reader, row))
    }
}

impl<T: FlowRow> fmt::Debug for Rows<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("len", &self.len).finish_non_exhaustive()
    }
}
