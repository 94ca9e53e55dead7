//! The types that have no parameters, and what values they hold.

use super::ColumnType;
use crate::time::{MICROS_PER_SECOND, SECONDS_PER_DAY};

macro_rules! simple_types {
    ($($variant:ident = $name:literal,)*) => {
        /// A YTsaurus type that is fully described by its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum SimpleType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl SimpleType {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The `type_v3` spelling.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl From<SimpleType> for ColumnType {
            fn from(simple: SimpleType) -> Self {
                match simple {
                    $(SimpleType::$variant => Self::$variant,)*
                }
            }
        }

        impl ColumnType {
            /// This type, if it has no parameters.
            pub fn as_simple(&self) -> Option<SimpleType> {
                match self {
                    $(Self::$variant => Some(SimpleType::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

simple_types! {
    Int8 = "int8",
    Int16 = "int16",
    Int32 = "int32",
    Int64 = "int64",
    Uint8 = "uint8",
    Uint16 = "uint16",
    Uint32 = "uint32",
    Uint64 = "uint64",
    Float = "float",
    Double = "double",
    Bool = "bool",
    String = "string",
    Utf8 = "utf8",
    Json = "json",
    Uuid = "uuid",
    Date = "date",
    Datetime = "datetime",
    Timestamp = "timestamp",
    Interval = "interval",
    Date32 = "date32",
    Datetime64 = "datetime64",
    Timestamp64 = "timestamp64",
    Interval64 = "interval64",
    Yson = "yson",
    Null = "null",
    Void = "void",
}

const MICROS_PER_DAY: i64 = SECONDS_PER_DAY * MICROS_PER_SECOND;
/// The narrow time types end with the year 2105.
const NARROW_END: i128 = 49_673 * MICROS_PER_DAY as i128;
/// The wide ones reach some 146,000 years to either side of 1970.
const WIDE_START: i128 = -53_375_809 * MICROS_PER_DAY as i128;
const WIDE_END: i128 = 53_375_808 * MICROS_PER_DAY as i128;

impl SimpleType {
    /// The type with this `type_v3` spelling.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|simple| simple.name() == name)
    }

    /// For a date, time or interval: the microseconds in the unit that YTsaurus counts it in.
    #[inline]
    pub const fn micros_per_unit(self) -> Option<i64> {
        match self {
            Self::Date | Self::Date32 => Some(MICROS_PER_DAY),
            Self::Datetime | Self::Datetime64 => Some(MICROS_PER_SECOND),
            Self::Timestamp | Self::Timestamp64 | Self::Interval | Self::Interval64 => Some(1),
            _ => None,
        }
    }

    /// How many of the Arrow column's units make one of YTsaurus'. Parquet has no timestamps in seconds, so
    /// a `datetime` is held in milliseconds.
    #[inline]
    pub const fn arrow_scale(self) -> i64 {
        if matches!(self, Self::Datetime | Self::Datetime64) { 1000 } else { 1 }
    }

    /// For a type whose values are whole numbers: the least and the greatest, in YTsaurus' unit.
    #[inline]
    pub const fn bounds(self) -> Option<(i128, i128)> {
        let unit = match self.micros_per_unit() {
            Some(micros) => micros as i128,
            None => 1,
        };
        Some(match self {
            Self::Int8 => (i8::MIN as i128, i8::MAX as i128),
            Self::Int16 => (i16::MIN as i128, i16::MAX as i128),
            Self::Int32 => (i32::MIN as i128, i32::MAX as i128),
            Self::Int64 => (i64::MIN as i128, i64::MAX as i128),
            Self::Uint8 => (0, u8::MAX as i128),
            Self::Uint16 => (0, u16::MAX as i128),
            Self::Uint32 => (0, u32::MAX as i128),
            Self::Uint64 => (0, u64::MAX as i128),
            Self::Date | Self::Datetime | Self::Timestamp => (0, NARROW_END / unit - 1),
            Self::Date32 | Self::Datetime64 | Self::Timestamp64 => (WIDE_START / unit, WIDE_END / unit - 1),
            Self::Interval => (1 - NARROW_END, NARROW_END - 1),
            Self::Interval64 => (WIDE_START - WIDE_END, WIDE_END - WIDE_START),
            _ => return None,
        })
    }
}
