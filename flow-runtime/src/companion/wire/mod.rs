//! The bytes between a worker and its companion, as `proto/companion.proto` describes them.
//!
//! A request is read in place: its ids, keys and rows stay slices of the buffer that it came in. Every length
//! is checked against that buffer, and nothing is allocated by one.

pub(super) mod protobuf;
pub(super) mod request;
pub(super) mod row;

use std::fmt;

/// Bytes that are not what the protocol says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed request: {0}")]
pub(super) struct Malformed(pub &'static str);

impl From<Malformed> for String {
    #[cold]
    fn from(malformed: Malformed) -> Self {
        malformed.to_string()
    }
}

/// The id of a request, a job or one life of a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Guid {
    pub first: u64,
    pub second: u64,
}

impl Guid {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let parts = text.split('-').map(|part| u32::from_str_radix(part, 16).ok().map(u64::from));
        let [a, b, c, d] = parts.collect::<Option<Vec<_>>>()?[..] else { return None };
        Some(Self { first: c << 32 | d, second: a << 32 | b })
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, second } = *self;
        write!(f, "{:x}-{:x}-{:x}-{:x}", second >> 32, second as u32, first >> 32, first as u32)
    }
}

const CUT_SHORT: Malformed = Malformed("a value is cut short");

/// What is left to read.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn varint(&mut self) -> Result<u64, Malformed> {
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(u64::from(*byte));
        }
        let mut value = 0;
        for index in 0..10 {
            let byte = *self.0.get(index).ok_or(CUT_SHORT)?;
            value |= u64::from(byte & 0x7F) << (7 * index);
            if byte < if index == 9 { 2 } else { 0x80 } {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(Malformed("a varint does not fit 64 bits"))
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*array)
    }

    /// A length and that many bytes.
    #[inline(always)]
    fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(self.varint()?).map_err(|_| CUT_SHORT)?;
        self.0.split_off(..length).ok_or(CUT_SHORT)
    }
}

#[inline(always)]
fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}
