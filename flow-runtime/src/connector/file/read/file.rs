//! One file as a partition: where it is, and how far it has been read.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::cursor::{FileCursor, FilePosition};
use super::handle::{FileHandle, FileStat};
use super::identity::KnownFile;
use super::listing::{ListedFile, Selection};
use super::watch::FileChangeQueue;
use crate::connector::file::FileOptions;
use crate::connector::input::{Mode, Position};
use crate::error::{Error, ErrorLocation};
use crate::format::{Format, ReadRequest};
use crate::setting::Setting;
use crate::system::lock;

/// A writer that is in the middle of a row finishes it well within this time.
const UNFINISHED_ROW_WARNING: Duration = Duration::from_secs(3);

/// What all partitions of a source share.
pub(super) struct SourceSettings {
    pub wanted: Arc<ReadRequest>,
    pub options: FileOptions,
    pub selections: Vec<Selection>,
    pub mode: Mode,
    pub durable: bool,
    pub queue: Arc<FileChangeQueue>,
}

/// What the source, the engine and the file's reader tell each other. One exists for every file of an input, however
/// long ago it was finished, so what few of them need is boxed.
pub(super) struct InputFile {
    /// The path at which it was first seen, numbered if another file has had that path.
    pub id: Box<str>,
    pub format: Format,
    pub settings: Arc<SourceSettings>,
    pub state: Mutex<FileState>,
    /// The name under which it was first seen, if `id` cannot hold that because it is not UTF-8.
    first_name: Option<Box<OsStr>>,
}

pub(super) struct FileState {
    /// The source replaces it when the content moves to another file.
    pub handle: Arc<FileHandle>,
    /// The file as the source last saw it.
    pub stat: FileStat,
    /// Which of the input's locations lists it.
    pub selection: Option<usize>,
    pub presence: Presence,
    /// A reader did not find what it had read, and waits for the source to look for it.
    pub is_suspect: bool,
    /// When this run last saw it grow.
    pub grew_at: Option<Instant>,
    /// Where the file ends, if it is a copy that was made before the last rows were written.
    pub copy_end: Option<Box<FileCursor>>,
    pub unfinished_row: Option<Box<UnfinishedRow>>,
    /// Where the engine last stood when it had no reader.
    taken: FileCursor,
    /// The furthest that a reader has come, if that is beyond `taken`.
    read: Option<Box<FileCursor>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Listed,
    /// Rotation has given it a name that the input does not cover. It is still read.
    RotatedOut,
    /// The command line no longer names it. Its position is kept for its return.
    Unlisted,
    /// It can be read to its end if it is still open.
    Removed,
    Overwritten,
}

/// A row at the end of a followed file that has no end yet.
pub(super) struct UnfinishedRow {
    pub location: ErrorLocation,
    pub since: Instant,
    pub file_size: u64,
    /// Text has been added, or a line has ended, without ending the row.
    pub is_stuck: bool,
    pub has_warned: bool,
}

impl InputFile {
    pub(super) fn new(id: String, file: &ListedFile, settings: &Arc<SourceSettings>) -> Self {
        let cursor = FileCursor { stat: Some(file.stat), done: file.stat.size == 0, ..FileCursor::default() };
        let first_name = file.path.file_name().filter(|name| name.to_str().is_none()).map(OsString::from);
        let position = FilePosition {
            cursor,
            raw_path: Some(file.path.clone().into()),
            first_name,
            rotated_out: file.selection.is_none(),
        };
        let new = Self::resume(id, position, file.format, settings);
        lock(&new.state).selection = file.selection;
        new
    }

    pub(super) fn resume(
        id: String,
        position: FilePosition,
        format: Format,
        settings: &Arc<SourceSettings>,
    ) -> Self {
        let FilePosition { cursor, raw_path, first_name, rotated_out } = position;
        let path = raw_path.map_or_else(|| PathBuf::from(&cursor.path), PathBuf::from);
        let stat = cursor.stat.unwrap_or_default();
        let state = Mutex::new(FileState {
            handle: FileHandle::new(path, stat.identity),
            stat,
            selection: None,
            presence: if rotated_out { Presence::RotatedOut } else { Presence::Listed },
            is_suspect: false,
            grew_at: None,
            copy_end: None,
            unfinished_row: None,
            taken: cursor.without_names(),
            read: None,
        });
        Self {
            id: id.into(),
            format,
            settings: Arc::clone(settings),
            state,
            first_name: first_name.map(Into::into),
        }
    }

    pub(super) fn path(&self) -> PathBuf {
        lock(&self.state).handle.path()
    }

    pub(super) fn as_known(&self, is_watched: bool, is_suspect: bool) -> KnownFile<'_> {
        let state = lock(&self.state);
        let cursor = state.locate(state.read.as_deref().unwrap_or(&state.taken).clone());
        let numbered = self.id.rsplit_once('#').filter(|(_, number)| number.parse::<u32>().is_ok());
        let first_path = Path::new(numbered.map_or(&*self.id, |(path, _)| path));
        KnownFile {
            path: state.handle.path(),
            first_name: self.first_name.as_deref().or(first_path.file_name()).unwrap_or_default(),
            format: self.format,
            stat: cursor.stat.unwrap_or(state.stat),
            seen: cursor.seen,
            is_finished: cursor.done,
            is_watched,
            was_listed: state.presence == Presence::Listed,
            is_suspect: is_suspect || state.is_suspect,
        }
    }

    /// Where the engine stands: at `position`, or else where it last stood.
    pub(super) fn cursor_at(&self, position: Option<&Position>) -> Result<FileCursor, Error> {
        let given = position.map(FilePosition::parse).transpose()?;
        let state = lock(&self.state);
        Ok(state.locate(given.map_or_else(|| state.taken.clone(), |given| given.cursor)))
    }

    pub(super) fn position_of(&self, cursor: FileCursor) -> Position {
        let (path, presence) = (self.path(), lock(&self.state).presence);
        let format = Some(self.format.name().to_owned());
        let position = FilePosition {
            cursor: FileCursor { path: path.display().to_string(), format, ..cursor },
            raw_path: path.to_str().is_none().then(|| path.into()),
            first_name: self.first_name.as_deref().map(OsString::from),
            rotated_out: presence == Presence::RotatedOut,
        };
        serde_json::to_value(position).expect("a position has only numbers and text")
    }

    /// The columns to read, with the values that `key=value` directories give.
    pub(super) fn wanted(&self) -> Arc<ReadRequest> {
        let SourceSettings { wanted, selections, .. } = &*self.settings;
        let selection = selections.get(lock(&self.state).selection.unwrap_or(0));
        selection.map_or_else(|| Arc::clone(wanted), |selection| selection.request_for(&self.path(), wanted))
    }

    pub(super) fn warn_if_stuck(&self) {
        if let Some(row) = &mut lock(&self.state).unfinished_row
            && row.is_stuck
            && row.since.elapsed() >= UNFINISHED_ROW_WARNING
            && !std::mem::replace(&mut row.has_warned, true)
        {
            tracing::warn!(
                "{}: this row is still unfinished although more text follows it, and all later rows of the file wait \
                 for it; look for a quote or bracket that is never closed",
                row.location
            );
        }
    }
}

impl FileState {
    /// Records how the file looks now, and says whether that has changed.
    pub(super) fn observe(&mut self, stat: FileStat, is_watched: bool) -> bool {
        if is_watched && stat.identity == self.stat.identity && stat.size > self.stat.size {
            self.grew_at = Some(Instant::now());
        }
        std::mem::replace(&mut self.stat, stat) != stat
    }

    pub(super) fn note_read(&mut self, cursor: &FileCursor) {
        let is_in_file = self.copy_end.as_ref().is_none_or(|end| cursor.offset <= end.offset);
        if is_in_file && cursor.offset >= self.read.as_deref().unwrap_or(&self.taken).offset {
            self.read = Some(Box::new(cursor.without_names()));
        }
    }

    pub(super) fn note_taken(&mut self, cursor: &FileCursor) {
        self.taken = cursor.without_names();
        self.read.take_if(|read| read.offset <= cursor.offset);
    }

    /// Notes that the file now looks like this, and still has nothing beyond what was read.
    pub(super) fn stay_finished(&mut self, stat: FileStat) {
        if stat != self.stat {
            self.read.get_or_insert_with(|| Box::new(self.taken.clone())).stat = Some(stat);
        }
    }

    /// Goes on in a copy that ends at `end`.
    pub(super) fn cut_short(&mut self, end: Box<FileCursor>) {
        self.read.take_if(|read| read.offset > end.offset);
        if self.taken.offset > end.offset {
            self.taken = FileCursor::clone(&end);
        }
        self.copy_end = Some(end);
    }

    /// Brings a cursor up to date with what the readers and the source have learned since it was made.
    pub(super) fn locate(&self, mut cursor: FileCursor) -> FileCursor {
        if let Some(end) = self.copy_end.as_deref().filter(|end| cursor.offset > end.offset) {
            cursor = end.clone();
        }
        match self.read.as_deref() {
            Some(read) if read.offset == cursor.offset => (cursor.done, cursor.stat) = (read.done, read.stat),
            Some(read) if read.offset > cursor.offset && cursor.seen.length == 0 => {
                // These show later whether an unread file is still the one that was listed.
                (cursor.seen.first_line, cursor.seen.last_line) = (read.seen.first_line, read.seen.last_line);
                cursor.done = false;
            }
            Some(read) if read.offset > cursor.offset => cursor.done = false,
            _ => {}
        }
        if !cursor.stat.is_some_and(|then| then.identity == self.stat.identity && then.size >= self.stat.size)
        {
            (cursor.done, cursor.stat) = (false, Some(self.stat));
        }
        cursor
    }
}

pub(in crate::connector) fn gone_unread(path: &Path) -> Error {
    let message = format!(
        "{path} is gone, and not all of its rows were read: put it back, or run with {drop} {path} to go on without \
         them",
        path = path.display(),
        drop = Setting::Drop
    );
    Error::connector(path.display(), message)
}

pub(in crate::connector) fn left_unread(path: &Path) -> Error {
    let message = format!(
        "{path} was read only in part, and is no longer an input: name it again, or run with {drop} {path} to go on \
         without its other rows",
        path = path.display(),
        drop = Setting::Drop
    );
    Error::connector(path.display(), message)
}

pub(super) fn changed_after_reading(path: &Path) -> Error {
    let message = format!(
        "{} has changed in the part that was already read: restore it, or give it a new name if all its rows are new, \
         or start again with a new state directory",
        path.display()
    );
    Error::connector(path.display(), message)
}
