//! YTsaurus' varint row format: a version, a count, and for each value its column, a type code and its data.

use super::{Cursor, Malformed, put_bytes, put_varint};

/// The physical type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::companion) enum Code {
    Null = 0x02,
    Int64 = 0x03,
    Uint64 = 0x04,
    Double = 0x05,
    Boolean = 0x06,
    String = 0x10,
    Any = 0x11,
    Composite = 0x12,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::companion) enum Value<'a> {
    Null,
    /// A number or a boolean, as its 64 bits.
    Bits(Code, u64),
    /// A string, or one YSON value.
    Bytes(Code, &'a [u8]),
}

/// Reads the values of one row, in order.
pub(in crate::companion) struct RowReader<'a> {
    cursor: Cursor<'a>,
    /// As the row claims; it may be far more than its bytes can hold.
    pub count: u64,
}

impl<'a> RowReader<'a> {
    #[inline(always)]
    pub fn new(row: &'a [u8]) -> Result<Self, Malformed> {
        let mut cursor = Cursor(row);
        // No bytes are how the worker writes "no row".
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
    pub fn value(&mut self, position: usize) -> Result<Value<'a>, Malformed> {
        let cursor = &mut self.cursor;
        if cursor.varint()? != position as u64 {
            return Err(Malformed("a row's values are out of order"));
        }
        Ok(match cursor.array()? {
            [0x02] => Value::Null,
            [0x03] => cursor
                .varint()
                .map(|zigzag| Value::Bits(Code::Int64, (zigzag >> 1) ^ (zigzag & 1).wrapping_neg()))?,
            [0x04] => Value::Bits(Code::Uint64, cursor.varint()?),
            [0x05] => Value::Bits(Code::Double, u64::from_le_bytes(cursor.array()?)),
            [0x06] => Value::Bits(Code::Boolean, u64::from(cursor.array()? == [1])),
            [0x10] => Value::Bytes(Code::String, cursor.bytes()?),
            [0x11] => Value::Bytes(Code::Any, cursor.bytes()?),
            [0x12] => Value::Bytes(Code::Composite, cursor.bytes()?),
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
    RowReader::new(row).is_ok_and(|mut reader| {
        (0..reader.count).all(|position| reader.value(position as usize) == Ok(Value::Null))
            && reader.finish().is_ok()
    })
}

#[inline(always)]
pub(in crate::companion) fn write_header(out: &mut Vec<u8>, count: usize) {
    out.push(0);
    put_varint(out, count as u64);
}

#[inline(always)]
pub(in crate::companion) fn write_value(out: &mut Vec<u8>, position: usize, value: Value<'_>) {
    put_varint(out, position as u64);
    match value {
        Value::Null => out.push(Code::Null as u8),
        Value::Bits(code, bits) => {
            out.push(code as u8);
            match code {
                Code::Int64 => put_varint(out, (bits << 1) ^ (bits >> 63).wrapping_neg()),
                Code::Double => out.extend(bits.to_le_bytes()),
                _ => put_varint(out, bits),
            }
        }
        Value::Bytes(code, bytes) => {
            out.push(code as u8);
            put_bytes(out, bytes);
        }
    }
}

/// Every value of a row that must have `width` of them.
pub(in crate::companion) fn values(row: &[u8], width: usize) -> Result<Vec<Value<'_>>, Malformed> {
    let mut reader = RowReader::of_width(row, width)?;
    let values = (0..width).map(|position| reader.value(position)).collect::<Result<_, _>>()?;
    reader.finish().map(|()| values)
}
