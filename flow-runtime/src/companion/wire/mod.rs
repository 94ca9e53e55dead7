//! The bytes between a worker and its companion, as `proto/companion.proto` describes them.
//!
//! `prost` handles the messages in [`messages`]. What a `ProcessBatch` has for each row is read in place by [`batch`]
//! and written by [`protobuf`], which is faster; `docs/architecture.md` has the measurement.

pub(super) mod batch;
pub(super) mod messages;
pub(super) mod protobuf;
pub(super) mod row;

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

const CUT_SHORT: Malformed = Malformed("a value is cut short");

/// The bytes that are left to read. Every length is checked against them, and nothing is allocated by a length.
struct WireCursor<'a>(&'a [u8]);

impl<'a> WireCursor<'a> {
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

    /// Reads a length, and then that many bytes.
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
