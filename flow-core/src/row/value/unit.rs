//! `()`, which is a `void` column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, NullArray};

use super::kind::Natural;
use super::{ArrayShape, As, Builder, ListItem, Read, Reader, Value};
use crate::row::RowError;
use crate::schema::{SimpleType, TypeInfo};

impl Reader for () {
    const NULLABLE: bool = true;

    fn new(_: &dyn Array) -> Result<Self, RowError> {
        Ok(())
    }
}

impl Builder for () {
    const NULLABLE: bool = true;

    fn new(_: usize) {}

    fn append_blank(&mut self) {}

    fn bytes(&self) -> usize {
        0
    }

    fn truncate(&mut self, _: usize) {}

    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
        Arc::new(NullArray::new(shape.len))
    }
}

impl ListItem for () {}

impl Value<As<Natural>> for () {
    const TYPE: TypeInfo<'static> = TypeInfo::Simple(SimpleType::Void);
    type Reader = ();
    type Builder = ();

    fn append((): &mut (), (): &()) -> Result<(), RowError> {
        Ok(())
    }

    fn is_null((): &()) -> bool {
        true
    }
}

impl Read<'_, As<Natural>> for () {
    fn read((): &(), _: usize) -> Result<(), RowError> {
        Ok(())
    }
}
