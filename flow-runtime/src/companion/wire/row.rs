//! YTsaurus' varint row format: a version, a count, and for each value its column, a type code and its data.

use flow_core::schema::ColumnType;

use super::{Malformed, WireCursor, put_bytes, put_varint};

/// The physical type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::companion) enum TypeCode {
    Null = 0x02,
    Int64 = 0x03,
    Uint64 = 0x04,
    Double = 0x05,
    Boolean = 0x06,
    String = 0x10,
    Any = 0x11,
    Composite = 0x12,
}

impl TypeCode {
    /// The code of a type whose values are the same bits or bytes in a row and in Arrow.
    pub fn direct(ty: &ColumnType) -> Option<Self> {
        Some(match ty.required() {
            ColumnType::Int64 => Self::Int64,
            ColumnType::Uint64 => Self::Uint64,
            ColumnType::Double => Self::Double,
            ColumnType::Bool => Self::Boolean,
            ColumnType::String | ColumnType::Utf8 => Self::String,
            ColumnType::Yson => Self::Any,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::companion) enum WireValue<'a> {
    Null,
    /// A number or a boolean, as its 64 bits.
    Bits(TypeCode, u64),
    /// A string, or one YSON value.
    Bytes(TypeCode, &'a [u8]),
}

/// Reads the values of one row, in order.
pub(in crate::companion) struct WireRowReader<'a> {
    cursor: WireCursor<'a>,
    /// The number of values that the row claims, which may be far more than its bytes can hold.
    pub count: u64,
}

impl<'a> WireRowReader<'a> {
    #[inline(always)]
    pub fn new(row: &'a [u8]) -> Result<Self, Malformed> {
        let mut cursor = WireCursor(row);
        // The worker writes an absent row as zero bytes.
        let count = match row {
            [] => 0,
            _ if cursor.varint()? == 0 => cursor.varint()?,
            _ => return Err(Malformed("a row's version is not 0")),
        };
        Ok(Self { cursor, count })
    }

    #[inline(always)]
    pub fn of_width(row: &'a [u8], width: usize) -> Result<Self, Malformed> {
        const OTHER_WIDTH: Malformed =
            Malformed("a row does not have one value for each column of its schema");
        Some(Self::new(row)?).filter(|reader| reader.count == width as u64).ok_or(OTHER_WIDTH)
    }

    /// The next value, which must be that of column `position`.
    #[inline(always)]
    pub fn value(&mut self, position: usize) -> Result<WireValue<'a>, Malformed> {
        let cursor = &mut self.cursor;
        if cursor.varint()? != position as u64 {
            return Err(Malformed("a row's values are out of order"));
        }
        Ok(match cursor.array()? {
            [0x02] => WireValue::Null,
            [0x03] => cursor.varint().map(|zigzag| {
                WireValue::Bits(TypeCode::Int64, (zigzag >> 1) ^ (zigzag & 1).wrapping_neg())
            })?,
            [0x04] => WireValue::Bits(TypeCode::Uint64, cursor.varint()?),
            [0x05] => WireValue::Bits(TypeCode::Double, u64::from_le_bytes(cursor.array()?)),
            [0x06] => WireValue::Bits(TypeCode::Boolean, u64::from(cursor.array()? == [1])),
            [0x10] => WireValue::Bytes(TypeCode::String, cursor.bytes()?),
            [0x11] => WireValue::Bytes(TypeCode::Any, cursor.bytes()?),
            [0x12] => WireValue::Bytes(TypeCode::Composite, cursor.bytes()?),
            _ => return Err(Malformed("a value has an unknown type code")),
        })
    }

    #[inline(always)]
    pub fn finish(self) -> Result<(), Malformed> {
        if self.cursor.0.is_empty() { Ok(()) } else { Err(Malformed("a row has bytes after its last value")) }
    }
}

/// Whether it is a well-formed row of nothing but nulls, which is how a table says that it has no row.
#[inline]
pub(in crate::companion) fn is_absent(row: &[u8]) -> bool {
    WireRowReader::new(row).is_ok_and(|mut reader| {
        (0..reader.count).all(|position| reader.value(position as usize) == Ok(WireValue::Null))
            && reader.finish().is_ok()
    })
}

#[inline(always)]
pub(in crate::companion) fn write_header(out: &mut Vec<u8>, count: usize) {
    out.push(0);
    put_varint(out, count as u64);
}

#[inline(always)]
pub(in crate::companion) fn write_value(out: &mut Vec<u8>, position: usize, value: WireValue<'_>) {
    put_varint(out, position as u64);
    match value {
        WireValue::Null => out.push(TypeCode::Null as u8),
        WireValue::Bits(code, bits) => {
            out.push(code as u8);
            match code {
                TypeCode::Int64 => put_varint(out, (bits << 1) ^ (bits >> 63).wrapping_neg()),
                TypeCode::Double => out.extend(bits.to_le_bytes()),
                _ => put_varint(out, bits),
            }
        }
        WireValue::Bytes(code, bytes) => {
            out.push(code as u8);
            put_bytes(out, bytes);
        }
    }
}

/// Every value of a row that must have `width` of them.
pub(in crate::companion) fn values(row: &[u8], width: usize) -> Result<Vec<WireValue<'_>>, Malformed> {
    let mut reader = WireRowReader::of_width(row, width)?;
    let values = (0..width).map(|position| reader.value(position)).collect::<Result<_, _>>()?;
    reader.finish().map(|()| values)
}
