//! `uuid` columns: 16 bytes, in the order in which they are spelled.

use std::convert::identity;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};

use super::{ArrayShape, As, Builder, Read, Reader, Value, kind, list_items};
use crate::row::{RowError, arrays};
use crate::schema::{SimpleType, TypeInfo};

impl Reader for FixedSizeBinaryArray {
    fn new(array: &dyn Array) -> Result<Self, RowError> {
        Ok(array.as_fixed_size_binary().clone())
    }
}

pub struct Uuids(Vec<[u8; 16]>);

impl Builder for Uuids {
    fn new(rows: usize) -> Self {
        Self(Vec::with_capacity(rows))
    }

    #[inline]
    fn append_blank(&mut self) {
        self.0.push([0; 16]);
    }

    #[inline]
    fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
        Arc::new(FixedSizeBinaryArray::new(16, shape.take(&mut self.0).into_flattened().into(), shape.nulls))
    }
}

macro_rules! uuids {
    ($($uuid:ty, $marker:ty, $to_bytes:expr, $from_bytes:expr;)*) => {$(
        impl Value<As<$marker>> for $uuid {
            const TYPE: TypeInfo<'static> = TypeInfo::Simple(SimpleType::Uuid);
            type Reader = FixedSizeBinaryArray;
            type Builder = Uuids;

            #[inline]
            fn append(builder: &mut Uuids, value: &Self) -> Result<(), RowError> {
                // Arrow finds a value of this array by a 32-bit offset.
                if builder.0.len() >= i32::MAX as usize / 16 {
                    return Err(RowError::too_large());
                }
                builder.0.push($to_bytes(*value));
                Ok(())
            }
        }

        impl Read<'_, As<$marker>> for $uuid {
            #[inline]
            fn read(reader: &FixedSizeBinaryArray, row: usize) -> Result<Self, RowError> {
                arrays::uuid(reader.value(row)).map($from_bytes)
            }
        }
    )*};
}

uuids! {
    [u8; 16], kind::Uuid, identity, identity;
    u128, kind::Uuid, u128::to_be_bytes, u128::from_be_bytes;
}

list_items!(u128);

#[cfg(feature = "uuid")]
uuids! {
    uuid::Uuid, kind::Natural, uuid::Uuid::into_bytes, uuid::Uuid::from_bytes;
    uuid::Uuid, kind::Uuid, uuid::Uuid::into_bytes, uuid::Uuid::from_bytes;
}

#[cfg(feature = "uuid")]
list_items!(uuid::Uuid);
