//! Integers, floats, decimals and booleans.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowPrimitiveType, Decimal128Type, Float32Type, Float64Type};

use super::kind::{self, Natural, Whole};
use super::{ArrayShape, As, Builder, ListItem, Read, Reader, Value, list_items};
use crate::row::{Decimal, RowError, arrays};
use crate::schema::{SimpleType, TypeInfo};

impl<A: ArrowPrimitiveType> Reader for PrimitiveArray<A> {
    fn new(array: &dyn Array) -> Result<Self, RowError> {
        Ok(array.as_primitive().clone())
    }
}

pub struct Numbers<A: ArrowPrimitiveType>(pub(super) Vec<A::Native>);

impl<A: ArrowPrimitiveType> Builder for Numbers<A> {
    fn new(rows: usize) -> Self {
        Self(Vec::with_capacity(rows))
    }

    #[inline]
    fn append_blank(&mut self) {
        self.0.push(A::Native::default());
    }

    #[inline]
    fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
        arrays::primitive::<A>(shape.data_type, shape.take(&mut self.0), shape.nulls)
    }
}

/// The check costs nothing where the value's own type already keeps it within bounds.
#[inline(always)]
pub(super) fn append_whole<K: Whole>(builder: &mut Numbers<K::Arrow>, value: i128) -> Result<(), RowError> {
    if value < K::BOUNDS.0 || value > K::BOUNDS.1 {
        return Err(RowError::out_of_range(K::TYPE, value));
    }
    builder.0.push(K::store(value));
    Ok(())
}

#[inline(always)]
pub(super) fn read_whole<K: Whole>(reader: &PrimitiveArray<K::Arrow>, row: usize) -> i128 {
    K::load(reader.values()[row])
}

/// Goes on after an error, so that it compiles to a plain copy where `load` cannot fail.
#[inline(always)]
fn load_all<N: Copy, T: Default>(
    stored: &[N],
    load: impl Fn(N) -> Result<T, RowError>,
) -> Result<Vec<T>, RowError> {
    let mut first_error = None;
    let mut or_default = |error| {
        first_error.get_or_insert(error);
        T::default()
    };
    let items = stored.iter().map(|&number| load(number).unwrap_or_else(&mut or_default)).collect();
    first_error.map_or(Ok(items), Err)
}

macro_rules! read_numbers {
    ($number:ty, $marker:ty, $load:expr) => {
        impl Read<'_, As<$marker>> for $number {
            const IS_CHEAP: bool = true;

            #[inline(always)]
            fn read(reader: &Self::Reader, row: usize) -> Result<Self, RowError> {
                $load(reader.values()[row])
            }

            #[inline(always)]
            fn read_range(reader: &Self::Reader, rows: Range<usize>) -> Result<Vec<Self>, RowError> {
                load_all(&reader.values()[rows], $load)
            }
        }
    };
}

macro_rules! integers {
    ($($int:ty => $natural:ident $(, $other:ident)*;)*) => {$(
        integers!($int, Natural, kind::$natural);
        integers!($int, kind::$natural, kind::$natural);
        $(integers!($int, kind::$other, kind::$other);)*
    )*};
    ($int:ty, $marker:ty, $kind:ty) => {
        impl Value<As<$marker>> for $int {
            const TYPE: TypeInfo<'static> = TypeInfo::Simple(<$kind as Whole>::TYPE);
            type Reader = PrimitiveArray<<$kind as Whole>::Arrow>;
            type Builder = Numbers<<$kind as Whole>::Arrow>;

            #[inline(always)]
            fn append(builder: &mut Self::Builder, value: &Self) -> Result<(), RowError> {
                append_whole::<$kind>(builder, *value as i128)
            }
        }

        read_numbers!($int, $marker, |stored| {
            let value = <$kind as Whole>::load(stored);
            let too_wide = |_| RowError::expected(concat!("what fits `", stringify!($int), "`"), value);
            value.try_into().map_err(too_wide)
        });
    };
}

// A column may be wider than its field. The 64-bit types may also change sign, as times and ids often must.
integers! {
    i8 => Int8, Int16, Int32, Int64;
    i16 => Int16, Int32, Int64;
    i32 => Int32, Int64, Date, Date32;
    i64 => Int64, Uint64, Date, Date32, Datetime, Datetime64, Timestamp, Timestamp64, Interval, Interval64;
    isize => Int64;
    u8 => Uint8, Uint16, Uint32, Uint64, Int16, Int32, Int64;
    u16 => Uint16, Uint32, Uint64, Int32, Int64, Date;
    u32 => Uint32, Uint64, Int64, Date, Datetime;
    u64 => Uint64, Int64, Date, Datetime, Timestamp;
    usize => Uint64, Int64;
}

macro_rules! floats {
    ($($float:ty, $marker:ty => $simple:ident, $arrow:ty, $load:expr;)*) => {$(
        impl Value<As<$marker>> for $float {
            const TYPE: TypeInfo<'static> = TypeInfo::Simple(SimpleType::$simple);
            type Reader = PrimitiveArray<$arrow>;
            type Builder = Numbers<$arrow>;

            #[inline(always)]
            fn append(builder: &mut Self::Builder, value: &Self) -> Result<(), RowError> {
                builder.0.push((*value).into());
                Ok(())
            }
        }

        read_numbers!($float, $marker, $load);
    )*};
}

floats! {
    f32, Natural => Float, Float32Type, Ok;
    f32, kind::Float => Float, Float32Type, Ok;
    f32, kind::Double => Double, Float64Type, arrays::narrow_float;
    f64, Natural => Double, Float64Type, Ok;
    f64, kind::Double => Double, Float64Type, Ok;
}

list_items!(i8, i16, i32, i64, isize, u16, u32, u64, usize, f32, f64, bool);

impl<const PRECISION: u8, const SCALE: u8> ListItem for Decimal<PRECISION, SCALE> {}

impl<const PRECISION: u8, const SCALE: u8> Value<As<Natural>> for Decimal<PRECISION, SCALE> {
    const TYPE: TypeInfo<'static> = TypeInfo::Decimal { precision: Self::LIMIT.ilog10() as u8, scale: SCALE };
    type Reader = PrimitiveArray<Decimal128Type>;
    type Builder = Numbers<Decimal128Type>;

    #[inline]
    fn append(builder: &mut Self::Builder, value: &Self) -> Result<(), RowError> {
        builder.0.push(value.units());
        Ok(())
    }
}

impl<const PRECISION: u8, const SCALE: u8> Read<'_, As<Natural>> for Decimal<PRECISION, SCALE> {
    #[inline]
    fn read(reader: &Self::Reader, row: usize) -> Result<Self, RowError> {
        Self::from_units(reader.value(row)).ok_or_else(|| {
            RowError::expected(format_args!("decimal({PRECISION}, {SCALE})"), "a number with more digits")
        })
    }
}

impl Reader for BooleanArray {
    fn new(array: &dyn Array) -> Result<Self, RowError> {
        Ok(array.as_boolean().clone())
    }
}

/// A byte for each flag: pushing those and packing them once is quicker than setting bits.
pub struct Flags(Vec<u8>);

impl Flags {
    #[inline(always)]
    pub(super) fn push(&mut self, flag: bool) {
        self.0.push(flag.into());
    }

    pub(super) fn take_bits(&mut self) -> BooleanBuffer {
        /// Multiplying by this gathers the lowest bit of each byte in the top byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let len = self.0.len();
        self.0.resize(len.next_multiple_of(8), 0);
        let pack = |flags: &[u8; 8]| (u64::from_le_bytes(*flags).wrapping_mul(GATHER) >> 56) as u8;
        let packed: Vec<u8> = self.0.as_chunks().0.iter().map(pack).collect();
        self.0.clear();
        BooleanBuffer::new(packed.into(), 0, len)
    }
}

impl Builder for Flags {
    fn new(rows: usize) -> Self {
        Self(Vec::with_capacity(rows.next_multiple_of(8)))
    }

    #[inline]
    fn append_blank(&mut self) {
        self.push(false);
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.0.len()
    }

    fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    fn finish(&mut self, shape: ArrayShape<'_>) -> ArrayRef {
        Arc::new(BooleanArray::new(self.take_bits(), shape.nulls))
    }
}

macro_rules! booleans {
    ($($marker:ty),*) => {$(
        impl Value<As<$marker>> for bool {
            const TYPE: TypeInfo<'static> = TypeInfo::Simple(SimpleType::Bool);
            type Reader = BooleanArray;
            type Builder = Flags;

            #[inline(always)]
            fn append(builder: &mut Flags, value: &Self) -> Result<(), RowError> {
                builder.push(*value);
                Ok(())
            }
        }

        impl Read<'_, As<$marker>> for bool {
            const IS_CHEAP: bool = true;

            #[inline(always)]
            fn read(reader: &BooleanArray, row: usize) -> Result<Self, RowError> {
                // `BooleanArray::value` is not inlined across crates.
                Ok(reader.values().value(row))
            }
        }
    )*};
}

booleans!(Natural, kind::Bool);
