//! Reads and writes protobuf fields without an allocation for each.

use super::{Malformed, WireCursor, put_bytes, put_varint};

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const BYTES: u64 = 2;
const FIXED32: u64 = 5;

pub(in crate::companion) const MISSING_FIELD: Malformed = Malformed("a required protobuf field is missing");
const WRONG_TYPE: Malformed = Malformed("a protobuf field has the wrong wire type");

/// A field whose value is yet to be read. Exactly one method must be called on it.
pub(super) struct ProtoField<'a, 'cursor> {
    wire_type: u64,
    cursor: &'cursor mut WireCursor<'a>,
}

impl<'a> ProtoField<'a, '_> {
    #[inline(always)]
    pub fn number(self) -> Result<u64, Malformed> {
        if self.wire_type == VARINT { self.cursor.varint() } else { Err(WRONG_TYPE) }
    }

    #[inline(always)]
    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        if self.wire_type == BYTES { self.cursor.bytes() } else { Err(WRONG_TYPE) }
    }

    pub fn text(self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed("a name is not UTF-8"))
    }

    pub fn prost<T: prost::Message + Default>(self) -> Result<T, Malformed> {
        T::decode(self.bytes()?)
            .map_err(|_| Malformed("an id, a job, a stream or a watermark is not protobuf"))
    }

    #[inline(always)]
    pub fn message<T: DecodeInPlace<'a>>(self) -> Result<T, Malformed> {
        T::decode(self.bytes()?)
    }

    #[inline(always)]
    pub fn skip(self) -> Result<(), Malformed> {
        match self.wire_type {
            VARINT => self.cursor.varint().map(drop),
            FIXED64 => self.cursor.array::<8>().map(drop),
            BYTES => self.cursor.bytes().map(drop),
            FIXED32 => self.cursor.array::<4>().map(drop),
            _ => Err(WRONG_TYPE),
        }
    }
}

/// A protobuf message that borrows from its encoding.
pub(in crate::companion) trait DecodeInPlace<'a>: Default {
    fn merge(&mut self, bytes: &'a [u8]) -> Result<(), Malformed>;

    #[inline(always)]
    fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut message = Self::default();
        message.merge(bytes).map(|()| message)
    }
}

/// Gives `read` each field with its number, and then checks that the `required` numbers were among them.
#[inline(always)]
pub(super) fn each_field<'a>(
    bytes: &'a [u8],
    required: &[u64],
    mut read: impl FnMut(u64, ProtoField<'a, '_>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let mut missing = required.iter().fold(0_u64, |missing, number| missing | 1 << number);
    let mut cursor = WireCursor(bytes);
    while !cursor.0.is_empty() {
        let tag = cursor.varint()?;
        missing &= !(1 << (tag >> 3).min(63));
        read(tag >> 3, ProtoField { wire_type: tag & 7, cursor: &mut cursor })?;
    }
    if missing == 0 { Ok(()) } else { Err(MISSING_FIELD) }
}

/// Appends fields, whose numbers are all below 16, to a buffer.
pub(in crate::companion) struct ProtoWriter<'a>(pub &'a mut Vec<u8>);

impl ProtoWriter<'_> {
    #[inline(always)]
    fn tag(&mut self, number: u8, wire_type: u64) {
        self.0.push(number << 3 | wire_type as u8);
    }

    #[inline(always)]
    pub fn number(&mut self, number: u8, value: u64) {
        self.tag(number, VARINT);
        put_varint(self.0, value);
    }

    #[inline(always)]
    pub fn bytes(&mut self, number: u8, bytes: &[u8]) {
        self.tag(number, BYTES);
        put_bytes(self.0, bytes);
    }

    /// Writes a field that holds whatever `write` appends.
    #[inline(always)]
    pub fn nested<T>(&mut self, number: u8, write: impl FnOnce(&mut Self) -> T) -> T {
        self.tag(number, BYTES);
        // Most fields are short enough for a length of one byte. A longer one is moved to make room.
        self.0.push(0);
        let start = self.0.len();
        let result = write(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            _ => self.widen_length(start),
        }
        result
    }

    fn widen_length(&mut self, start: usize) {
        let end = self.0.len();
        put_varint(self.0, (end - start) as u64);
        let width = self.0.len() - end;
        self.0[start..].rotate_right(width);
        self.0.remove(start - 1);
    }
}
