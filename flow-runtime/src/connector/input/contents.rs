//! Compares what a file holds with what was read before, or with another file.

use std::cmp::Ordering;
use std::io;

use crc32fast::Hasher;
use encoding_rs::Encoding;

use super::feed::{Feed, FileFeed, Flow, decompressed, starts_with_hole, unpacked};
use super::handle::{Handle, Stamp};
use super::listing::Listed;
use super::mark::{Mark, Seen, WINDOW, Window, line_checksums};
use super::text::skip_to_end_of;
use crate::connector::format::Format;

/// Consumed text up to this long is summed again even if the file's times are the same, as those are coarse.
const ALWAYS_SUMMED: u64 = 64 << 10;
/// In a file that has only grown, consumed text up to this long is summed again.
const SUMMED_AFTER_GROWTH: u64 = 64 << 20;
/// How much of a file is searched for a row that was read.
const SEARCHED: usize = 16 << 20;
const CHUNK: usize = 256 << 10;

/// How much a file has of the bytes that were consumed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Overlap {
    /// All of them, and nothing else.
    Exact,
    All,
    /// It starts as they do, and ends before them.
    Start,
    #[default]
    None,
}

/// One file, read as a given format.
pub(super) struct Contents<'a> {
    pub file: &'a Listed,
    pub format: Format,
    pub encoding: Option<&'static Encoding>,
}

impl Contents<'_> {
    /// `then` is how the file that `seen` describes last looked.
    pub(super) fn overlap(&self, seen: &Seen, then: Stamp) -> io::Result<Overlap> {
        match self.compare_consumed(seen, then)? {
            // A header says nothing of the rows under it.
            Overlap::Start if !self.starts_with_first_row(seen)? => Ok(Overlap::None),
            overlap => Ok(overlap),
        }
    }

    fn starts_with_first_row(&self, seen: &Seen) -> io::Result<bool> {
        let (mut feed, mut text) = (self.open(), Vec::new());
        let Some((at, row)) = seen.first_row else {
            // Format version 1 knows the first row only if it is among the first bytes.
            feed.fill(&mut text, WINDOW, true)?;
            return Ok(seen.first_line.is_some() && seen.head.starts(&text));
        };
        feed.fill(&mut text, at as usize + row.length, true)?;
        Ok(text.get(at as usize..).is_some_and(|rest| row.starts(rest)))
    }

    fn compare_consumed(&self, seen: &Seen, then: Stamp) -> io::Result<Overlap> {
        let now = self.file.stamp;
        let all_if = |is_same| if is_same { Overlap::All } else { Overlap::None };
        if seen.length == 0 {
            // Rows that were not read may be corrected, so it is enough that one of those seen is still there.
            return Ok(all_if(then == now || seen.first_line.is_none() || self.has_row_of(seen)?));
        }
        if then == now && seen.length > ALWAYS_SUMMED {
            return Ok(Overlap::All);
        }
        if !matches!(self.format, Format::Text(_)) {
            let is_same = |sums: Seen| (sums.head, sums.tail) == (seen.head, seen.tail);
            let is_same = now.size == seen.length && is_same(Seen::of_table(&self.handle(), now.size)?);
            return Ok(if is_same { Overlap::Exact } else { Overlap::None });
        }
        let (mut feed, mut text) = (self.open(), Vec::new());
        feed.fill(&mut text, WINDOW, true)?;
        if !seen.head.starts(&text) {
            return Ok(if text.len() < seen.head.length { Overlap::Start } else { Overlap::None });
        }
        let has_only_grown = then.identity == now.identity && now.size > then.size;
        match seen.whole.filter(|_| !has_only_grown || seen.length <= SUMMED_AFTER_GROWTH) {
            Some(whole) => {
                let (mut hasher, mut left) = (Hasher::new(), seen.length);
                // One byte more shows whether it ends there.
                let length = read_up_to(seen.length + 1, &mut *feed, text, |bytes| {
                    let count = left.min(bytes.len() as u64);
                    hasher.update(&bytes[..count as usize]);
                    left -= count;
                })?;
                Ok(match length.cmp(&seen.length) {
                    Ordering::Less => Overlap::Start,
                    _ if hasher.finalize() != whole => Overlap::None,
                    Ordering::Equal => Overlap::Exact,
                    Ordering::Greater => Overlap::All,
                })
            }
            None if skip_to_end_of(seen, &mut *feed, &mut text, true)? => Ok(Overlap::All),
            None if read_up_to(seen.length, &mut *self.open(), Vec::new(), |_| {})? < seen.length => {
                Ok(Overlap::Start)
            }
            None => Ok(Overlap::None),
        }
    }

    /// Whether it has the first or the last row that `seen` describes, as an edited version of that file would.
    pub(super) fn has_row_of(&self, seen: &Seen) -> io::Result<bool> {
        if !matches!(self.format, Format::Text(_)) {
            return Ok(seen.length > 0 && self.file.stamp.size > 0);
        }
        let mut text = Vec::new();
        let mut feed = self.open();
        let mut goal = WINDOW;
        while feed.fill(&mut text, goal, true)? == Flow::Data && goal < SEARCHED {
            goal *= 4;
        }
        Ok(line_checksums(&text).any(|line| [seen.first_line, seen.last_line].contains(&Some(line))))
    }

    /// Whether it plainly was truncated: it is empty, or its writer went on at its old offset.
    pub(super) fn was_truncated(&self) -> io::Result<bool> {
        Ok(self.file.stamp.size == 0 || starts_with_hole(&self.handle().bytes_at(0, WINDOW)?))
    }

    /// Whether it can hold all of a file of `size` bytes, as that file's copy or its compressed form.
    pub(super) fn can_hold(&self, size: u64) -> io::Result<bool> {
        let mut bytes = decompressed(FileFeed::with_hole(self.handle()));
        Ok(self.file.stamp.size >= size || read_up_to(size, &mut *bytes, Vec::new(), |_| {})? == size)
    }

    /// Whether `other` starts with all that this holds so far.
    pub(super) fn is_start_of(&self, other: &Self) -> io::Result<bool> {
        let (mut ours, mut theirs) = (self.open(), other.open());
        let (mut our_text, mut their_text, mut goal) = (Vec::new(), Vec::new(), WINDOW);
        loop {
            let flow = ours.fill(&mut our_text, goal, false)?;
            theirs.fill(&mut their_text, our_text.len(), true)?;
            if !their_text.starts_with(&our_text) {
                return Ok(false);
            }
            if flow != Flow::Data {
                return Ok(true);
            }
            their_text.drain(..our_text.len());
            our_text.clear();
            goal = CHUNK.min(goal * 4);
        }
    }

    /// The position at the end of a text file that starts as `seen` says.
    pub(super) fn end(&self, seen: &Seen) -> io::Result<Mark> {
        let (mut hasher, mut lines, mut head, mut tail) = (Hasher::new(), 0, Vec::new(), Vec::new());
        let length = read_up_to(u64::MAX, &mut *self.open(), Vec::new(), |bytes| {
            hasher.update(bytes);
            lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
            head.extend(bytes.iter().take(WINDOW - head.len()));
            tail.extend_from_slice(&bytes[bytes.len().saturating_sub(WINDOW)..]);
            tail.drain(..tail.len().saturating_sub(WINDOW));
        })?;
        let seen = Seen {
            length,
            whole: Some(hasher.finalize()),
            head: Window::of(&head),
            tail: Window::of(&tail),
            last_line: line_checksums(&tail).next_back(),
            ..*seen
        };
        Ok(Mark { offset: length, lines, done: true, stamp: Some(self.file.stamp), seen, ..Mark::default() })
    }

    fn handle(&self) -> std::sync::Arc<Handle> {
        Handle::new(self.file.path.clone(), self.file.stamp.identity)
    }

    fn open(&self) -> Box<dyn Feed> {
        let bytes = FileFeed::new(self.handle());
        match self.format {
            Format::Text(format) => unpacked(bytes, format, self.encoding),
            _ => bytes,
        }
    }
}

/// Visits the first `most` bytes of a feed that has already given `buffer`, and says how many there were.
fn read_up_to(
    most: u64,
    feed: &mut (dyn Feed + 'static),
    mut buffer: Vec<u8>,
    mut visit: impl FnMut(&[u8]),
) -> io::Result<u64> {
    let mut length = 0;
    while length < most {
        feed.fill(&mut buffer, (most - length).min(CHUNK as u64) as usize, true)?;
        let count = (most - length).min(buffer.len() as u64);
        if count == 0 {
            break;
        }
        visit(&buffer[..count as usize]);
        buffer.clear();
        length += count;
    }
    Ok(length)
}
