//! Keys that are read and given by position: a scalar, or a tuple of scalars.

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;

use super::derived::{RowBuilder, arrow_forms, read_row, row_reader};
use super::value::kind::Natural;
use super::value::{As, Read, Value};
use super::{Payload, RowError};
use crate::batch::batch_of;
use crate::schema::{ColumnInfo, FieldInfo, RowInfo, Schema};
use crate::time::{Timestamp, UnixTime};

/// The value of one column of a key.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a part of a key",
    note = "use an integer, `bool`, `&str`, `String`, bytes, `UnixTime`, `Timestamp`, or an enum or newtype that derives \
            `FlowRow`; a struct that derives `FlowRow` can read any key by name"
)]
pub trait KeyPart: Value<As<Natural>> {
    /// This type, borrowing for `'a`.
    type Of<'a>: KeyPart + Read<'a, As<Natural>, Reader = Self::Reader, Builder = Self::Builder>;
}

impl<T: KeyPart> KeyPart for Option<T> {
    type Of<'a> = Option<T::Of<'a>>;
}

const fn positional<'a>(fields: &'a [FieldInfo<'a>]) -> RowInfo<'a> {
    RowInfo { positional: true, ..RowInfo::new("the key", "", fields) }
}

macro_rules! tuples {
    ($(($($index:tt $T:ident),*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($T: KeyPart),*> Payload for ($($T,)*) {
            type Of<'a> = ($($T::Of<'a>,)*);
            type Reader = ($($T::Reader,)*);
            type Builder = RowBuilder<($($T::Builder,)*)>;
            const INFO: Option<&'static RowInfo<'static>> =
                Some(&positional(&[$(FieldInfo::Column(ColumnInfo::new(stringify!($index), $T::TYPE))),*]));

            fn reader(batch: &RecordBatch) -> Result<Self::Reader, RowError> {
                row_reader(batch, const { Self::INFO.unwrap() })
            }

            #[inline(always)]
            fn read(reader: &Self::Reader, row: usize) -> Result<Self::Of<'_>, RowError> {
                read_row(reader, row)
            }

            fn builder(_: &Schema) -> Self::Builder {
                RowBuilder::new(0)
            }

            fn append(builder: &mut Self::Builder, row: &Self::Of<'_>) -> Result<(), RowError> {
                builder.append(row)
            }

            fn append_self(builder: &mut Self::Builder, row: &Self) -> Result<(), RowError> {
                builder.append(row)
            }

            fn finish(builder: &mut Self::Builder) -> Result<RecordBatch, RowError> {
                Ok(builder.finish(arrow_forms(const { Self::INFO.unwrap() }).stored, false))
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

/// `()` reads nothing of a key, and is the value of the key `()`.
#[diagnostic::do_not_recommend]
impl Payload for () {
    type Of<'a> = ();
    type Reader = ();
    /// The number of rows.
    type Builder = usize;
    const INFO: Option<&'static RowInfo<'static>> = Some(&positional(&[]));

    fn reader(_: &RecordBatch) -> Result<(), RowError> {
        Ok(())
    }

    fn read((): &(), _: usize) -> Result<(), RowError> {
        Ok(())
    }

    fn builder(_: &Schema) -> usize {
        0
    }

    fn append(rows: &mut usize, (): &()) -> Result<(), RowError> {
        Self::append_self(rows, &())
    }

    fn append_self(rows: &mut usize, (): &()) -> Result<(), RowError> {
        *rows += 1;
        Ok(())
    }

    fn finish(rows: &mut usize) -> Result<RecordBatch, RowError> {
        batch_of(Fields::empty(), Vec::new(), std::mem::take(rows)).map_err(RowError::new)
    }
}

/// Appends a scalar to the builder of the tuple that has only that scalar.
pub fn append_scalar<T: Value<As<Natural>>>(
    builder: &mut RowBuilder<(T::Builder,)>,
    value: &T,
) -> Result<(), RowError> {
    builder.append_with(|(column,)| T::append(column, value))
}

/// Lets a scalar stand for a key of one column. The type after `=>` borrows for the lifetime before it.
#[doc(hidden)]
#[macro_export]
macro_rules! scalar_key {
    ($ty:ty) => {
        $crate::scalar_key!(@part $ty, 'r => $ty);
        $crate::scalar_key!(@payload [] $ty);
    };
    (@part $ty:ty, $lifetime:lifetime => $borrowed:ty) => {
        impl $crate::row::derived::KeyPart for $ty {
            type Of<$lifetime> = $borrowed;
        }
    };
    (@payload $(#[$attribute:meta])* [$($generics:tt)*] $ty:ty) => {
        const _: () = {
            use $crate::row::derived as __flow;

            $(#[$attribute])*
            impl<$($generics)*> __flow::Payload for $ty {
                type Of<'r> = <Self as __flow::KeyPart>::Of<'r>;
                type Reader = <(Self,) as __flow::Payload>::Reader;
                type Builder = <(Self,) as __flow::Payload>::Builder;
                const INFO: ::core::option::Option<&'static __flow::RowInfo<'static>> = <(Self,) as __flow::Payload>::INFO;

                fn reader(batch: &__flow::RecordBatch) -> __flow::Result<<Self as __flow::Payload>::Reader> {
                    <(Self,) as __flow::Payload>::reader(batch)
                }

                #[inline(always)]
                fn read(reader: &<Self as __flow::Payload>::Reader, row: __flow::usize) -> __flow::Result<<Self as __flow::Payload>::Of<'_>> {
                    <(Self,) as __flow::Payload>::read(reader, row).map(|(value,)| value)
                }

                fn builder(schema: &$crate::schema::Schema) -> <Self as __flow::Payload>::Builder {
                    <(Self,) as __flow::Payload>::builder(schema)
                }

                fn append(builder: &mut <Self as __flow::Payload>::Builder, row: &<Self as __flow::Payload>::Of<'_>) -> __flow::Result<()> {
                    __flow::append_scalar(builder, row)
                }

                fn append_self(builder: &mut <Self as __flow::Payload>::Builder, row: &Self) -> __flow::Result<()> {
                    __flow::append_scalar(builder, row)
                }

                fn finish(builder: &mut <Self as __flow::Payload>::Builder) -> __flow::Result<__flow::RecordBatch> {
                    <(Self,) as __flow::Payload>::finish(builder)
                }
            }
        };
    };
}

/// The attribute keeps these out of the compiler's list of row types. A user's crate may not be able to name it.
macro_rules! owned_scalars {
    ($($ty:ty),*) => {$(
        scalar_key!(@part $ty, 'r => $ty);
        scalar_key!(@payload #[diagnostic::do_not_recommend] [] $ty);
    )*};
}

owned_scalars!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
owned_scalars!(bool, String, Vec<u8>, UnixTime, Timestamp);
#[cfg(feature = "uuid")]
owned_scalars!(uuid::Uuid);
scalar_key!(@part &str, 'r => &'r str);
scalar_key!(@payload #[diagnostic::do_not_recommend] [] &str);
scalar_key!(@part &[u8], 'r => &'r [u8]);
scalar_key!(@payload #[diagnostic::do_not_recommend] [] &[u8]);
scalar_key!(@payload #[diagnostic::do_not_recommend] [T: self::KeyPart] Option<T>);
