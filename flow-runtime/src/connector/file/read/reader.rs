//! Reads one file, through the renames and copies that the source finds.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cursor::{Checksums, FileCursor};
use super::file::{InputFile, Presence, UnfinishedRow, gone_unread};
use super::handle::{FileHandle, FileStat, displaced, is_displaced};
use super::stream::FileStream;
use super::table::TableChunker;
use super::text::{TextChunker, TextRead};
use crate::connector::input::{Mode, Partition, Piece, Position, Read, Reader};
use crate::error::{Error, ErrorLocation};
use crate::format::{ByteRanges, Format, Packing};
use crate::system::{lock, since_epoch};

const IDLE_AFTER: Duration = Duration::from_secs(10);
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
        let (file, cursor) = (Arc::clone(&self.0), self.0.cursor_at(from)?);
        Ok(Box::new(FileReader { file, handle, cursor, chunker: None, displacements: 0 }))
    }

    fn keep(&self, position: Position) -> Option<Position> {
        let Ok(cursor) = self.0.cursor_at(Some(&position)) else { return Some(position) };
        lock(&self.0.state).note_taken(&cursor);
        None
    }

    fn position(&self, taken: Option<Position>) -> Option<Position> {
        self.0.cursor_at(taken.as_ref()).map_or(taken, |cursor| Some(self.0.position_of(cursor)))
    }

    fn is_seekable(&self) -> bool {
        // Unpacking a large file again each time that it grows would take quadratic time.
        let has_grown = lock(&self.0.state).grew_at.is_some();
        !has_grown || self.reader_bytes().is_some()
    }

    fn reader_bytes(&self) -> Option<usize> {
        let (handle, size) = {
            let state = lock(&self.0.state);
            (Arc::clone(&state.handle), state.stat.size)
        };
        // A page of a table and the window of zstd hold unpacked bytes, of which the format allows a few megabytes.
        let unpacked = size.saturating_mul(4).min(8 << 20) as usize;
        let packing = || {
            Packing::of(&handle.bytes_at(0, 4).unwrap_or_default(), self.0.settings.wanted.options.encoding)
        };
        let (bytes, can_seek) = match self.0.format {
            Format::Parquet => (unpacked, true),
            Format::ArrowFile | Format::ArrowStream | Format::Avro => (unpacked, false),
            Format::Text(_) => match packing() {
                Packing::None => (0, true),
                Packing::Zstd => (unpacked + (256 << 10), false),
                Packing::Other => (64 << 10, false),
            },
        };
        (can_seek || size <= CHEAP_TO_REREAD).then_some(bytes)
    }

    fn is_being_written(&self) -> bool {
        let (state, idle_after) = (lock(&self.0.state), self.0.settings.options.idle_after);
        match self.0.settings.mode {
            Mode::Follow => state.grew_at.is_some_and(|at| at.elapsed() < idle_after.unwrap_or(IDLE_AFTER)),
            Mode::KeepOpen => idle_after
                .is_some_and(|idle_after| since_epoch().saturating_sub(state.stat.modified()) < idle_after),
            Mode::Finite => false,
        }
    }

    fn is_unfinished(&self) -> bool {
        !self.0.as_known(true, false).is_finished
    }

    fn weight(&self) -> Option<u64> {
        Some(lock(&self.0.state).stat.size)
    }
}

struct FileReader {
    file: Arc<InputFile>,
    handle: Arc<FileHandle>,
    /// The end of the last piece.
    cursor: FileCursor,
    chunker: Option<Chunker>,
    displacements: u32,
}

enum Chunker {
    Text(Box<TextChunker>),
    Table(Box<TableChunker>, FileStat),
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
                (self.handle, self.chunker) = (Arc::clone(&state.handle), None);
                self.cursor = state.locate(std::mem::take(&mut self.cursor));
            }
            (state.presence, state.stat)
        };
        let settings = Arc::clone(&self.file.settings);
        let is_gone = matches!(presence, Presence::Removed | Presence::Overwritten);
        let last = settings.mode == Mode::Finite || is_gone;
        let outcome = match presence {
            Presence::Unlisted => Ok(None),
            Presence::Overwritten => Err(self.failed(displaced())),
            // A followed file is opened all the same, so that rows which are added just before its removal are read.
            _ if settings.mode != Mode::Follow && self.cursor.is_end_of(listed) => Ok(None),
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
                    state.copy_end.take_if(|end| self.cursor.offset > end.offset);
                }
                state.note_read(&self.cursor);
                if let Some(piece) = piece {
                    state.unfinished_row = None;
                    return Ok(Read::Piece(piece));
                }
            }
            Err(Error::Io { source, .. }) if is_displaced(&source) && is_gone => {
                if !self.cursor.done || self.cursor.stat.is_none_or(|read| read.size < listed.size) {
                    return Err(gone_unread(&self.handle.path()));
                }
            }
            Err(Error::Io { source, .. })
                if is_displaced(&source) && can_be_found && self.displacements < MOST_DISPLACEMENTS =>
            {
                (self.chunker, self.displacements) = (None, self.displacements + 1);
                lock(&self.file.state).is_suspect = true;
                settings.queue.post(|it| it.displaced = true);
                return Ok(Read::Pending);
            }
            Err(error) => return Err(error),
        }
        Ok(if last { Read::End } else { Read::CaughtUp })
    }
}

impl FileReader {
    fn next_piece(&mut self, bytes: usize, last: bool) -> Result<Option<Box<dyn Piece>>, Error> {
        let stat = self.handle.stat().map_err(|error| self.failed(error))?;
        // Two writes can share a time stamp, but an append always changes the size.
        if self.cursor.is_end_of(stat) {
            return Ok(None);
        }
        // The source decides whether a file that has shrunk is still the same, as it may have lost unread rows.
        let listed = lock(&self.file.state).stat;
        if stat.identity == listed.identity && stat.size < listed.size {
            return Err(self.failed(displaced()));
        }
        let name = self.handle.path().display().to_string();
        if matches!(&self.chunker, Some(Chunker::Table(_, opened)) if *opened != stat) {
            self.chunker = None;
        }
        if self.chunker.is_none() {
            self.chunker = self.open_chunker(&name, stat, last)?;
        }
        let unfinished = match &mut self.chunker {
            None => Some((name.into(), false)),
            Some(Chunker::Table(chunker, _)) => match chunker.step(bytes)? {
                Some(piece) => {
                    self.cursor = piece.end.clone();
                    self.chunker.take_if(|_| piece.end.done);
                    return Ok(Some(piece));
                }
                None => None,
            },
            Some(Chunker::Text(chunker)) => match chunker.step(bytes, last, name, Some(stat))? {
                TextRead::Piece(piece) => {
                    self.cursor = piece.end.clone();
                    return Ok(Some(piece));
                }
                TextRead::CaughtUp { waiting: true } => Some(chunker.unfinished_row()),
                TextRead::CaughtUp { waiting: false } | TextRead::Pending => None,
            },
        };
        (self.cursor.done, self.cursor.stat) = (unfinished.is_none(), Some(stat));
        self.wait_for(unfinished, stat.size);
        Ok(None)
    }

    fn open_chunker(&self, name: &str, stat: FileStat, last: bool) -> Result<Option<Chunker>, Error> {
        let (InputFile { format, settings, .. }, wanted) = (&*self.file, self.file.wanted());
        let mut from = FileCursor { path: name.to_owned(), stat: Some(stat), ..self.cursor.clone() };
        from.format = Some(format.name().to_owned());
        if let Format::Text(format) = *format {
            let stream = FileStream::new(Arc::clone(&self.handle));
            let chunker = TextChunker::new(stream, format, wanted, from, settings.durable);
            return Ok(Some(Chunker::Text(Box::new(chunker))));
        }
        if settings.durable || settings.mode != Mode::Finite {
            // A table's checksums are computed once, however often it is opened.
            let known = self.file.as_known(true, false);
            from.seen = match known.stat == stat && known.seen.length == stat.size {
                true => known.seen,
                false => Checksums::of_table(&self.handle, stat.size).map_err(|error| self.failed(error))?,
            };
        }
        let before = &self.cursor.seen;
        if before.length > 0 && (before.length, before.tail) != (from.seen.length, from.seen.tail) {
            return Err(self.failed(displaced()));
        }
        let chunker = TableChunker::open(&self.handle, *format, &wanted, from, last)?;
        Ok(chunker.map(|chunker| Chunker::Table(Box::new(chunker), stat)))
    }

    /// `unfinished` says where the row or footer is that has no end yet, and whether it has several lines.
    fn wait_for(&self, unfinished: Option<(ErrorLocation, bool)>, file_size: u64) {
        let mut state = lock(&self.file.state);
        let Some((location, has_lines)) = unfinished else {
            state.unfinished_row = None;
            return;
        };
        match self.file.settings.mode {
            Mode::KeepOpen => {
                let hint =
                    has_lines.then_some("; if it is whole, look for a quote or bracket that is never closed");
                let hint = hint.unwrap_or_default();
                tracing::warn!(
                    "{location} ends in a half-written row or footer, which waits for the next run{hint}"
                );
            }
            Mode::Follow if matches!(self.file.format, Format::Text(_)) => {
                let since = Instant::now();
                let new = UnfinishedRow { location, since, file_size, is_stuck: false, has_warned: false };
                let row = state.unfinished_row.get_or_insert_with(|| Box::new(new));
                row.is_stuck |= has_lines || file_size > row.file_size;
            }
            Mode::Follow | Mode::Finite => {}
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("read", &self.handle.path())(error)
    }
}
