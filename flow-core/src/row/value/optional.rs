//! `Option`.

use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use super::number::Flags;
use super::tracked::VisitTracked;
use super::{ArrayShape, As, Builder, ListItem, Read, Reader, Value};
use crate::row::RowError;
use crate::schema::TypeInfo;

pub struct OptionReader<R> {
    nulls: Option<NullBuffer>,
    values: R,
}

impl<R> OptionReader<R> {
    /// The values, if this row has one.
    #[inline(always)]
    pub(super) fn at(&self, row: usize) -> Option<&R> {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(&self.values)
    }
}

impl<R: Reader> Reader for OptionReader<R> {
    const NULLABLE: bool = true;

    fn new(array: &dyn Array) -> Result<Self, RowError> {
        Ok(Self {
            nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(),
            values: unboxed(array)?,
        })
    }
}

pub struct OptionBuilder<B> {
    valid: Flags,
    values: B,
}

impl<B> OptionBuilder<B> {
    /// Where the value of a new row goes.
    #[inline(always)]
    pub(super) fn some(&mut self) -> &mut B {
        self.valid.push(true);
        &mut self.values
    }
}

impl<B: Builder> Builder for OptionBuilder<B> {
    const NULLABLE: bool = true;

    fn new(rows: usize) -> Self {
        Self { valid: Flags::new(rows), values: B::new(rows) }
    }

    #[inline(always)]
    fn append_blank(&mut self) {
        self.valid.push(false);
        self.values.append_blank();
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.valid.bytes() + self.values.bytes()
    }

    fn truncate(&mut self, len: usize) {
        self.valid.truncate(len);
        self.values.truncate(len);
    }

    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
        let nulls = Some(NullBuffer::new(self.valid.take_bits())).filter(|nulls| nulls.null_count() > 0);
        finish_boxed(&mut self.values, ArrayShape { nulls, ..shape })
    }
}

/// Reads values from a place whose nulls are not theirs. If they have nulls too, they lie in a struct of one.
pub(super) fn unboxed<R: Reader>(array: &dyn Array) -> Result<R, RowError> {
    R::new(if R::NULLABLE { array.as_struct().column(0) } else { array })
}

/// Makes what [`unboxed`] reads.
pub(super) fn finish_boxed<B: Builder>(builder: &mut B, shape: ArrayShape<'_>) -> ArrayRef {
    match shape.data_type {
        DataType::Struct(item) if B::NULLABLE => {
            let values = builder.finish(shape.child(item[0].data_type(), shape.len));
            Arc::new(StructArray::new(item.clone(), vec![values], shape.nulls))
        }
        _ => builder.finish(shape),
    }
}

impl<T> ListItem for Option<T> {}

impl<T: Value<As<K>>, K> Value<As<K>> for Option<T> {
    const TYPE: TypeInfo<'static> = TypeInfo::Optional(&T::TYPE);
    type Reader = OptionReader<T::Reader>;
    type Builder = OptionBuilder<T::Builder>;

    #[inline(always)]
    fn append(builder: &mut Self::Builder, value: &Self) -> Result<(), RowError> {
        match value {
            Some(value) => T::append(builder.some(), value),
            None => {
                builder.append_blank();
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn buffers(value: &Self, visit: &mut impl FnMut(&[u8])) {
        value.iter().for_each(|value| T::buffers(value, visit));
    }

    /// A path has no step for the struct that an `Option` of an `Option` is kept in.
    #[inline(always)]
    fn tracked(value: &mut Self, visit: VisitTracked<'_>) {
        value.iter_mut().filter(|_| !T::Builder::NULLABLE).for_each(|value| T::tracked(value, visit));
    }

    #[inline]
    fn is_null(value: &Self) -> bool {
        value.is_none()
    }
}

impl<'r, T: Read<'r, As<K>>, K> Read<'r, As<K>> for Option<T> {
    #[inline(always)]
    fn read(reader: &'r Self::Reader, row: usize) -> Result<Self, RowError> {
        if T::IS_CHEAP
            && let Ok(value) = T::read(&reader.values, row)
        {
            return Ok(select_unpredictable(reader.at(row).is_some(), Some(value), None));
        }
        match reader.at(row) {
            Some(values) => T::read(values, row).map(Some),
            None => Ok(None),
        }
    }
}
