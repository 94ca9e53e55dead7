//! A marker for each type that `column_type` can name.

use arrow::datatypes::{self as types, ArrowPrimitiveType};

use crate::schema::SimpleType;

/// What a Rust type is when nothing else is said.
pub enum Natural {}

/// A column type whose values are whole numbers.
pub trait Whole {
    /// Which.
    const TYPE: SimpleType;
    /// The least value and the greatest.
    const BOUNDS: (i128, i128) = Self::TYPE.bounds().expect("whole numbers have bounds");
    /// What holds it.
    type Arrow: ArrowPrimitiveType;

    /// From YTsaurus' unit, and within bounds.
    fn store(value: i128) -> <Self::Arrow as ArrowPrimitiveType>::Native;

    /// To YTsaurus' unit.
    fn load(value: <Self::Arrow as ArrowPrimitiveType>::Native) -> i128;
}

macro_rules! kinds {
    ($($kind:ident $(: $arrow:ident)?,)*) => {$(
        #[doc = concat!("[`SimpleType::", stringify!($kind), "`]")]
        pub enum $kind {}

        $(impl Whole for $kind {
            const TYPE: SimpleType = SimpleType::$kind;
            type Arrow = types::$arrow;

            #[inline]
            fn store(value: i128) -> <Self::Arrow as ArrowPrimitiveType>::Native {
                (value * i128::from(Self::TYPE.arrow_scale())) as _
            }

            #[inline]
            fn load(value: <Self::Arrow as ArrowPrimitiveType>::Native) -> i128 {
                value.div_euclid(Self::TYPE.arrow_scale() as _).into()
            }
        })?
    )*};
}

kinds! {
    Int8: Int8Type,
    Int16: Int16Type,
    Int32: Int32Type,
    Int64: Int64Type,
    Uint8: UInt8Type,
    Uint16: UInt16Type,
    Uint32: UInt32Type,
    Uint64: UInt64Type,
    Date: Date32Type,
    Date32: Date32Type,
    Datetime: TimestampMillisecondType,
    Datetime64: TimestampMillisecondType,
    Timestamp: TimestampMicrosecondType,
    Timestamp64: TimestampMicrosecondType,
    Interval: DurationMicrosecondType,
    Interval64: DurationMicrosecondType,
    Float,
    Double,
    Bool,
    String,
    Utf8,
    Json,
    Uuid,
}
