//! Reads one file, through the renames and copies that the source finds.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::feed::{FileFeed, Packing, unpacked};
use super::file::{InputFile, Presence, UnfinishedRow, gone_unread};
use super::handle::{Handle, Stamp, displaced, is_displaced};
use super::mark::{Mark, Seen};
use super::table::TableCutter;
use super::text::{Cutter, Step};
use crate::connector::format::{Format, Kind};
use crate::connector::source::{Mode, Partition, Piece, Position, Read, Reader};
use crate::error::Error;
use crate::system::lock;

/// A file that can only be read from its start is worth closing midway up to this size.
const CHEAP_TO_REREAD: u64 = 2 << 20;
/// A file that is not where the source has just found it, so many times in a row, will never be.
const MOST_DISPLACEMENTS: u32 = 20;

pub(super) struct FilePartition(pub Arc<InputFile>);

impl Partition for FilePartition {
    fn id(&self) -> &str {
        &self.0.id
    }

    fn name(&self) -> String {
        self.0.path().display().to_string()
    }

    fn open(&self, from: Option<&Position>) -> Result<Box<dyn Reader>, Error> {
        let handle = Arc::clone(&lock(&self.0.state).handle);
        let (file, mark) = (Arc::clone(&self.0), self.0.mark_at(from)?);
        Ok(Box::new(FileReader { file, handle, mark, cutter: None, displacements: 0 }))
    }

    fn keep(&self, position: Position) -> Option<Position> {
        let Ok(mark) = self.0.mark_at(Some(&position)) else { return Some(position) };
        lock(&self.0.state).note_taken(&mark);
        None
    }

    fn position(&self, taken: Option<Position>) -> Option<Position> {
        self.0.mark_at(taken.as_ref()).map_or(taken, |mark| Some(self.0.position_of(mark)))
    }

    fn is_seekable(&self) -> bool {
        // Unpacking a large file again each time that it grows would take quadratic time.
        let has_grown = lock(&self.0.state).grew_at.is_some();
        !has_grown || self.reader_bytes().is_some()
    }

    fn reader_bytes(&self) -> Option<usize> {
        let (handle, size) = {
            let state = lock(&self.0.state);
            (Arc::clone(&state.handle), state.stamp.size)
        };
        // A page of a table and the window of zstd hold unpacked bytes, of which the format allows a few megabytes.
        let unpacked = size.saturating_mul(4).min(8 << 20) as usize;
        let packing = || {
            Packing::of(&handle.bytes_at(0, 4).unwrap_or_default(), self.0.settings.wanted.options.encoding)
        };
        let (bytes, can_seek) = match self.0.format {
            Format::Parquet => (unpacked, true),
            Format::ArrowFile | Format::ArrowStream => (unpacked, false),
            Format::Text(_) => match packing() {
                Packing::None => (0, true),
                Packing::Zstd => (unpacked + (256 << 10), false),
                Packing::Other => (64 << 10, false),
            },
        };
        (can_seek || size <= CHEAP_TO_REREAD).then_some(bytes)
    }

    fn is_being_written(&self) -> bool {
        self.0.is_being_written()
    }

    fn is_unfinished(&self) -> bool {
        !self.0.as_known(true, false).is_finished
    }

    fn weight(&self) -> Option<u64> {
        Some(lock(&self.0.state).stamp.size)
    }
}

struct FileReader {
    file: Arc<InputFile>,
    handle: Arc<Handle>,
    /// The end of the last piece.
    mark: Mark,
    cutter: Option<AnyCutter>,
    displacements: u32,
}

enum AnyCutter {
    Text(Box<Cutter>),
    Table(Box<TableCutter>, Stamp),
}

impl Reader for FileReader {
    fn read(&mut self, bytes: usize) -> Result<Read, Error> {
        let (presence, listed) = {
            let state = lock(&self.file.state);
            // No scan looks for a file that is gone, so nothing would end the wait.
            if state.is_suspect && !matches!(state.presence, Presence::Removed | Presence::Overwritten) {
                return Ok(Read::Pending);
            }
            if !Arc::ptr_eq(&state.handle, &self.handle) {
                (self.handle, self.cutter) = (Arc::clone(&state.handle), None);
                self.mark = state.locate(std::mem::take(&mut self.mark));
            }
            (state.presence, state.stamp)
        };
        let settings = Arc::clone(&self.file.settings);
        let is_gone = matches!(presence, Presence::Removed | Presence::Overwritten);
        let last = settings.mode == Mode::Finite || is_gone;
        let outcome = match presence {
            Presence::Unlisted => Ok(None),
            Presence::Overwritten => Err(self.failed(displaced())),
            // A followed file is opened all the same, so that rows which are added just before its removal are read.
            _ if settings.mode != Mode::Follow && self.mark.is_end_of(listed) => Ok(None),
            _ => self.next_piece(bytes, last),
        };
        // Without checksums of what was read, there is nothing to find the file by.
        let can_be_found = settings.durable || settings.mode != Mode::Finite;
        match outcome {
            Ok(piece) => {
                self.displacements = 0;
                let mut state = lock(&self.file.state);
                if Arc::ptr_eq(&state.handle, &self.handle) {
                    // A copy that has grown no longer ends where it did.
                    state.copy_end.take_if(|end| self.mark.offset > end.offset);
                }
                state.note_read(&self.mark);
                if let Some(piece) = piece {
                    state.unfinished_row = None;
                    return Ok(Read::Piece(piece));
                }
            }
            Err(Error::Io { source, .. }) if is_displaced(&source) && is_gone => {
                if !self.mark.done || self.mark.stamp.is_none_or(|read| read.size < listed.size) {
                    return Err(gone_unread(&self.handle.path()));
                }
            }
            Err(Error::Io { source, .. })
                if is_displaced(&source) && can_be_found && self.displacements < MOST_DISPLACEMENTS =>
            {
                (self.cutter, self.displacements) = (None, self.displacements + 1);
                lock(&self.file.state).is_suspect = true;
                settings.inbox.report_displaced();
                return Ok(Read::Pending);
            }
            Err(error) => return Err(error),
        }
        Ok(if last { Read::End } else { Read::CaughtUp })
    }
}

impl FileReader {
    fn next_piece(&mut self, bytes: usize, last: bool) -> Result<Option<Box<dyn Piece>>, Error> {
        let stamp = self.handle.stamp().map_err(|error| self.failed(error))?;
        // Two writes can share a time stamp, but an append always changes the size.
        if self.mark.is_end_of(stamp) {
            return Ok(None);
        }
        // The source decides whether a file that has shrunk is still the same, as it may have lost unread rows.
        let listed = lock(&self.file.state).stamp;
        if stamp.identity == listed.identity && stamp.size < listed.size {
            return Err(self.failed(displaced()));
        }
        let name = self.handle.path().display().to_string();
        if matches!(&self.cutter, Some(AnyCutter::Table(_, opened)) if *opened != stamp) {
            self.cutter = None;
        }
        if self.cutter.is_none() {
            self.cutter = self.open_cutter(&name, stamp, last)?;
        }
        let unfinished = match &mut self.cutter {
            None => Some((name, false)),
            Some(AnyCutter::Table(cutter, _)) => match cutter.step(bytes)? {
                Some(piece) => {
                    self.mark = piece.end.clone();
                    self.cutter.take_if(|_| piece.end.done);
                    return Ok(Some(piece));
                }
                None => None,
            },
            Some(AnyCutter::Text(cutter)) => match cutter.step(bytes, last, name, Some(stamp))? {
                Step::Piece(piece) => {
                    self.mark = piece.end.clone();
                    return Ok(Some(piece));
                }
                Step::Dry { waiting: true } => Some(cutter.unfinished_row()),
                Step::Dry { waiting: false } | Step::Pending => None,
            },
        };
        (self.mark.done, self.mark.stamp) = (unfinished.is_none(), Some(stamp));
        self.wait_for(unfinished, stamp.size);
        Ok(None)
    }

    fn open_cutter(&self, name: &str, stamp: Stamp, last: bool) -> Result<Option<AnyCutter>, Error> {
        let (InputFile { format, settings, .. }, wanted) = (&*self.file, self.file.wanted());
        let extension = Some(Kind { format: *format, compression: None }.extension());
        let mut from =
            Mark { path: name.to_owned(), format: extension, stamp: Some(stamp), ..self.mark.clone() };
        if let Format::Text(format) = *format {
            let feed = unpacked(FileFeed::new(Arc::clone(&self.handle)), format, wanted.options.encoding);
            let cutter = Cutter::new(feed, format, wanted, from, settings.durable);
            return Ok(Some(AnyCutter::Text(Box::new(cutter))));
        }
        if settings.durable || settings.mode != Mode::Finite {
            // A table is summed once, however often it is opened.
            let known = self.file.as_known(true, false);
            from.seen = match known.stamp == stamp && known.seen.length == stamp.size {
                true => known.seen,
                false => Seen::of_table(&self.handle, stamp.size).map_err(|error| self.failed(error))?,
            };
        }
        let before = &self.mark.seen;
        if before.length > 0 && (before.length, before.tail) != (from.seen.length, from.seen.tail) {
            return Err(self.failed(displaced()));
        }
        let cutter = TableCutter::open(&self.handle, *format, &wanted, from, last)?;
        Ok(cutter.map(|cutter| AnyCutter::Table(Box::new(cutter), stamp)))
    }

    /// `unfinished` is the place of the row or footer that has no end yet, and whether it has several lines.
    fn wait_for(&self, unfinished: Option<(String, bool)>, file_size: u64) {
        let mut state = lock(&self.file.state);
        let Some((location, has_lines)) = unfinished else {
            state.unfinished_row = None;
            return;
        };
        match self.file.settings.mode {
            Mode::KeepOpen => tracing::warn!(
                "{location} ends in a half-written row or footer, which waits for the next run{}",
                if has_lines {
                    "; if it is whole, look for a quote or bracket that is never closed"
                } else {
                    ""
                }
            ),
            Mode::Follow if matches!(self.file.format, Format::Text(_)) => {
                let new = || UnfinishedRow {
                    location,
                    since: Instant::now(),
                    file_size,
                    is_stuck: false,
                    has_warned: false,
                };
                let row = state.unfinished_row.get_or_insert_with(|| Box::new(new()));
                row.is_stuck |= has_lines || file_size > row.file_size;
            }
            Mode::Follow | Mode::Finite => {}
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("read", &self.handle.path())(error)
    }
}
