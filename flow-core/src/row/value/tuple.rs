//! Tuples.

use arrow::array::{Array, ArrayRef};

use super::kind::Natural;
use super::tracked::{VisitTracked, within};
use super::{ArrayShape, As, Builder, ListItem, Read, Reader, Value};
use crate::row::RowError;
use crate::row::derived::{Assembly, Members};
use crate::schema::TypeInfo;

macro_rules! tuples {
    ($(($($index:tt $T:ident),*))*) => {$(
        impl<$($T: Reader),*> Reader for ($($T,)*) {
            fn new(array: &dyn Array) -> Result<Self, RowError> {
                let members = Members::of(array);
                Ok(($(members.column::<$T>(stringify!($index))?,)*))
            }
        }

        impl<$($T: Builder),*> Builder for ($($T,)*) {
            fn new(rows: usize) -> Self {
                ($($T::new(rows),)*)
            }

            #[inline]
            fn append_blank(&mut self) {
                $(self.$index.append_blank();)*
            }

            #[inline]
            fn bytes(&self) -> usize {
                0 $(+ self.$index.bytes())*
            }

            fn truncate(&mut self, len: usize) {
                $(self.$index.truncate(len);)*
            }

            fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
                Assembly::new(shape)$(.column(&mut self.$index))*.finish()
            }
        }

        impl<$($T),*> ListItem for ($($T,)*) {}

        impl<$($T: Value<As<Natural>>),*> Value<As<Natural>> for ($($T,)*) {
            const TYPE: TypeInfo<'static> = TypeInfo::Tuple(&[$($T::TYPE),*]);
            type Reader = ($($T::Reader,)*);
            type Builder = ($($T::Builder,)*);

            #[inline]
            fn append(builder: &mut Self::Builder, value: &Self) -> Result<(), RowError> {
                $($T::append(&mut builder.$index, &value.$index).map_err(|error| error.in_column(stringify!($index)))?;)*
                Ok(())
            }

            #[inline(always)]
            fn tracked(value: &mut Self, visit: VisitTracked<'_>) {
                $($T::tracked(&mut value.$index, &mut within($index, visit));)*
            }
        }

        impl<'r, $($T: Read<'r, As<Natural>>),*> Read<'r, As<Natural>> for ($($T,)*) {
            #[inline]
            fn read(reader: &'r Self::Reader, row: usize) -> Result<Self, RowError> {
                Ok(($($T::read(&reader.$index, row).map_err(|error| error.in_column(stringify!($index)))?,)*))
            }
        }
    )*};
}

tuples! {
    (0 A)
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H)
}
