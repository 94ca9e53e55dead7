//! What can travel inside a parameter: a derived row, an untyped one, or a key's values.

use arrow::array::RecordBatch;

use super::{FlowRow, RowError};
use crate::schema::{RowInfo, Schema};

/// A row type, as handlers see it: one that derives `FlowRow`, or `AnyRow`. A key may also be a scalar or a tuple.
///
/// It is a bound for generic helpers, and is not for implementing by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a row type",
    label = "expected a row type",
    note = "put `#[derive(FlowRow)]` on the struct, or use `AnyRow` to reach columns by name"
)]
pub trait Payload: Sized {
    /// This type, borrowing for `'a`.
    type Of<'a>: Payload;
    #[doc(hidden)]
    type Reader: Send + Sync + 'static;
    #[doc(hidden)]
    type Builder: Send + 'static;
    #[doc(hidden)]
    const INFO: Option<&'static RowInfo<'static>>;

    #[doc(hidden)]
    fn reader(batch: &RecordBatch) -> Result<Self::Reader, RowError>;
    #[doc(hidden)]
    fn read(reader: &Self::Reader, row: usize) -> Result<Self::Of<'_>, RowError>;
    #[doc(hidden)]
    fn builder(stream: &Schema) -> Self::Builder;
    #[doc(hidden)]
    fn append(builder: &mut Self::Builder, row: &Self::Of<'_>) -> Result<(), RowError>;
    #[doc(hidden)]
    fn append_self(builder: &mut Self::Builder, row: &Self) -> Result<(), RowError>;
    #[doc(hidden)]
    fn finish(builder: &mut Self::Builder) -> Result<RecordBatch, RowError>;
}

#[diagnostic::do_not_recommend]
impl<T: FlowRow> Payload for T {
    type Of<'a> = <T as FlowRow>::Of<'a>;
    type Reader = <T as FlowRow>::Reader;
    type Builder = <T as FlowRow>::Builder;
    const INFO: Option<&'static RowInfo<'static>> = Some(<T as FlowRow>::INFO);

    fn reader(batch: &RecordBatch) -> Result<Self::Reader, RowError> {
        <T as FlowRow>::reader(batch)
    }

    #[inline(always)]
    fn read(reader: &Self::Reader, row: usize) -> Result<Self::Of<'_>, RowError> {
        <T as FlowRow>::read(reader, row)
    }

    fn builder(_: &Schema) -> Self::Builder {
        <T as FlowRow>::builder()
    }

    #[inline(always)]
    fn append(builder: &mut Self::Builder, row: &Self::Of<'_>) -> Result<(), RowError> {
        <T as FlowRow>::append(builder, row)
    }

    fn append_self(builder: &mut Self::Builder, row: &Self) -> Result<(), RowError> {
        <T as FlowRow>::append_self(builder, row)
    }

    fn finish(builder: &mut Self::Builder) -> Result<RecordBatch, RowError> {
        Ok(<T as FlowRow>::finish(builder))
    }
}

/// The rows of `batch` that `T` cannot hold.
#[doc(hidden)]
pub fn misfits<T: Payload>(batch: &RecordBatch) -> Vec<(usize, RowError)> {
    match T::reader(batch) {
        Ok(reader) => {
            (0..batch.num_rows()).filter_map(|row| Some((row, T::read(&reader, row).err()?))).collect()
        }
        // A reader stops at the first value that it refuses, so ask about each row alone.
        Err(error) if error.row().is_some() => (0..batch.num_rows())
            .filter_map(|row| {
                let read = T::reader(&batch.slice(row, 1)).and_then(|reader| T::read(&reader, 0).map(drop));
                Some((row, read.err()?))
            })
            .collect(),
        Err(_) => Vec::new(),
    }
}
