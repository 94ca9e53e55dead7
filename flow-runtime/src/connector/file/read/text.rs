//! Cuts unpacked text into pieces of whole records, and knows where each record came from.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crc32fast::Hasher;

use super::cursor::{BLOCK_BYTES, BlockChecksum, Checksums, FileCursor, line_checksums};
use super::handle::{FileStat, displaced};
use crate::connector::input::{BadRow, Decoded, Origin, Piece, Position};
use crate::error::{Error, ErrorLocation, RecordNumber};
use crate::format::{
    ByteStream, FatalRecord, MAX_ROW_BYTES, ReadRequest, StreamState, Syntax, TextFormat, TextStart,
    open_syntax, unpacked,
};

/// Read past a piece's end, to learn whether it is the last.
const LOOK_AHEAD: usize = 512;

pub(in crate::connector) enum TextRead {
    Piece(Box<TextPiece>),
    Pending,
    /// The text ends here, for now. `waiting` says that it does so inside a record.
    CaughtUp {
        waiting: bool,
    },
}

pub(in crate::connector) struct TextChunker {
    stream: Box<dyn ByteStream>,
    format: TextFormat,
    wanted: Arc<ReadRequest>,
    /// This is `None` until the header has been read.
    layout: Option<TextLayout>,
    /// Text that is read and not consumed.
    buffer: Vec<u8>,
    consumed: Consumed,
    /// The end of the last piece.
    cursor: FileCursor,
}

#[derive(Clone)]
struct TextLayout {
    syntax: Arc<dyn Syntax>,
    header_length: usize,
    line_break: u8,
}

impl TextLayout {
    fn may_end_with(&self, rest: &[u8]) -> bool {
        self.syntax.is_blank(rest) && self.syntax.check_end(rest).is_ok()
    }
}

#[derive(Clone, Default)]
struct Consumed {
    length: u64,
    lines: u64,
    /// The checksum is kept only if cursors are stored.
    crc: Option<u32>,
    /// The first [`BLOCK_BYTES`] bytes.
    head: Vec<u8>,
}

impl Consumed {
    fn extend(&mut self, bytes: &[u8], line_break: u8) {
        self.length += bytes.len() as u64;
        self.head.extend_from_slice(&bytes[..bytes.len().min(BLOCK_BYTES - self.head.len())]);
        let mut hasher = self.crc.map(Hasher::new_with_initial);
        // A stretch is short enough for the second pass to find it in the first-level cache.
        for stretch in bytes.chunks(16 << 10) {
            hasher.iter_mut().for_each(|hasher| hasher.update(stretch));
            self.lines += count(line_break, stretch);
        }
        self.crc = hasher.map(Hasher::finalize);
    }

    /// Moves `cursor` to here, the end of `piece`.
    fn cursor(&self, piece: &[u8], layout: &TextLayout, cursor: &FileCursor) -> FileCursor {
        let tail = &piece[piece.len().saturating_sub(BLOCK_BYTES)..];
        let records = self.head.get(layout.header_length..).unwrap_or_default();
        let seen = Checksums {
            length: self.length,
            whole: self.crc,
            head: BlockChecksum::of(&self.head),
            tail: BlockChecksum::of(tail),
            first_line: line_checksums(records).next(),
            last_line: line_checksums(tail).next_back(),
            first_row: cursor.seen.first_row.or_else(|| {
                let at =
                    u32::try_from(self.length - piece.len() as u64).ok().filter(|_| cursor.offset == 0)?;
                let blank = piece.len() - piece.trim_ascii_start().len();
                let end = memchr::memchr(layout.line_break, &piece[blank..])
                    .map_or(piece.len(), |it| blank + it + 1);
                Some((at, BlockChecksum::of(&piece[..end])))
            }),
        };
        FileCursor { offset: self.length, lines: self.lines, done: false, seen, ..cursor.clone() }
    }
}

impl TextChunker {
    /// Nothing is read until the first step, which starts at `from`.
    pub(in crate::connector) fn new(
        raw: Box<dyn ByteStream>,
        format: TextFormat,
        wanted: Arc<ReadRequest>,
        from: FileCursor,
        durable: bool,
    ) -> Self {
        let stream = unpacked(raw, format, wanted.options.encoding);
        let consumed = Consumed { crc: durable.then_some(0), ..Consumed::default() };
        Self { stream, format, wanted, layout: None, buffer: Vec::new(), consumed, cursor: from }
    }

    /// Cuts about `want` bytes off the file that is now called `name`. `last` says that it will not grow.
    pub(in crate::connector) fn step(
        &mut self,
        want: usize,
        last: bool,
        name: String,
        stat: Option<FileStat>,
    ) -> Result<TextRead, Error> {
        self.cursor = FileCursor { path: name, stat, done: false, ..std::mem::take(&mut self.cursor) };
        let mut goal = if self.layout.is_some() { want.clamp(1, MAX_ROW_BYTES) } else { BLOCK_BYTES };
        loop {
            let filled = self.stream.fill(&mut self.buffer, goal + LOOK_AHEAD, last);
            let state = filled.map_err(|error| self.failed(error))?;
            let window = goal.min(self.buffer.len());
            let sees_all = state != StreamState::Data && window == self.buffer.len();
            let progressed = match self.layout.clone() {
                None => self.read_header(state, last)?,
                Some(layout) => {
                    let cut = layout.syntax.cut(&self.buffer[..window], state.is_end(last) && sees_all);
                    let cut = cut.map_err(|reason| self.refuse(reason))?;
                    if !layout.syntax.is_blank(&self.buffer[..cut]) {
                        return Ok(TextRead::Piece(self.piece(cut, layout, state)));
                    }
                    self.consume(cut, layout.line_break);
                    cut > 0
                }
            };
            if progressed {
                goal = want.clamp(1, MAX_ROW_BYTES);
            } else if sees_all {
                return self.stop(state, last);
            } else if goal >= MAX_ROW_BYTES {
                return Err(self.refuse(format!(
                    "a row is longer than the limit of {} MiB; look for a quote or bracket that is never closed",
                    MAX_ROW_BYTES >> 20
                )));
            } else {
                goal = (goal * 2).min(MAX_ROW_BYTES);
            }
        }
    }

    /// Says whether the header was there.
    fn read_header(&mut self, state: StreamState, last: bool) -> Result<bool, Error> {
        let (ended, paused) = (state.is_end(last), state != StreamState::Data);
        let head = TextStart { bytes: &self.buffer, ended, paused };
        let opened = open_syntax(self.format, head, &self.wanted)
            .map_err(|reason| Error::data(self.cursor.path.clone(), reason))?;
        let Some((syntax, header_length)) = opened else { return Ok(false) };
        let first_break = memchr::memchr2(b'\r', b'\n', &self.buffer).map(|at| &self.buffer[at..]);
        let line_break = match first_break {
            Some([b'\r', next, ..]) if !b"\r\n".contains(next) => b'\r',
            _ => b'\n',
        };
        self.layout = Some(TextLayout { syntax, header_length, line_break });
        match self.cursor.offset {
            0 => self.consume(header_length, line_break),
            _ => self.seek(last).map_err(|error| self.failed(error))?,
        }
        Ok(true)
    }

    /// Goes to the cursor, and makes sure that the bytes before it are the ones that were read.
    fn seek(&mut self, last: bool) -> io::Result<()> {
        let FileCursor { offset, lines, seen, .. } = self.cursor;
        let head = self.buffer[..self.buffer.len().min(seen.head.length).min(BLOCK_BYTES)].to_vec();
        if !seen.head.starts(&head) || !skip_to_end_of(&seen, &mut *self.stream, &mut self.buffer, last)? {
            return Err(displaced());
        }
        self.consumed = Consumed { length: offset, lines, crc: self.consumed.crc.and(seen.whole), head };
        Ok(())
    }

    fn consume(&mut self, length: usize, line_break: u8) {
        self.consumed.extend(&self.buffer[..length], line_break);
        self.buffer.drain(..length);
    }

    fn piece(&mut self, cut: usize, layout: TextLayout, state: StreamState) -> Box<TextPiece> {
        let rest = self.buffer.split_off(cut);
        let mut bytes = std::mem::replace(&mut self.buffer, rest);
        if bytes.len() < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
        let before = self.consumed.clone();
        self.consumed.extend(&bytes, layout.line_break);
        let mut end = self.consumed.cursor(&bytes, &layout, &self.cursor);
        end.done = state.is_end(true) && layout.may_end_with(&self.buffer);
        // Packed text is longer than its file, and plain text is read ahead.
        let weight = if end.done { self.stream.progress() } else { self.stream.progress().min(end.offset) };
        let start = std::mem::replace(&mut self.cursor, end.clone());
        Box::new(TextPiece { bytes, layout, before, start, end, weight })
    }

    fn stop(&mut self, state: StreamState, last: bool) -> Result<TextRead, Error> {
        // Thousands of readers may be waiting at once.
        self.buffer.shrink_to_fit();
        let is_whole = match (state, &self.layout) {
            (StreamState::Pending, _) => return Ok(TextRead::Pending),
            (StreamState::Truncated, _) if last => {
                return Err(self.refuse("the compressed data stops short; the file is incomplete".to_owned()));
            }
            (StreamState::Truncated, _) => false,
            (_, Some(layout)) if state.is_end(last) => {
                layout.syntax.check_end(&self.buffer).map_err(|reason| self.refuse(reason))?;
                layout.syntax.is_blank(&self.buffer)
            }
            (_, Some(layout)) => layout.may_end_with(&self.buffer),
            (_, None) => self.buffer.trim_ascii().is_empty(),
        };
        Ok(TextRead::CaughtUp { waiting: !is_whole })
    }

    /// Says where the row starts that the text ends in, and whether that row has more than one line.
    pub(super) fn unfinished_row(&self) -> (ErrorLocation, bool) {
        let row = self.buffer.trim_ascii_start();
        let line = self.consumed.lines + count(b'\n', &self.buffer[..self.buffer.len() - row.len()]) + 1;
        (ErrorLocation::new(&self.cursor.path, RecordNumber::Line(line)), row.contains(&b'\n'))
    }

    fn refuse(&self, reason: String) -> Error {
        Error::data(self.unfinished_row().0, reason)
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("read", self.cursor.path.as_ref())(error)
    }
}

/// Drops the text that `seen` describes from a stream whose first bytes are in `buffer`, and says whether it
/// ended as described.
pub(super) fn skip_to_end_of(
    seen: &Checksums,
    stream: &mut (dyn ByteStream + 'static),
    buffer: &mut Vec<u8>,
    last: bool,
) -> io::Result<bool> {
    let mut left = seen.length.saturating_sub(seen.tail.length as u64);
    loop {
        let dropped = left.min(buffer.len() as u64);
        buffer.drain(..dropped as usize);
        left -= dropped;
        if left == 0 || stream.jump(left) {
            break;
        }
        stream.fill(buffer, left.min(1 << 20) as usize, last)?;
        if buffer.is_empty() {
            return Ok(false);
        }
    }
    stream.fill(buffer, seen.tail.length.min(BLOCK_BYTES), last)?;
    let same = seen.tail.starts(buffer);
    buffer.drain(..seen.tail.length.min(buffer.len()));
    Ok(same)
}

fn count(byte: u8, bytes: &[u8]) -> u64 {
    memchr::memchr_iter(byte, bytes).count() as u64
}

pub(in crate::connector) struct TextPiece {
    bytes: Vec<u8>,
    layout: TextLayout,
    before: Consumed,
    start: FileCursor,
    pub end: FileCursor,
    weight: u64,
}

impl TextPiece {
    fn cursor_at(&self, at: usize) -> FileCursor {
        if at == 0 {
            return self.start.clone();
        }
        if self.layout.syntax.is_blank(&self.bytes[at..]) {
            return self.end.clone();
        }
        let mut consumed = self.before.clone();
        consumed.extend(&self.bytes[..at], self.layout.line_break);
        consumed.cursor(&self.bytes[..at], &self.layout, &self.start)
    }

    fn locate(&self, at: usize) -> ErrorLocation {
        self.location(at, count(self.layout.line_break, &self.bytes[..at]))
    }

    /// Locates byte `at`, which has `lines` line breaks of this piece before it.
    fn location(&self, at: usize, lines: u64) -> ErrorLocation {
        let record = match self.layout.syntax.has_lines() {
            true => RecordNumber::Line(self.before.lines + lines + 1),
            false => RecordNumber::Byte(self.before.length + at as u64),
        };
        ErrorLocation::new(&self.end.path, record)
    }
}

impl Piece for TextPiece {
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error> {
        let piece: Arc<Self> = Arc::from(self);
        let parsed = piece.layout.syntax.decode(&piece.bytes);
        let parsed = parsed.map_err(|FatalRecord { at, reason }| Error::data(piece.locate(at), reason))?;
        let (mut start, mut counted, mut lines) = (0, 0, 0);
        let decoded = parsed.into_iter().map(|parsed| {
            let rejects = parsed.bad_records.into_iter().map(|bad| {
                lines += count(piece.layout.line_break, &piece.bytes[counted..bad.span.start]);
                counted = bad.span.start;
                let raw = without_line_break(&piece.bytes[bad.span]);
                BadRow::new(bad.before_row, piece.location(counted, lines), &bad.reason, raw)
            });
            let rejects = rejects.collect();
            let span = std::mem::replace(&mut start, parsed.end)..parsed.end;
            let (rows, skipped) = (parsed.spans, parsed.skipped);
            let origin = Arc::new(TextOrigin { piece: Arc::clone(&piece), span, rows, skipped });
            Decoded { batch: parsed.batch, rejects, origin }
        });
        Ok(decoded.collect())
    }
}

fn without_line_break(record: &[u8]) -> Vec<u8> {
    let record = record.strip_suffix(b"\n").unwrap_or(record);
    record.strip_suffix(b"\r").unwrap_or(record).to_vec()
}

struct TextOrigin {
    piece: Arc<TextPiece>,
    /// The part of the piece that the batch was made from.
    span: Range<usize>,
    rows: Vec<Range<u32>>,
    /// Where each skipped line starts.
    skipped: Vec<u32>,
}

impl TextOrigin {
    fn row(&self, row: usize) -> Range<usize> {
        self.rows.get(row).map_or(self.span.end..self.span.end, |span| span.start as usize..span.end as usize)
    }
}

impl Origin for TextOrigin {
    fn locate(&self, row: usize) -> ErrorLocation {
        self.piece.locate(self.row(row).start)
    }

    fn raw(&self, row: usize) -> Option<Vec<u8>> {
        Some(without_line_break(&self.piece.bytes[self.row(row)]))
    }

    fn position_after(&self, rows: usize) -> Position {
        let at = rows.checked_sub(1).map_or(self.span.start, |row| self.row(row).end);
        self.piece.cursor_at(at).to_position()
    }

    fn end(&self) -> Position {
        self.piece.cursor_at(self.span.end).to_position()
    }

    fn skipped_lines(&self, rows: Range<usize>) -> u64 {
        let within_first = |count: usize| match count.checked_sub(1) {
            Some(last) => self.skipped.partition_point(|&line| line < self.rows[last].end),
            None => 0,
        };
        let end = if rows.end == self.rows.len() { self.skipped.len() } else { within_first(rows.end) };
        (end - within_first(rows.start)) as u64
    }

    fn weight(&self) -> u64 {
        self.piece.weight
    }
}
