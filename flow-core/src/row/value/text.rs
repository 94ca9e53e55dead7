//! Text and bytes.

use std::borrow::Cow;
use std::mem::needs_drop;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;

use super::kind::{self, Natural};
use super::{ArrayShape, As, Builder, ListItem, Read, Reader, Value, list_items};
use crate::row::{RowError, arrays};
use crate::schema::conform::check_json;
use crate::schema::{SimpleType, TypeInfo};

impl Reader for StringArray {
    fn new(array: &dyn Array) -> Result<Self, RowError> {
        // Text is stored as bytes where it shares a column with bytes, as in a tuple of both.
        array.as_string_opt().map_or_else(|| arrays::text(array.as_binary()), |text| Ok(text.clone()))
    }
}

impl Reader for BinaryArray {
    fn new(array: &dyn Array) -> Result<Self, RowError> {
        Ok(array.as_binary().clone())
    }
}

/// Where each value of a list or of a string column starts, and where the last ends.
pub(super) struct Offsets(Vec<i32>);

impl Offsets {
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub(super) fn new(rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self(offsets)
    }

    #[inline(always)]
    pub(super) fn end(&self) -> usize {
        self.0.last().map_or(0, |&end| end as usize)
    }

    #[inline(always)]
    pub(super) fn push(&mut self, end: usize) -> Result<(), RowError> {
        self.0.push(i32::try_from(end).map_err(|_| RowError::too_large())?);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn push_empty(&mut self) {
        self.0.push(self.end() as i32);
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.0.truncate(len + 1);
    }

    pub(super) fn finish(&mut self, shape: &ArrayShape<'_>) -> OffsetBuffer<i32> {
        let offsets = shape.take(&mut self.0);
        self.0.push(0);
        OffsetBuffer::new(offsets.into())
    }
}

pub struct Bytes {
    offsets: Offsets,
    bytes: Vec<u8>,
}

impl Bytes {
    #[inline(always)]
    pub(super) fn push(&mut self, value: &[u8]) -> Result<(), RowError> {
        self.offsets.push(self.bytes.len() + value.len())?;
        self.bytes.extend_from_slice(value);
        Ok(())
    }

    fn take(&mut self, shape: ArrayShape<'_>) -> BinaryArray {
        BinaryArray::new(self.offsets.finish(&shape), shape.take(&mut self.bytes).into(), shape.nulls)
    }
}

impl Builder for Bytes {
    fn new(rows: usize) -> Self {
        const LIKELY_LENGTH: usize = 16;
        Self { offsets: Offsets::new(rows), bytes: Vec::with_capacity(rows * LIKELY_LENGTH) }
    }

    #[inline(always)]
    fn append_blank(&mut self) {
        self.offsets.push_empty();
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.offsets.bytes() + self.bytes.len()
    }

    fn truncate(&mut self, len: usize) {
        self.offsets.truncate(len);
        self.bytes.truncate(self.offsets.end());
    }

    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
        Arc::new(self.take(shape))
    }
}

/// [`Bytes`] in which every value came from a `str`.
pub struct TextBuilder(Bytes);

impl TextBuilder {
    #[inline(always)]
    pub(super) fn push(&mut self, value: &str) -> Result<(), RowError> {
        self.0.push(value.as_bytes())
    }
}

impl Builder for TextBuilder {
    fn new(rows: usize) -> Self {
        Self(Bytes::new(rows))
    }

    #[inline(always)]
    fn append_blank(&mut self) {
        self.0.append_blank();
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
        if shape.data_type != &DataType::Utf8 {
            return self.0.finish(shape);
        }
        let (offsets, bytes, nulls) = self.0.take(shape).into_parts();
        // SAFETY: `BinaryArray::new` has checked the offsets and lengths. Only whole `str`s are pushed, and
        // `truncate` cuts between them, so each value is UTF-8.
        #[expect(unsafe_code, reason = "validating the text again makes building rows of text slower")]
        Arc::new(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) })
    }
}

/// A column type that holds any text.
pub trait Textual {
    /// What a text field is in such a column.
    const TYPE: TypeInfo<'static> = TypeInfo::Simple(SimpleType::Utf8);
}

impl Textual for Natural {}

impl Textual for kind::Utf8 {}

impl Textual for kind::String {
    const TYPE: TypeInfo<'static> = TypeInfo::Text;
}

macro_rules! texts {
    ($($text:ty),*) => {$(
        impl<'r, K: Textual> Value<As<K>> for $text {
            const TYPE: TypeInfo<'static> = K::TYPE;
            type Reader = StringArray;
            type Builder = TextBuilder;

            #[inline(always)]
            fn append(builder: &mut TextBuilder, value: &Self) -> Result<(), RowError> {
                builder.push(value)
            }

            #[inline(always)]
            fn buffers(value: &Self, visit: &mut impl FnMut(&[u8])) {
                visit(value.as_bytes());
            }
        }

        impl<'r, K: Textual> Read<'r, As<K>> for $text {
            const IS_CHEAP: bool = !needs_drop::<Self>();

            #[inline(always)]
            fn read(reader: &'r StringArray, row: usize) -> Result<Self, RowError> {
                Ok(reader.value(row).into())
            }
        }

        impl<'r> Value<As<kind::Json>> for $text {
            const TYPE: TypeInfo<'static> = TypeInfo::Simple(SimpleType::Json);
            type Reader = StringArray;
            type Builder = TextBuilder;

            fn append(builder: &mut TextBuilder, value: &Self) -> Result<(), RowError> {
                check_json(value)?;
                builder.push(value)
            }
        }

        impl<'r> Read<'r, As<kind::Json>> for $text {
            #[inline]
            fn read(reader: &'r StringArray, row: usize) -> Result<Self, RowError> {
                Ok(reader.value(row).into())
            }
        }
    )*};
}

texts!(&'r str, String, Cow<'r, str>, Box<str>, Arc<str>);

macro_rules! byte_strings {
    ($marker:ty: $($bytes:ty),*) => {
        $(impl<'r> Value<As<$marker>> for $bytes {
            const TYPE: TypeInfo<'static> = TypeInfo::Simple(SimpleType::String);
            type Reader = BinaryArray;
            type Builder = Bytes;

            #[inline(always)]
            fn append(builder: &mut Bytes, value: &Self) -> Result<(), RowError> {
                builder.push(value)
            }

            #[inline(always)]
            fn buffers(value: &Self, visit: &mut impl FnMut(&[u8])) {
                visit(value);
            }
        }

        impl<'r> Read<'r, As<$marker>> for $bytes {
            const IS_CHEAP: bool = !needs_drop::<Self>();

            #[inline(always)]
            fn read(reader: &'r BinaryArray, row: usize) -> Result<Self, RowError> {
                Ok(reader.value(row).into())
            }
        })*

        impl<const N: usize> Value<As<$marker>> for [u8; N] {
            const TYPE: TypeInfo<'static> = TypeInfo::Simple(SimpleType::String);
            type Reader = BinaryArray;
            type Builder = Bytes;

            #[inline]
            fn append(builder: &mut Bytes, value: &Self) -> Result<(), RowError> {
                builder.push(value)
            }
        }

        impl<const N: usize> Read<'_, As<$marker>> for [u8; N] {
            #[inline]
            fn read(reader: &BinaryArray, row: usize) -> Result<Self, RowError> {
                let bytes = reader.value(row);
                bytes.try_into().map_err(|_| RowError::expected(format_args!("{N} bytes"), bytes.len()))
            }
        }
    };
}

byte_strings!(Natural: &'r [u8], Vec<u8>, Cow<'r, [u8]>, Box<[u8]>, Arc<[u8]>);
byte_strings!(kind::String: &'r [u8], Vec<u8>, Cow<'r, [u8]>, Box<[u8]>, Arc<[u8]>);

list_items!(&str, String, Cow<'_, str>, Box<str>, Arc<str>, &[u8], Cow<'_, [u8]>, Arc<[u8]>);

impl<T, const N: usize> ListItem for [T; N] {}
