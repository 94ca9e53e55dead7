//! Compares what a file holds with what was read before, or with another file.

use std::cmp::Ordering;
use std::io;

use crc32fast::Hasher;
use encoding_rs::Encoding;

use super::cursor::{BLOCK_BYTES, BlockChecksum, Checksums, FileCursor, line_checksums};
use super::handle::{FileHandle, FileStat};
use super::listing::ListedFile;
use super::stream::FileStream;
use super::text::skip_to_end_of;
use crate::format::{ByteRanges, ByteStream, Format, StreamState, decompressed, starts_with_hole, unpacked};

/// The checksum of consumed text up to this long is verified even if the file's times, which are coarse, are unchanged.
const ALWAYS_VERIFIED: u64 = 64 << 10;
/// In a file that has only grown, the checksum of consumed text up to this long is verified.
const VERIFIED_AFTER_GROWTH: u64 = 64 << 20;
/// How much of a file is searched for a row that was read.
const SEARCHED: usize = 16 << 20;
const CHUNK: usize = 256 << 10;

/// How much a file has of the bytes that were consumed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Overlap {
    /// It has all of them, and nothing else.
    Exact,
    All,
    /// It starts as they do, and ends before them.
    Start,
    #[default]
    None,
}

/// One file, read as a given format.
pub(super) struct FileContents<'a> {
    pub file: &'a ListedFile,
    pub format: Format,
    pub encoding: Option<&'static Encoding>,
}

impl FileContents<'_> {
    /// `then` is how the file that `seen` describes last looked.
    pub(super) fn overlap(&self, seen: &Checksums, then: FileStat) -> io::Result<Overlap> {
        match self.compare_consumed(seen, then)? {
            // A header says nothing of the rows under it.
            Overlap::Start if !self.starts_with_first_row(seen)? => Ok(Overlap::None),
            overlap => Ok(overlap),
        }
    }

    fn starts_with_first_row(&self, seen: &Checksums) -> io::Result<bool> {
        let (mut stream, mut text) = (self.open(), Vec::new());
        let Some((at, row)) = seen.first_row else {
            // Format version 1 knows the first row only if it is among the first bytes.
            stream.fill(&mut text, BLOCK_BYTES, true)?;
            return Ok(seen.first_line.is_some() && seen.head.starts(&text));
        };
        stream.fill(&mut text, at as usize + row.length, true)?;
        Ok(text.get(at as usize..).is_some_and(|rest| row.starts(rest)))
    }

    fn compare_consumed(&self, seen: &Checksums, then: FileStat) -> io::Result<Overlap> {
        let now = self.file.stat;
        let all_if = |is_same| if is_same { Overlap::All } else { Overlap::None };
        if seen.length == 0 {
            // Rows that were not read may be corrected, so it is enough that one of those seen is still there.
            return Ok(all_if(then == now || seen.first_line.is_none() || self.has_row_of(seen)?));
        }
        if then == now && seen.length > ALWAYS_VERIFIED {
            return Ok(Overlap::All);
        }
        if !matches!(self.format, Format::Text(_)) {
            let is_same = |sums: Checksums| (sums.head, sums.tail) == (seen.head, seen.tail);
            let is_same = now.size == seen.length && is_same(Checksums::of_table(&self.handle(), now.size)?);
            return Ok(if is_same { Overlap::Exact } else { Overlap::None });
        }
        let (mut stream, mut text) = (self.open(), Vec::new());
        stream.fill(&mut text, BLOCK_BYTES, true)?;
        if !seen.head.starts(&text) {
            return Ok(if text.len() < seen.head.length { Overlap::Start } else { Overlap::None });
        }
        let has_only_grown = then.identity == now.identity && now.size > then.size;
        match seen.whole.filter(|_| !has_only_grown || seen.length <= VERIFIED_AFTER_GROWTH) {
            Some(whole) => {
                let (mut hasher, mut left) = (Hasher::new(), seen.length);
                // One byte more shows whether it ends there.
                let length = read_up_to(seen.length + 1, &mut *stream, text, |bytes| {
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
            None if skip_to_end_of(seen, &mut *stream, &mut text, true)? => Ok(Overlap::All),
            None if read_up_to(seen.length, &mut *self.open(), Vec::new(), |_| {})? < seen.length => {
                Ok(Overlap::Start)
            }
            None => Ok(Overlap::None),
        }
    }

    /// Whether it has the first or the last row that `seen` describes, as an edited version of that file would.
    pub(super) fn has_row_of(&self, seen: &Checksums) -> io::Result<bool> {
        if !matches!(self.format, Format::Text(_)) {
            return Ok(seen.length > 0 && self.file.stat.size > 0);
        }
        let mut text = Vec::new();
        let mut stream = self.open();
        let mut goal = BLOCK_BYTES;
        while stream.fill(&mut text, goal, true)? == StreamState::Data && goal < SEARCHED {
            goal *= 4;
        }
        Ok(line_checksums(&text).any(|line| [seen.first_line, seen.last_line].contains(&Some(line))))
    }

    /// Whether it plainly was truncated: it is empty, or its writer went on at its old offset.
    pub(super) fn was_truncated(&self) -> io::Result<bool> {
        Ok(self.file.stat.size == 0 || starts_with_hole(&self.handle().bytes_at(0, BLOCK_BYTES)?))
    }

    /// Whether it can hold all of a file of `size` bytes, as that file's copy or its compressed form.
    pub(super) fn can_hold(&self, size: u64) -> io::Result<bool> {
        let mut bytes = decompressed(FileStream::with_hole(self.handle()));
        Ok(self.file.stat.size >= size || read_up_to(size, &mut *bytes, Vec::new(), |_| {})? == size)
    }

    /// Whether `other` starts with all that this holds so far.
    pub(super) fn is_start_of(&self, other: &Self) -> io::Result<bool> {
        let (mut ours, mut theirs) = (self.open(), other.open());
        let (mut our_text, mut their_text, mut goal) = (Vec::new(), Vec::new(), BLOCK_BYTES);
        loop {
            let state = ours.fill(&mut our_text, goal, false)?;
            theirs.fill(&mut their_text, our_text.len(), true)?;
            if !their_text.starts_with(&our_text) {
                return Ok(false);
            }
            if state != StreamState::Data {
                return Ok(true);
            }
            their_text.drain(..our_text.len());
            our_text.clear();
            goal = CHUNK.min(goal * 4);
        }
    }

    /// The position at the end of a text file that starts as `seen` says.
    pub(super) fn end(&self, seen: &Checksums) -> io::Result<FileCursor> {
        let (mut hasher, mut lines, mut head, mut tail) = (Hasher::new(), 0, Vec::new(), Vec::new());
        let length = read_up_to(u64::MAX, &mut *self.open(), Vec::new(), |bytes| {
            hasher.update(bytes);
            lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
            head.extend(bytes.iter().take(BLOCK_BYTES - head.len()));
            tail.extend_from_slice(&bytes[bytes.len().saturating_sub(BLOCK_BYTES)..]);
            tail.drain(..tail.len().saturating_sub(BLOCK_BYTES));
        })?;
        let seen = Checksums {
            length,
            whole: Some(hasher.finalize()),
            head: BlockChecksum::of(&head),
            tail: BlockChecksum::of(&tail),
            last_line: line_checksums(&tail).next_back(),
            ..*seen
        };
        Ok(FileCursor {
            offset: length,
            lines,
            done: true,
            stat: Some(self.file.stat),
            seen,
            ..FileCursor::default()
        })
    }

    fn handle(&self) -> std::sync::Arc<FileHandle> {
        FileHandle::new(self.file.path.clone(), self.file.stat.identity)
    }

    fn open(&self) -> Box<dyn ByteStream> {
        let bytes = FileStream::new(self.handle());
        match self.format {
            Format::Text(format) => unpacked(bytes, format, self.encoding),
            _ => bytes,
        }
    }
}

/// Visits the first `most` bytes of a stream that has already given `buffer`, and says how many there were.
fn read_up_to(
    most: u64,
    stream: &mut (dyn ByteStream + 'static),
    mut buffer: Vec<u8>,
    mut visit: impl FnMut(&[u8]),
) -> io::Result<u64> {
    let mut length = 0;
    while length < most {
        stream.fill(&mut buffer, (most - length).min(CHUNK as u64) as usize, true)?;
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
