//! Rows as Rust values, to and from Arrow columns.

mod batch;
mod decimal;
pub mod derived;
mod event_time;
mod from_yson;
mod key;
mod payload;
mod to_yson;
pub mod value;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
pub use batch::{Rows, from_batch, to_batch};
pub use decimal::{Decimal, ParseDecimalError};
pub use from_yson::{cells_from_yson, rows_from_yson};
pub use payload::{Payload, misfits};
pub use to_yson::{cell_to_named_yson, cell_to_yson};
pub use value::Json;

pub use crate::schema::row_error::{RowError, quoted};
use crate::schema::{RowInfo, Schema, arrays};

/// A struct whose fields are columns. Only `#[derive(FlowRow)]` implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a row type",
    label = "expected a row type",
    note = "a row type is a struct with named fields and `#[derive(FlowRow)]`"
)]
pub trait FlowRow: Sized {
    /// This type, borrowing for `'a`. It is `Self` for a type that borrows nothing.
    type Of<'a>: FlowRow;
    #[doc(hidden)]
    type Reader: Send + Sync + 'static;
    #[doc(hidden)]
    type Builder: Send + 'static;
    #[doc(hidden)]
    const INFO: &'static RowInfo<'static>;

    /// The YTsaurus columns, in the order of the fields.
    #[must_use]
    fn schema() -> Schema {
        Self::INFO.schema()
    }

    /// The same columns in Arrow 60, as [`to_batch`] makes them.
    #[must_use]
    fn arrow_schema() -> SchemaRef {
        derived::arrow_forms(Self::INFO).public
    }

    /// Finds the columns by name, and converts those that are not in the stored form.
    #[doc(hidden)]
    fn reader(batch: &RecordBatch) -> Result<Self::Reader, RowError>;

    #[doc(hidden)]
    fn read(reader: &Self::Reader, row: usize) -> Result<Self::Of<'_>, RowError>;

    /// Fails for a type that has a lifetime.
    #[doc(hidden)]
    fn read_owned(reader: &Self::Reader, row: usize) -> Result<Self, RowError>
    where
        Self: 'static;

    #[doc(hidden)]
    #[must_use]
    fn builder() -> Self::Builder {
        Self::builder_for(0)
    }

    #[doc(hidden)]
    fn builder_for(rows: usize) -> Self::Builder;

    /// After an error, the builder is as it was before the call.
    #[doc(hidden)]
    fn append(builder: &mut Self::Builder, row: &Self::Of<'_>) -> Result<(), RowError>;

    #[doc(hidden)]
    fn append_self(builder: &mut Self::Builder, row: &Self) -> Result<(), RowError>;

    /// How much memory the rows so far take.
    #[doc(hidden)]
    fn built_bytes(builder: &Self::Builder) -> usize;

    /// The rows so far, in the stored form. The builder is left empty, with room for as many again.
    #[doc(hidden)]
    fn finish(builder: &mut Self::Builder) -> RecordBatch {
        Self::finish_as(builder, derived::arrow_forms(Self::INFO).stored, true)
    }

    /// `schema` is the stored or the public form of this type's.
    #[doc(hidden)]
    fn finish_as(builder: &mut Self::Builder, schema: SchemaRef, reuse: bool) -> RecordBatch;

    #[doc(hidden)]
    fn is_all_null(&self) -> bool;

    #[doc(hidden)]
    fn heap_buffers(&self, visit: &mut impl FnMut(&[u8]));

    #[doc(hidden)]
    fn tracked(&mut self, visit: value::tracked::VisitTracked<'_>);
}
