//! What each Rust type is as a column. The derive knows no type by name: it calls these traits.
//!
//! A [`Reader`] sees only the stored form of a column, which `conform` has already checked for stray nulls, so
//! reading a row neither looks at the encoding nor validates text.

#[cfg(feature = "chrono")]
mod chrono;
mod collection;
#[cfg(feature = "jiff")]
mod jiff;
pub mod kind;
mod number;
mod optional;
mod serialized;
mod text;
mod time;
pub mod tracked;
mod tuple;
mod unit;
mod uuid;

use std::marker::PhantomData;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
pub use collection::{ListBuilder, ListReader};
pub use serialized::{AsYson, Json};
pub use text::Textual;

use self::tracked::VisitTracked;
use super::RowError;
use crate::schema::TypeInfo;

/// A type that can be kept in a column in the way `How`: [`As`] some [`kind`], or [`AsYson`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in this column",
    note = "the documentation of `#[derive(FlowRow)]` lists the types of fields and their columns"
)]
pub trait Value<How>: Sized {
    /// The column's type.
    const TYPE: TypeInfo<'static>;
    /// For a struct: its name in snake_case.
    const NAME: Option<&'static str> = None;
    /// The same for every lifetime that `Self` may have.
    type Reader: Reader;
    /// The same for every lifetime that `Self` may have.
    type Builder: Builder;

    /// After an error, part of the value may remain until [`Builder::truncate`].
    fn append(builder: &mut Self::Builder, value: &Self) -> Result<(), RowError>;

    /// Whether the value is kept as a null.
    #[inline]
    fn is_null(_value: &Self) -> bool {
        false
    }

    /// Shows the text and bytes that the value keeps on the heap, so that they can be fetched ahead of use.
    #[inline(always)]
    fn buffers(_value: &Self, _visit: &mut impl FnMut(&[u8])) {}

    /// Shows the large collections in the value, but not those inside a list or a dict.
    #[inline(always)]
    fn tracked(_value: &mut Self, _visit: VisitTracked<'_>) {}

    /// For a struct: whether each of its columns is null.
    #[inline]
    fn has_only_nulls(_value: &Self) -> bool {
        false
    }
}

/// A [`Value`] that can be read from a column which lives for `'r`.
pub trait Read<'r, How>: Value<How> {
    /// Whether reading a value costs less than a mispredicted branch, so that one under a null is best read too.
    const IS_CHEAP: bool = false;

    /// Panics if the column has no such row.
    fn read(reader: &'r Self::Reader, row: usize) -> Result<Self, RowError>;

    /// The items of a list.
    #[inline(always)]
    fn read_range(reader: &'r Self::Reader, rows: Range<usize>) -> Result<Vec<Self>, RowError> {
        let mut items = Vec::with_capacity(rows.len());
        for row in rows {
            items.push(Self::read(reader, row)?);
        }
        Ok(items)
    }
}

/// An array, downcast once.
pub trait Reader: Sized + Send + Sync + 'static {
    /// Whether it uses the array's nulls, so that an `Option` around it needs a level of its own.
    const NULLABLE: bool = false;

    /// Panics unless the array is in the stored form of the column's type.
    fn new(array: &dyn Array) -> Result<Self, RowError>;
}

/// An array in the making.
pub trait Builder: Send + 'static {
    /// As [`Reader::NULLABLE`].
    const NULLABLE: bool = false;

    /// For a struct: how many columns it has.
    const MEMBERS: usize = 0;

    /// Empty, with room for `rows` values.
    fn new(rows: usize) -> Self;

    /// Appends something to lie under a null.
    fn append_blank(&mut self);

    /// How much memory the values so far take.
    fn bytes(&self) -> usize;

    /// Drops all that follows the first `len` values.
    fn truncate(&mut self, len: usize);

    /// Takes the values out.
    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef;
}

/// What a builder's owner knows of the array that it wants.
pub struct ArrayShape<'a> {
    pub(super) data_type: &'a DataType,
    pub(super) len: usize,
    pub(super) nulls: Option<NullBuffer>,
    /// Whether the builder should get room for a like array.
    pub(super) reuse: bool,
}

impl ArrayShape<'_> {
    pub(super) fn child<'a>(&self, data_type: &'a DataType, len: usize) -> ArrayShape<'a> {
        ArrayShape { data_type, len, nulls: None, reuse: self.reuse }
    }

    fn take<T>(&self, values: &mut Vec<T>) -> Vec<T> {
        // The room shrinks slowly, since a batch that outgrows it is copied.
        let room =
            if self.reuse { (values.len() + values.len() / 8).max(values.capacity() / 32 * 31) } else { 0 };
        let mut taken = mem::replace(values, Vec::with_capacity(room));
        // A small batch that follows a large one should not hold on to all that room.
        if taken.len() < taken.capacity() / 4 {
            taken.shrink_to_fit();
        }
        taken
    }
}

/// Keeps a value as the column type `K`; `Option`s, lists and newtypes hand this on to what they hold.
pub struct As<K>(PhantomData<K>);

/// Any value but a `u8`, since a `Vec` of those is a string rather than a list.
pub trait ListItem {}

/// Implements [`ListItem`].
macro_rules! list_items {
    ($($ty:ty),*) => {$(impl $crate::row::value::ListItem for $ty {})*};
}
use list_items;

macro_rules! pointers {
    ($($pointer:ident),*) => {$(
        impl<T> ListItem for $pointer<T> {}

        impl<T: Value<As<K>>, K> Value<As<K>> for $pointer<T> {
            const TYPE: TypeInfo<'static> = T::TYPE;
            type Reader = T::Reader;
            type Builder = T::Builder;

            #[inline]
            fn append(builder: &mut T::Builder, value: &Self) -> Result<(), RowError> {
                T::append(builder, value)
            }

            #[inline]
            fn is_null(value: &Self) -> bool {
                T::is_null(value)
            }
        }

        impl<'r, T: Read<'r, As<K>>, K> Read<'r, As<K>> for $pointer<T> {
            #[inline]
            fn read(reader: &'r T::Reader, row: usize) -> Result<Self, RowError> {
                T::read(reader, row).map(Self::new)
            }
        }
    )*};
}

pointers!(Box, Arc);
