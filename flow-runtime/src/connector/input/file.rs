//! One file as a partition.

use std::io;
use std::sync::{Arc, Mutex};

use super::feed::{FileFeed, is_compressed, unpacked};
use super::handle::{Handle, Stamp, displaced, is_displaced};
use super::lock;
use super::mark::{Mark, Seen};
use super::table::TableCutter;
use super::text::{Cutter, Step};
use super::watch::Inbox;
use crate::connector::format::{Format, Kind, Wanted};
use crate::connector::source::{Mode, Partition, Piece, Position, Read, Reader};
use crate::error::Error;

/// A file that can only be read from its start counts as seekable up to this size.
const CHEAP_TO_REREAD: u64 = 2 << 20;

/// What all partitions of a source share.
pub(super) struct Settings {
    pub wanted: Arc<Wanted>,
    pub mode: Mode,
    pub durable: bool,
    pub inbox: Arc<Inbox>,
}

/// What the source and the file's reader tell each other.
pub(super) struct InputFile {
    pub id: String,
    pub format: Format,
    pub wanted: Arc<Wanted>,
    pub settings: Arc<Settings>,
    pub state: Mutex<State>,
}

pub(super) struct State {
    /// The source replaces it when the content moves to another file.
    pub handle: Arc<Handle>,
    /// As the source last saw it.
    pub stamp: Stamp,
    pub presence: Presence,
    /// Where a reader last stood.
    pub mark: Option<Mark>,
    /// A reader did not find there what it had read.
    pub suspect: bool,
    /// A reader has reported the end, after the file had gone.
    pub ended: bool,
    /// Kept so that a table is summed once, however often it is opened.
    pub table_sums: Option<(Stamp, Seen)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Here,
    /// The file is a copy that was taken before the last rows were written, all of which were read.
    Spent,
    /// It has left its directory, but can be read to its end if it is still open.
    Gone,
}

pub(super) struct FilePartition(pub Arc<InputFile>);

impl Partition for FilePartition {
    fn id(&self) -> &str {
        &self.0.id
    }

    fn name(&self) -> String {
        lock(&self.0.state).handle.path().display().to_string()
    }

    fn open(&self, from: Option<&Position>) -> Result<Box<dyn Reader>, Error> {
        let mark = from.map(Mark::from_position).transpose()?.unwrap_or_default();
        let handle = Arc::clone(&lock(&self.0.state).handle);
        Ok(Box::new(FileReader { file: Arc::clone(&self.0), handle, mark, cutter: None }))
    }

    fn is_seekable(&self) -> bool {
        let (handle, size) = {
            let state = lock(&self.0.state);
            (Arc::clone(&state.handle), state.stamp.size)
        };
        let is_plain = |head: Vec<u8>| {
            let marked = encoding_rs::Encoding::for_bom(&head).map(|(encoding, _)| encoding);
            let encoding = marked.or(self.0.wanted.options.encoding).unwrap_or(encoding_rs::UTF_8);
            !is_compressed(&head) && encoding == encoding_rs::UTF_8
        };
        match self.0.format {
            _ if size <= CHEAP_TO_REREAD => true,
            Format::Parquet => true,
            Format::ArrowFile | Format::ArrowStream => false,
            Format::Text(_) => handle.bytes_at(0, 4).is_ok_and(is_plain),
        }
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
}

enum AnyCutter {
    Text(Box<Cutter>),
    Table(Box<TableCutter>, Stamp),
}

impl Reader for FileReader {
    fn read(&mut self, bytes: usize) -> Result<Read, Error> {
        let presence = {
            let state = lock(&self.file.state);
            if !Arc::ptr_eq(&state.handle, &self.handle) {
                self.handle = Arc::clone(&state.handle);
                self.cutter = None;
            }
            state.presence
        };
        let mode = self.file.settings.mode;
        let last = mode == Mode::Finite || presence == Presence::Gone;
        let outcome = match presence {
            Presence::Spent if self.mark.done => Ok(None),
            _ => self.next_piece(bytes, last),
        };
        match outcome {
            Ok(Some(piece)) => {
                lock(&self.file.state).mark = Some(self.mark.clone());
                return Ok(Read::Piece(piece));
            }
            Ok(None) => {}
            Err(Error::Io { source, .. }) if is_displaced(&source) && mode != Mode::Finite => {
                self.cutter = None;
                if presence != Presence::Here && !self.mark.done {
                    return Err(gone_unread(&self.handle.path().display().to_string()));
                }
                let mut state = lock(&self.file.state);
                (state.mark, state.suspect) = (Some(self.mark.clone()), true);
                self.file.settings.inbox.ask_for_rescan();
            }
            Err(error) => return Err(error),
        }
        if presence == Presence::Gone {
            lock(&self.file.state).ended = true;
            self.file.settings.inbox.ask_for_rescan();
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
        let name = self.handle.path().display().to_string();
        if matches!(&self.cutter, Some(AnyCutter::Table(_, opened)) if *opened != stamp) {
            self.cutter = None;
        }
        if self.cutter.is_none() {
            self.cutter = self.open_cutter(&name, stamp, last)?;
        }
        match &mut self.cutter {
            None => self.wait(&name),
            Some(AnyCutter::Table(cutter, _)) => {
                let Some(piece) = cutter.step(bytes)? else { return Ok(None) };
                self.mark = piece.end.clone();
                if self.mark.done {
                    self.cutter = None;
                }
                return Ok(Some(piece));
            }
            Some(AnyCutter::Text(cutter)) => match cutter.step(bytes, last, name.clone(), Some(stamp))? {
                Step::Piece(piece) => {
                    self.mark = piece.end.clone();
                    return Ok(Some(piece));
                }
                Step::Dry { waiting: true } => self.wait(&name),
                Step::Dry { waiting: false } | Step::Pending => self.mark.done = true,
            },
        }
        Ok(None)
    }

    fn open_cutter(&self, name: &str, stamp: Stamp, last: bool) -> Result<Option<AnyCutter>, Error> {
        let InputFile { format, wanted, settings, .. } = &*self.file;
        let extension = Some(Kind { format: *format, compression: None }.extension());
        let mut from =
            Mark { path: name.to_owned(), format: extension, stamp: Some(stamp), ..self.mark.clone() };
        if let Format::Text(format) = *format {
            let feed = unpacked(FileFeed::new(Arc::clone(&self.handle)), format, wanted.options.encoding);
            let cutter = Cutter::new(feed, format, Arc::clone(wanted), from, settings.durable);
            return Ok(Some(AnyCutter::Text(Box::new(cutter))));
        }
        if settings.durable || settings.mode != Mode::Finite {
            from.seen = self.table_sums(stamp).map_err(|error| self.failed(error))?;
        }
        let before = &self.mark.seen;
        if before.length > 0 && (before.length, before.tail) != (from.seen.length, from.seen.tail) {
            return Err(self.failed(displaced()));
        }
        let cutter = TableCutter::open(&self.handle, *format, wanted, from, last)?;
        Ok(cutter.map(|cutter| AnyCutter::Table(Box::new(cutter), stamp)))
    }

    fn table_sums(&self, stamp: Stamp) -> io::Result<Seen> {
        if let Some((_, seen)) = lock(&self.file.state).table_sums.filter(|(summed, _)| *summed == stamp) {
            return Ok(seen);
        }
        let seen = Seen::of_table(&self.handle, stamp.size)?;
        lock(&self.file.state).table_sums = Some((stamp, seen));
        Ok(seen)
    }

    fn wait(&mut self, name: &str) {
        self.mark.done = false;
        if self.file.settings.mode == Mode::KeepOpen {
            tracing::warn!("{name} ends in a half-written row or footer, which waits for the next run");
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("read", &self.handle.path())(error)
    }
}

pub(super) fn gone_unread(name: &str) -> Error {
    Error::Failed(format!(
        "{name} is gone, and not all of its rows were read: put it back, or start again with a new state directory"
    ))
}
