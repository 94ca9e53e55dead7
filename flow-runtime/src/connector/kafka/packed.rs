//! Records as checkpoints hold them.
//!
//! A part is its length in four little-endian bytes, and then its bytes; the largest length stands for null. A record
//! is two parts, its key and its value. Before them may stand the next largest length, and two more parts: the
//! timestamp, and the headers. Those are a name and a value for each, as parts too.

use std::iter;

use bytes::Bytes;

use crate::connector::output::Encoded;
use crate::prefetch::hint_ends;

const NULL: u32 = u32::MAX;
const TIMESTAMP_AND_HEADERS: [u8; 4] = (u32::MAX - 1).to_le_bytes();

/// Records go into buffers of this size, which are never copied to grow, and which the allocator can use again.
const BUFFER_BYTES: usize = 128 << 10;
/// The most that lengths and a timestamp add to a record.
const OVERHEAD: usize = 28;

pub(super) type RecordPart<'a> = Option<&'a [u8]>;

/// Each buffer has whole records.
#[derive(Default)]
pub(super) struct PackedRecords(Vec<Vec<u8>>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct PackedRecord<'a> {
    pub key: RecordPart<'a>,
    pub value: RecordPart<'a>,
    /// Without one, the record has the time at which it is sent.
    pub milliseconds: Option<i64>,
    pub headers: PackedHeaders<'a>,
}

/// Yields each name and value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct PackedHeaders<'a>(pub &'a [u8]);

impl PackedRecords {
    pub(super) fn of(encoded: Encoded) -> Self {
        *encoded.downcast().expect("a sink is given what its own encoder made")
    }

    /// Gives `None` unless the bytes are whole records.
    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        while !rest.is_empty() {
            take_record(&mut rest)?;
        }
        Some(Self(vec![bytes.to_vec()]))
    }

    pub(super) fn records(&self) -> impl Iterator<Item = PackedRecord<'_>> {
        self.0.iter().flat_map(|bytes| Unpacked(bytes))
    }

    pub(super) fn into_buffers(self) -> impl Iterator<Item = Bytes> {
        self.0.into_iter().map(|buffer| buffer.into_boxed_slice().into())
    }

    #[inline]
    pub(super) fn push(&mut self, record: PackedRecord<'_>) {
        let most = record.bytes() + OVERHEAD;
        if self.0.last().is_none_or(|last| last.capacity() - last.len() < most) {
            self.0.push(Vec::with_capacity(most.max(BUFFER_BYTES)));
        }
        let out = self.0.last_mut().expect("there is a buffer with room");
        let PackedRecord { key, value, milliseconds, headers } = record;
        if milliseconds.is_some() || !headers.0.is_empty() {
            out.extend(TIMESTAMP_AND_HEADERS);
            let timestamp = milliseconds.map(i64::to_le_bytes);
            push_pair(timestamp.as_ref().map(|bytes| &bytes[..]), Some(headers.0), out);
        }
        push_pair(key, value, out);
    }
}

/// The records of one buffer. The field has those that are left.
pub(super) struct Unpacked<'a>(pub &'a [u8]);

impl<'a> Iterator for Unpacked<'a> {
    type Item = PackedRecord<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        // Each length says where the next one is, so their cache misses would not overlap by themselves.
        hint_ends(self.0.as_ptr().wrapping_add(1 << 10), 128);
        take_record(&mut self.0)
    }
}

impl PackedRecord<'_> {
    pub(super) fn bytes(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.0.len()
    }
}

impl<'a> PackedHeaders<'a> {
    pub(super) fn iter(mut self) -> impl Iterator<Item = (&'a [u8], RecordPart<'a>)> {
        iter::from_fn(move || Some((take_part(&mut self.0)??, take_part(&mut self.0)?)))
    }
}

/// Appends a key and a value, of a record or of a header.
#[inline]
pub(super) fn push_pair(key: RecordPart<'_>, value: RecordPart<'_>, out: &mut Vec<u8>) {
    for part in [key, value] {
        out.extend(part.map_or(NULL, |part| part.len() as u32).to_le_bytes());
        out.extend_from_slice(part.unwrap_or_default());
    }
}

#[inline(always)]
fn take_record<'a>(rest: &mut &'a [u8]) -> Option<PackedRecord<'a>> {
    let mut record = PackedRecord::default();
    if let Some(after) = rest.strip_prefix(&TIMESTAMP_AND_HEADERS) {
        *rest = after;
        record.milliseconds =
            take_part(rest)?.map(TryInto::try_into).transpose().ok()?.map(i64::from_le_bytes);
        record.headers = PackedHeaders(take_part(rest)??);
    }
    Some(PackedRecord { key: take_part(rest)?, value: take_part(rest)?, ..record })
}

fn take_part<'a>(rest: &mut &'a [u8]) -> Option<RecordPart<'a>> {
    match u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) {
        NULL => Some(None),
        length => rest.split_off(..length as usize).map(Some),
    }
}

#[test]
fn a_record_with_no_timestamp_or_header_is_as_format_version_1_stored_it() {
    let released = b"\x01\0\0\0k\x02\0\0\0{}\xff\xff\xff\xff\0\0\0\0";
    let mut packed = PackedRecords::from_bytes(released).unwrap();
    let mut headers = Vec::new();
    push_pair(Some(b"name"), None, &mut headers);
    let plain = PackedRecord { key: Some(b"k"), value: Some(b"{}"), ..PackedRecord::default() };
    let added = [
        PackedRecord { milliseconds: Some(7), ..plain },
        PackedRecord { headers: PackedHeaders(&headers), ..plain },
        plain,
    ];
    added.into_iter().for_each(|record| packed.push(record));
    let bytes = packed.0.concat();
    let again = PackedRecords::from_bytes(&bytes).unwrap();
    let empty = PackedRecord { value: Some(b""), ..PackedRecord::default() };
    assert_eq!(Vec::from_iter(again.records()), [&[plain, empty][..], &added].concat());
    assert!(bytes.ends_with(&released[..11]));
    assert!(PackedRecords::from_bytes(&bytes[..released.len() + 4]).is_none());
}
