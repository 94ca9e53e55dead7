//! Times and durations. What is finer than a column's unit is dropped, toward the past.

use std::time::{Duration, SystemTime};

use arrow::array::PrimitiveArray;

use super::kind::{self, Natural, Whole};
use super::number::{Numbers, append_whole, read_whole};
use super::{As, Read, Value, list_items};
use crate::row::RowError;
use crate::schema::TypeInfo;
use crate::time::{MICROS_PER_SECOND, Timestamp, UnixTime};

/// A time, counted from 1970, or a length of time.
pub(super) trait Micros: Sized {
    /// Saturates, which puts the value outside every column's bounds.
    fn to_micros(&self) -> i64;

    fn from_micros(micros: i64) -> Option<Self>;
}

#[inline]
pub(super) fn append_micros<K: Whole>(
    builder: &mut Numbers<K::Arrow>,
    value: &impl Micros,
) -> Result<(), RowError> {
    append_whole::<K>(builder, value.to_micros().div_euclid(unit::<K>()).into())
}

#[inline]
pub(super) fn read_micros<K: Whole, T: Micros>(
    reader: &PrimitiveArray<K::Arrow>,
    row: usize,
) -> Result<T, RowError> {
    let count = read_whole::<K>(reader, row);
    (count as i64).checked_mul(unit::<K>()).and_then(T::from_micros).ok_or_else(|| {
        let wanted = format_args!("what fits `{}`", std::any::type_name::<T>());
        RowError::expected(wanted, format_args!("the {} {count}", K::TYPE.name()))
    })
}

const fn unit<K: Whole>() -> i64 {
    const { K::TYPE.micros_per_unit().expect("a time has a unit") }
}

/// Makes a [`Micros`] type a value of these column types, of which the first is its natural one.
macro_rules! times {
    ($($time:ty => $natural:ident $(, $other:ident)*;)*) => {$(
        $crate::row::value::list_items!($time);
        times!(@as $time, Natural, $natural);
        times!(@as $time, $natural, $natural);
        $(times!(@as $time, $other, $other);)*
    )*};
    (@as $time:ty, $marker:ident, $kind:ident) => {
        const _: () = {
            use $crate::row::value::kind::{self, Whole};
            use $crate::row::value::{As, Read, Value, number, time};
            use $crate::{row::RowError, schema::TypeInfo};

            impl Value<As<kind::$marker>> for $time {
                const TYPE: TypeInfo<'static> = TypeInfo::Simple(<kind::$kind as Whole>::TYPE);
                type Reader = arrow::array::PrimitiveArray<<kind::$kind as Whole>::Arrow>;
                type Builder = number::Numbers<<kind::$kind as Whole>::Arrow>;

                #[inline]
                fn append(builder: &mut Self::Builder, value: &Self) -> Result<(), RowError> {
                    time::append_micros::<kind::$kind>(builder, value)
                }
            }

            impl Read<'_, As<kind::$marker>> for $time {
                #[inline]
                fn read(reader: &Self::Reader, row: usize) -> Result<Self, RowError> {
                    time::read_micros::<kind::$kind, _>(reader, row)
                }
            }
        };
    };
}
#[cfg(any(feature = "chrono", feature = "jiff"))]
pub(super) use times;

times! {
    SystemTime => Timestamp, Timestamp64, Datetime, Datetime64, Date, Date32;
    Timestamp => Timestamp, Timestamp64;
    Duration => Interval, Interval64;
}

impl Micros for Timestamp {
    #[inline]
    fn to_micros(&self) -> i64 {
        self.as_micros().try_into().unwrap_or(i64::MAX)
    }

    #[inline]
    fn from_micros(micros: i64) -> Option<Self> {
        micros.try_into().ok().map(Self::from_micros)
    }
}

impl Micros for Duration {
    #[inline]
    fn to_micros(&self) -> i64 {
        self.as_micros().try_into().unwrap_or(i64::MAX)
    }

    #[inline]
    fn from_micros(micros: i64) -> Option<Self> {
        micros.try_into().ok().map(Self::from_micros)
    }
}

impl Micros for SystemTime {
    #[inline]
    fn to_micros(&self) -> i64 {
        match self.duration_since(Self::UNIX_EPOCH) {
            Ok(after) => after.to_micros(),
            Err(before) => -before.duration().saturating_add(Duration::from_nanos(999)).to_micros(),
        }
    }

    #[inline]
    fn from_micros(micros: i64) -> Option<Self> {
        let distance = Duration::from_micros(micros.unsigned_abs());
        if micros < 0 {
            Self::UNIX_EPOCH.checked_sub(distance)
        } else {
            Self::UNIX_EPOCH.checked_add(distance)
        }
    }
}

impl Micros for UnixTime {
    #[inline]
    fn to_micros(&self) -> i64 {
        Duration::from_secs(self.as_secs()).to_micros()
    }

    #[inline]
    fn from_micros(micros: i64) -> Option<Self> {
        micros.div_euclid(MICROS_PER_SECOND).try_into().ok().map(Self::from_secs)
    }
}

times!(@as UnixTime, Datetime, Datetime);
times!(@as UnixTime, Datetime64, Datetime64);
times!(@as UnixTime, Timestamp, Timestamp);
times!(@as UnixTime, Timestamp64, Timestamp64);

macro_rules! seconds {
    ($($marker:ty => $kind:ty, $info:expr;)*) => {$(
        impl Value<As<$marker>> for UnixTime {
            const TYPE: TypeInfo<'static> = $info;
            type Reader = PrimitiveArray<<$kind as Whole>::Arrow>;
            type Builder = Numbers<<$kind as Whole>::Arrow>;

            #[inline(always)]
            fn append(builder: &mut Self::Builder, value: &Self) -> Result<(), RowError> {
                append_whole::<$kind>(builder, value.as_secs().into())
            }
        }

        impl Read<'_, As<$marker>> for UnixTime {
            #[inline(always)]
            fn read(reader: &Self::Reader, row: usize) -> Result<Self, RowError> {
                let seconds = read_whole::<$kind>(reader, row);
                seconds.try_into().map(Self::from_secs).map_err(|_| RowError::expected("seconds since 1970", seconds))
            }
        }
    )*};
}

seconds! {
    Natural => kind::Uint64, TypeInfo::UnixTime;
    kind::Uint64 => kind::Uint64, TypeInfo::UnixTime;
    kind::Uint32 => kind::Uint32, TypeInfo::Simple(<kind::Uint32 as Whole>::TYPE);
    kind::Int64 => kind::Int64, TypeInfo::Simple(<kind::Int64 as Whole>::TYPE);
}

list_items!(UnixTime);
