//! All that the output of `#[derive(FlowRow)]` calls, so that the output stays short.

mod verdict;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
pub use std::ops::FnMut;
pub use std::option::Option::{None, Some};
pub use std::primitive::{bool, str, u8, usize};
pub use std::result::Result::{Err, Ok};
use std::sync::Arc;

pub use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::array::{AsArray, StructArray};
pub use arrow::datatypes::SchemaRef;
use arrow::datatypes::{DataType, Fields};
pub use verdict::{Invalid, Otherwise, Probe, Select, Verdict, check_field, check_names, refuse};

pub use super::event_time::{check_event_time, check_one_event_time, event_time, first_event_time};
pub use super::key::{KeyPart, append_scalar};
pub use super::value::tracked::{VisitTracked, within};
pub use super::value::{ArrayShape, As, AsYson, Builder, ListItem, Read, Reader, Textual, Value, kind};
pub use super::{FlowRow, Payload, RowError};
use crate::batch::batch_in;
pub use crate::event_time::TimeFormat;
pub use crate::scalar_key;
use crate::schema::Absent;
use crate::schema::conform::Rules;
use crate::schema::row_error::quoted;
pub use crate::schema::{ColumnInfo, FieldInfo, RowInfo, TypeInfo};
pub use std::option::Option;

/// The user's module may have another meaning for this name, as for those above.
pub type Result<T> = std::result::Result<T, RowError>;

#[derive(Clone)]
pub(super) struct ArrowForms {
    pub(super) stored: SchemaRef,
    pub(super) public: SchemaRef,
}

/// Made once a thread. A `static` in the derive's output would be shared by all uses of a generic type.
pub(super) fn arrow_forms(info: &'static RowInfo<'static>) -> ArrowForms {
    thread_local! {
        static FORMS: RefCell<BTreeMap<*const RowInfo<'static>, ArrowForms>> = const { RefCell::new(BTreeMap::new()) };
    }
    let make = || ArrowForms { stored: info.schema().to_stored_arrow(), public: info.schema().to_arrow() };
    FORMS
        .try_with(|forms| forms.borrow_mut().entry(info).or_insert_with(make).clone())
        .unwrap_or_else(|_| make())
}

/// [`FlowRow::reader`].
pub fn row_reader<R: Reader>(batch: &RecordBatch, info: &'static RowInfo<'static>) -> Result<R> {
    let rules = Rules { absent: Absent::Refuse, doubt_seconds: false };
    R::new(&rules.batch(batch, arrow_forms(info).stored.fields())?)
}

/// [`FlowRow::read`].
#[inline(always)]
pub fn read_row<'r, T: Read<'r, As<kind::Natural>>>(reader: &'r T::Reader, row: usize) -> Result<T> {
    T::read(reader, row).map_err(|error| error.at_row(row))
}

/// Names the column in an error.
#[inline(always)]
pub fn in_column<T>(result: Result<T>, name: &str) -> Result<T> {
    result.map_err(|error| error.in_column(name))
}

/// `Default`, with a message that gives the other way.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `Default`, and this field needs a value when it has no column",
    label = "needs a value",
    note = "name a function that makes one: `#[flow(default = path::to::function)]`"
)]
pub trait HasDefault: Default {}

#[diagnostic::do_not_recommend]
impl<T: Default> HasDefault for T {}

/// The value of a field that has no column.
#[inline]
#[must_use]
pub fn default<T: HasDefault>() -> T {
    T::default()
}

/// [`FlowRow::read_owned`] of a type that has a lifetime.
#[must_use]
pub fn cannot_own(info: &RowInfo<'_>) -> RowError {
    RowError::new(format_args!(
        "`{}` borrows from its batch, so it cannot outlive it; read it through `Rows`, or remove its lifetime",
        info.type_name
    ))
}

/// [`FlowRow::Builder`].
pub struct RowBuilder<B> {
    columns: B,
    len: usize,
}

impl<B: Builder> RowBuilder<B> {
    /// [`FlowRow::builder_for`].
    #[must_use]
    pub fn new(rows: usize) -> Self {
        Self { columns: B::new(rows), len: 0 }
    }

    /// [`FlowRow::append`].
    #[inline(always)]
    pub fn append<T: Value<As<kind::Natural>, Builder = B>>(&mut self, row: &T) -> Result<()> {
        // A closure that is called rather than inlined has its row copied to memory first.
        self.append_with(
            #[inline(always)]
            |columns| T::append(columns, row),
        )
    }

    #[inline(always)]
    pub(super) fn append_with(&mut self, append: impl FnOnce(&mut B) -> Result<()>) -> Result<()> {
        match append(&mut self.columns) {
            Ok(()) => {
                self.len += 1;
                Ok(())
            }
            Err(error) => Err(self.undo(error)),
        }
    }

    /// [`FlowRow::built_bytes`].
    #[inline]
    pub fn bytes(&self) -> usize {
        self.columns.bytes()
    }

    #[cold]
    fn undo(&mut self, error: RowError) -> RowError {
        self.columns.truncate(self.len);
        error.at_row(self.len)
    }

    /// [`FlowRow::finish_as`].
    pub fn finish(&mut self, schema: SchemaRef, reuse: bool) -> RecordBatch {
        let (data_type, len) = (DataType::Struct(schema.fields().clone()), std::mem::take(&mut self.len));
        let rows = self.columns.finish(ArrayShape { data_type: &data_type, len, nulls: None, reuse });
        batch_in(schema, rows.as_struct().columns().to_vec(), len)
            .expect("the builders were made from this schema")
    }
}

/// The columns of a row or of a nested struct, in the stored form.
pub struct Members<'a>(&'a StructArray);

impl<'a> Members<'a> {
    /// Panics unless the array is a struct.
    pub fn of(array: &'a dyn Array) -> Self {
        Self(array.as_struct())
    }

    /// The reader of a column that must be there.
    pub fn column<R: Reader>(&self, name: &str) -> Result<R> {
        self.if_present(name)?.ok_or_else(|| RowError::new("the input has no such column").in_column(name))
    }

    /// The reader of a column that has a default.
    pub fn if_present<R: Reader>(&self, name: &str) -> Result<Option<R>> {
        self.0
            .column_by_name(name)
            .map(|array| R::new(array).map_err(|error| error.in_column(name)))
            .transpose()
    }

    /// The reader of a struct whose columns are among these.
    pub fn flattened<R: Reader>(&self) -> Result<R> {
        R::new(self.0)
    }
}

/// Finishes the builders of a struct's fields, in order.
#[must_use]
pub struct Assembly<'a> {
    shape: ArrayShape<'a>,
    fields: &'a Fields,
    columns: Vec<ArrayRef>,
}

impl<'a> Assembly<'a> {
    /// Panics unless the shape is a struct's.
    pub fn new(shape: ArrayShape<'a>) -> Self {
        let DataType::Struct(fields) = shape.data_type else { unreachable!("a struct is a `Struct`") };
        Self { shape, fields, columns: Vec::with_capacity(fields.len()) }
    }

    /// Adds one column.
    pub fn column(mut self, builder: &mut impl Builder) -> Self {
        let data_type = self.fields[self.columns.len()].data_type();
        self.columns.push(builder.finish(self.shape.child(data_type, self.shape.len)));
        self
    }

    /// Adds the columns of a struct.
    pub fn flattened<B: Builder>(mut self, builder: &mut B) -> Self {
        let data_type = DataType::Struct(self.fields[self.columns.len()..][..B::MEMBERS].into());
        let inner = builder.finish(self.shape.child(&data_type, self.shape.len));
        self.columns.extend_from_slice(inner.as_struct().columns());
        self
    }

    /// The struct.
    #[must_use]
    pub fn finish(self) -> ArrayRef {
        let Self { shape, fields, columns } = self;
        let array = StructArray::try_new_with_length(fields.clone(), columns, shape.nulls, shape.len);
        Arc::new(array.expect("each builder has one value a row"))
    }
}

/// The fields of a struct; none for any other type.
#[must_use]
pub const fn members_of(ty: TypeInfo<'_>) -> &[FieldInfo<'_>] {
    if let TypeInfo::Struct(fields) = ty { fields } else { &[] }
}

/// Whether any of these columns has a compile error.
#[must_use]
pub const fn any_invalid(types: &[TypeInfo<'_>]) -> bool {
    matches!(types, [first, rest @ ..] if matches!(first, TypeInfo::Invalid) || any_invalid(rest))
}

/// Text that names no variant of an enum.
#[cold]
#[must_use]
pub fn unknown_variant(found: &str, known: &[&str]) -> RowError {
    let known: Vec<_> = known.iter().map(|name| format!("{name:?}")).collect();
    RowError::expected(format_args!("one of {}", known.join(", ")), quoted(found.as_bytes()))
}

/// Reads a type that has `#[flow(via)]` from the type that it is kept as.
#[inline]
pub fn convert<S, T: TryFrom<S, Error: Display>>(stored: S, type_name: &str) -> Result<T> {
    T::try_from(stored).map_err(|error| RowError::new(format_args!("not a valid `{type_name}`: {error}")))
}

/// The type that a type with `#[flow(via)]` is kept as.
#[inline]
pub fn stored<S, T: Clone + Into<S>>(value: &T) -> S {
    value.clone().into()
}
