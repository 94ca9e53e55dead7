//! Cuts unpacked text into pieces of whole records, and knows where each record came from.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crc32fast::Hasher;

use super::feed::{Feed, Flow};
use super::handle::{Stamp, displaced};
use super::mark::{Mark, Seen, WINDOW, Window, line_checksums};
use crate::connector::format::{Fatal, Head, MAX_ROW_BYTES, Syntax, TextFormat, Wanted, open_syntax};
use crate::connector::source::{Decoded, Origin, Piece, Position, Reject};
use crate::error::Error;

/// Read past a piece's end, to learn whether it is the last.
const LOOK_AHEAD: usize = 512;

pub(super) enum Step {
    Piece(Box<TextPiece>),
    Pending,
    /// The text ends here, for now. `waiting` says that it does so inside a record.
    Dry {
        waiting: bool,
    },
}

pub(super) struct Cutter {
    feed: Box<dyn Feed>,
    format: TextFormat,
    wanted: Arc<Wanted>,
    /// Known once the header has come.
    layout: Option<Layout>,
    /// Text that is read and not consumed.
    buffer: Vec<u8>,
    consumed: Consumed,
    /// The end of the last piece.
    mark: Mark,
}

#[derive(Clone)]
struct Layout {
    syntax: Arc<dyn Syntax>,
    header_length: usize,
    line_break: u8,
}

#[derive(Clone, Default)]
struct Consumed {
    length: u64,
    lines: u64,
    /// Kept only when marks are stored.
    crc: Option<u32>,
    /// The first [`WINDOW`] bytes.
    head: Vec<u8>,
}

impl Consumed {
    fn extend(&mut self, bytes: &[u8], line_break: u8) {
        self.length += bytes.len() as u64;
        self.lines += count(line_break, bytes);
        self.head.extend_from_slice(&bytes[..bytes.len().min(WINDOW - self.head.len())]);
        if let Some(crc) = &mut self.crc {
            let mut hasher = Hasher::new_with_initial(*crc);
            hasher.update(bytes);
            *crc = hasher.finalize();
        }
    }

    /// Moves `mark` to here, the end of `piece`.
    fn mark(&self, piece: &[u8], layout: &Layout, mark: &Mark) -> Mark {
        let tail = &piece[piece.len().saturating_sub(WINDOW)..];
        let records = self.head.get(layout.header_length..).unwrap_or_default();
        let seen = Seen {
            length: self.length,
            whole: self.crc,
            head: Window::of(&self.head),
            tail: Window::of(tail),
            first_line: line_checksums(records).next(),
            last_line: line_checksums(tail).next_back(),
            first_row: mark.seen.first_row.or_else(|| {
                let at = u32::try_from(self.length - piece.len() as u64).ok().filter(|_| mark.offset == 0)?;
                let blank = piece.len() - piece.trim_ascii_start().len();
                let end = memchr::memchr(layout.line_break, &piece[blank..])
                    .map_or(piece.len(), |it| blank + it + 1);
                Some((at, Window::of(&piece[..end])))
            }),
        };
        Mark { offset: self.length, lines: self.lines, done: false, seen, ..mark.clone() }
    }
}

impl Cutter {
    /// Nothing is read until the first step, which starts at `from`.
    pub(super) fn new(
        feed: Box<dyn Feed>,
        format: TextFormat,
        wanted: Arc<Wanted>,
        from: Mark,
        durable: bool,
    ) -> Self {
        let consumed = Consumed { crc: durable.then_some(0), ..Consumed::default() };
        Self { feed, format, wanted, layout: None, buffer: Vec::new(), consumed, mark: from }
    }

    /// Cuts about `want` bytes off the file that is now called `name`. `last` says that it will not grow.
    pub(super) fn step(
        &mut self,
        want: usize,
        last: bool,
        name: String,
        stamp: Option<Stamp>,
    ) -> Result<Step, Error> {
        self.mark = Mark { path: name, stamp, done: false, ..std::mem::take(&mut self.mark) };
        let mut goal = if self.layout.is_some() { want.clamp(1, MAX_ROW_BYTES) } else { WINDOW };
        loop {
            let filled = self.feed.fill(&mut self.buffer, goal + LOOK_AHEAD, last);
            let flow = filled.map_err(|error| self.failed(error))?;
            let ended = flow == Flow::Sealed || (last && flow == Flow::Dry);
            let window = goal.min(self.buffer.len());
            let sees_all = flow != Flow::Data && window == self.buffer.len();
            let progressed = match self.layout.clone() {
                None => self.read_header(flow, ended, last)?,
                Some(layout) => {
                    let cut = layout.syntax.cut(&self.buffer[..window], ended && sees_all);
                    let cut = cut.map_err(|reason| self.refuse(reason))?;
                    if !layout.syntax.is_blank(&self.buffer[..cut]) {
                        return Ok(Step::Piece(self.piece(cut, layout, flow)));
                    }
                    self.consume(cut, layout.line_break);
                    cut > 0
                }
            };
            if progressed {
                goal = want.clamp(1, MAX_ROW_BYTES);
            } else if sees_all {
                return self.stop(flow, ended, last);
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
    fn read_header(&mut self, flow: Flow, ended: bool, last: bool) -> Result<bool, Error> {
        let head = Head { bytes: &self.buffer, ended, paused: flow != Flow::Data };
        let opened = open_syntax(self.format, head, &self.wanted)
            .map_err(|reason| Error::Data { location: self.mark.path.clone(), reason })?;
        let Some((syntax, header_length)) = opened else { return Ok(false) };
        let first_break = memchr::memchr2(b'\r', b'\n', &self.buffer).map(|at| &self.buffer[at..]);
        let line_break = match first_break {
            Some([b'\r', next, ..]) if !b"\r\n".contains(next) => b'\r',
            _ => b'\n',
        };
        self.layout = Some(Layout { syntax, header_length, line_break });
        match self.mark.offset {
            0 => self.consume(header_length, line_break),
            _ => self.seek(last).map_err(|error| self.failed(error))?,
        }
        Ok(true)
    }

    /// Goes to the mark, and makes sure that the bytes before it are the ones that were read.
    fn seek(&mut self, last: bool) -> io::Result<()> {
        let Mark { offset, lines, seen, .. } = self.mark;
        let head = self.buffer[..self.buffer.len().min(seen.head.length).min(WINDOW)].to_vec();
        if !seen.head.starts(&head) || !skip_to_end_of(&seen, &mut *self.feed, &mut self.buffer, last)? {
            return Err(displaced());
        }
        self.consumed = Consumed { length: offset, lines, crc: self.consumed.crc.and(seen.whole), head };
        Ok(())
    }

    fn consume(&mut self, length: usize, line_break: u8) {
        self.consumed.extend(&self.buffer[..length], line_break);
        self.buffer.drain(..length);
    }

    fn piece(&mut self, cut: usize, layout: Layout, flow: Flow) -> Box<TextPiece> {
        let rest = self.buffer.split_off(cut);
        let mut bytes = std::mem::replace(&mut self.buffer, rest);
        if bytes.len() < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
        let before = self.consumed.clone();
        self.consumed.extend(&bytes, layout.line_break);
        let mut end = self.consumed.mark(&bytes, &layout, &self.mark);
        end.done = matches!(flow, Flow::Dry | Flow::Sealed)
            && layout.syntax.is_blank(&self.buffer)
            && layout.syntax.check_end(&self.buffer).is_ok();
        // Packed text is longer than its file, and plain text is read ahead.
        let weight = if end.done { self.feed.progress() } else { self.feed.progress().min(end.offset) };
        let start = std::mem::replace(&mut self.mark, end.clone());
        Box::new(TextPiece { bytes, layout, before, start, end, weight })
    }

    fn stop(&mut self, flow: Flow, ended: bool, last: bool) -> Result<Step, Error> {
        // Thousands of readers may be waiting at once.
        self.buffer.shrink_to_fit();
        match (flow, &self.layout) {
            (Flow::Pending, _) => Ok(Step::Pending),
            (Flow::Torn, _) if last => {
                Err(self.refuse("the compressed data stops short; the file is incomplete".to_owned()))
            }
            (_, Some(layout)) => {
                if ended {
                    layout.syntax.check_end(&self.buffer).map_err(|reason| self.refuse(reason))?;
                }
                let is_whole =
                    layout.syntax.is_blank(&self.buffer) && layout.syntax.check_end(&self.buffer).is_ok();
                Ok(Step::Dry { waiting: flow == Flow::Torn || !is_whole })
            }
            (_, None) => {
                Ok(Step::Dry { waiting: flow == Flow::Torn || !self.buffer.trim_ascii().is_empty() })
            }
        }
    }

    /// The place of the row that the text ends in, and whether that row has more than one line.
    pub(super) fn unfinished_row(&self) -> (String, bool) {
        let row = self.buffer.trim_ascii_start();
        let line = self.consumed.lines + count(b'\n', &self.buffer[..self.buffer.len() - row.len()]) + 1;
        (format!("{}, line {line}", self.mark.path), row.contains(&b'\n'))
    }

    fn refuse(&self, reason: String) -> Error {
        Error::Data { location: self.unfinished_row().0, reason }
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("read", &self.mark.path())(error)
    }
}

/// Drops the text that `seen` describes from a feed whose first bytes are in `buffer`, and says whether it
/// ended as described.
pub(super) fn skip_to_end_of(
    seen: &Seen,
    feed: &mut (dyn Feed + 'static),
    buffer: &mut Vec<u8>,
    last: bool,
) -> io::Result<bool> {
    let mut left = seen.length.saturating_sub(seen.tail.length as u64);
    loop {
        let dropped = left.min(buffer.len() as u64);
        buffer.drain(..dropped as usize);
        left -= dropped;
        if left == 0 || feed.jump(left) {
            break;
        }
        feed.fill(buffer, left.min(1 << 20) as usize, last)?;
        if buffer.is_empty() {
            return Ok(false);
        }
    }
    feed.fill(buffer, seen.tail.length.min(WINDOW), last)?;
    let same = seen.tail.starts(buffer);
    buffer.drain(..seen.tail.length.min(buffer.len()));
    Ok(same)
}

fn count(byte: u8, bytes: &[u8]) -> u64 {
    memchr::memchr_iter(byte, bytes).count() as u64
}

pub(super) struct TextPiece {
    bytes: Vec<u8>,
    layout: Layout,
    before: Consumed,
    start: Mark,
    pub end: Mark,
    weight: u64,
}

impl TextPiece {
    fn mark_at(&self, at: usize) -> Mark {
        if at == 0 {
            return self.start.clone();
        }
        if self.layout.syntax.is_blank(&self.bytes[at..]) {
            return self.end.clone();
        }
        let mut consumed = self.before.clone();
        consumed.extend(&self.bytes[..at], self.layout.line_break);
        consumed.mark(&self.bytes[..at], &self.layout, &self.start)
    }

    fn locate(&self, at: usize) -> String {
        self.location(at, count(self.layout.line_break, &self.bytes[..at]))
    }

    /// The place of byte `at`, which has `lines` line breaks of this piece before it.
    fn location(&self, at: usize, lines: u64) -> String {
        match self.layout.syntax.has_lines() {
            true => format!("{}, line {}", self.end.path, self.before.lines + lines + 1),
            false => format!("{}, byte {}", self.end.path, self.before.length + at as u64),
        }
    }
}

impl Piece for TextPiece {
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error> {
        let piece: Arc<Self> = Arc::from(self);
        let parsed = piece.layout.syntax.decode(&piece.bytes);
        let parsed =
            parsed.map_err(|Fatal { at, reason }| Error::Data { location: piece.locate(at), reason })?;
        let (mut start, mut counted, mut lines) = (0, 0, 0);
        let decoded = parsed.into_iter().map(|parsed| {
            let rejects = parsed.faults.into_iter().map(|fault| {
                lines += count(piece.layout.line_break, &piece.bytes[counted..fault.span.start]);
                counted = fault.span.start;
                Reject {
                    before_row: fault.before_row,
                    location: piece.location(counted, lines),
                    reason: fault.reason,
                    raw: without_line_break(&piece.bytes[fault.span]),
                }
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
    fn locate(&self, row: usize) -> String {
        self.piece.locate(self.row(row).start)
    }

    fn raw(&self, row: usize) -> Option<Vec<u8>> {
        Some(without_line_break(&self.piece.bytes[self.row(row)]))
    }

    fn position_after(&self, rows: usize) -> Position {
        let at = rows.checked_sub(1).map_or(self.span.start, |row| self.row(row).end);
        self.piece.mark_at(at).to_position()
    }

    fn end(&self) -> Position {
        self.piece.mark_at(self.span.end).to_position()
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
