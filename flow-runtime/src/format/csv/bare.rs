//! Splits CSV whose records have no quotes, the header's number of fields, and one kind of line break.
//!
//! The places of the separators then form a table, from which each column is read directly. No token is stored, and a
//! field that is not wanted costs next to nothing.

use std::mem;
use std::ops::Range;

use super::split::Dialect;
use crate::format::marks::Marks;
use crate::format::records::{BATCH_ROWS, BATCH_TOKENS};
use crate::format::token::{Form, Token, TokenColumn};

/// The text of a batch is read once for each column, and so should stay in a core's cache.
const BATCH_BYTES: usize = 512 << 10;

pub(super) struct BareSplitter<'a> {
    text: &'a [u8],
    marks: Marks<'a, 4>,
    delimiter: u8,
    width: usize,
    /// Where the next record starts, and how many marks the last batch has left to pass.
    at: usize,
    used: usize,
}

/// At least one record.
#[derive(Clone, Copy)]
pub(super) struct BareRecords<'s, 'a> {
    text: &'a [u8],
    start: u32,
    /// The places of the separators and of the line break's bytes, `stride` of them for each record.
    places: &'s [u32],
    stride: usize,
}

impl<'a> BareSplitter<'a> {
    /// A record has `width` fields.
    pub(super) fn new(text: &'a [u8], dialect: Dialect, width: usize) -> Self {
        Self { text, marks: dialect.marks(text, 0), delimiter: dialect.delimiter, width, at: 0, used: 0 }
    }

    /// The next batch. It ends before the first record that is not bare, or whose line is not `usual`.
    pub(super) fn next(&mut self, usual: impl Fn(&[u8]) -> bool) -> Option<BareRecords<'_, 'a>> {
        let Self { text, delimiter, width, at: start, .. } = *self;
        self.marks.pass(mem::take(&mut self.used));
        let has_returns = text[*self.marks.peek(width)?.last()? as usize] == b'\r';
        let stride = width + usize::from(has_returns);
        let is_bare = |record: &[u32], at: usize| {
            let (end, last) = (record[width - 1] as usize, record[stride - 1] as usize);
            let has_fields = record[..width - 1].iter().all(|&place| text[place as usize] == delimiter);
            let has_break = text[last] == b'\n' && (!has_returns || (text[end], end + 1) == (b'\r', last));
            has_fields && has_break && usual(&text[at..end])
        };
        // In a file with quotes the first record shows that listing more marks would be in vain.
        self.marks.peek(stride).filter(|first| is_bare(first, start))?;
        let places = self.marks.peek_some(BATCH_TOKENS.min(BATCH_ROWS * stride), start + BATCH_BYTES);
        let (mut at, mut used) = (start, 0);
        for record in places.chunks_exact(stride) {
            if !is_bare(record, at) {
                break;
            }
            (at, used) = (record[stride - 1] as usize + 1, used + stride);
        }
        (self.at, self.used) = (at, used);
        Some(BareRecords { text, start: start as u32, places: &places[..used], stride })
    }
}

impl<'a> BareRecords<'_, 'a> {
    pub(super) fn end(&self) -> usize {
        self.places[self.places.len() - 1] as usize + 1
    }

    /// Each record, with its line break.
    pub(super) fn spans(&self) -> Vec<Range<u32>> {
        let ends = (self.stride - 1..self.places.len()).step_by(self.stride);
        ends.map(|last| self.start_of(last + 1 - self.stride)..self.places[last] + 1).collect()
    }

    pub(super) fn column(&self, field: usize) -> impl TokenColumn<'a> {
        let records = *self;
        (field..self.places.len()).step_by(self.stride).map(move |mark| Token {
            bytes: &records.text[records.start_of(mark) as usize..records.places[mark] as usize],
            form: Form::Bare,
        })
    }

    /// Where the text that a mark ends starts.
    #[inline(always)]
    fn start_of(&self, mark: usize) -> u32 {
        self.places.get(mark.wrapping_sub(1)).map_or(self.start, |before| before + 1)
    }
}
