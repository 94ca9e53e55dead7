//! A position in a file, with enough about the bytes before it to know the file again.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::handle::{Handle, Stamp};
use crate::connector::source::Position;
use crate::error::Error;

/// How many bytes at each end of the consumed part have a checksum of their own.
pub(super) const WINDOW: usize = 1024;

/// This is stored in checkpoints: a new field needs a default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Mark {
    pub path: String,
    /// Bytes of unpacked text, or rows of a table, that lie before it.
    pub offset: u64,
    /// Line breaks that lie before it.
    pub lines: u64,
    /// Whether no record followed it when the file was as `stamp` says.
    pub done: bool,
    /// This and the stamp are absent for a pipe.
    pub format: Option<String>,
    pub stamp: Option<Stamp>,
    pub seen: Seen,
}

/// A mark as a checkpoint holds it, with what only the source knows of the file.
#[derive(Serialize, Deserialize)]
pub(super) struct FilePosition {
    #[serde(flatten)]
    pub mark: Mark,
    /// The exact path, where the mark's cannot be because it is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_path: Option<OsString>,
    /// Likewise, the name under which the file was first seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_name: Option<OsString>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rotated_out: bool,
}

impl FilePosition {
    pub(super) fn parse(position: &Position) -> Result<Self, Error> {
        Self::deserialize(position)
            .map_err(|error| Error::Failed(format!("a stored position is not one in a file: {error}")))
    }

    pub(super) fn to_position(&self) -> Position {
        serde_json::to_value(self).expect("a position has only numbers and text")
    }
}

/// Checksums of the first `length` bytes: the unpacked text that was consumed, or a table's whole file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Seen {
    pub length: u64,
    pub whole: Option<u32>,
    pub head: Window,
    pub tail: Window,
    /// Of the first and the last line of records. They tell an edited file from a new one of its name.
    pub first_line: Option<u32>,
    pub last_line: Option<u32>,
    /// Where the first line of records is, however long the header. It tells a short copy from another file.
    pub first_row: Option<(u32, Window)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Window {
    pub length: usize,
    crc: u32,
}

impl Window {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), crc: crc32fast::hash(bytes) }
    }

    pub(super) fn starts(self, bytes: &[u8]) -> bool {
        bytes.get(..self.length).is_some_and(|start| Self::of(start) == self)
    }
}

impl Mark {
    pub(super) fn from_position(position: &Position) -> Result<Self, Error> {
        Ok(FilePosition::parse(position)?.mark)
    }

    pub(super) fn to_position(&self) -> Position {
        serde_json::to_value(self).expect("a mark has only numbers and text")
    }

    /// A form to keep in memory, beside a file that knows its own name.
    pub(super) fn without_names(&self) -> Self {
        Self { path: String::new(), format: None, ..*self }
    }

    pub(super) fn path(&self) -> PathBuf {
        PathBuf::from(&self.path)
    }

    /// Whether the file, which is as `stamp` says, is known to hold nothing past the mark.
    pub(super) fn is_end_of(&self, stamp: Stamp) -> bool {
        self.done && self.stamp == Some(stamp)
    }
}

impl Seen {
    /// A larger table is known by its size, its first bytes and its footer, which describes all the rest.
    const WHOLE_TABLE: u64 = 8 << 20;
    const FOOTER: u64 = 64 << 10;

    pub(super) fn of_table(handle: &Arc<Handle>, size: u64) -> io::Result<Self> {
        let tail = if size <= Self::WHOLE_TABLE { size } else { Self::FOOTER };
        Ok(Self {
            length: size,
            head: Window::of(&handle.bytes_at(0, WINDOW)?),
            tail: Window::of(&handle.bytes_at(size - tail, tail as usize)?),
            ..Self::default()
        })
    }
}

/// The checksums of the lines that are not empty.
pub(super) fn line_checksums(bytes: &[u8]) -> impl DoubleEndedIterator<Item = u32> {
    bytes.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty()).map(crc32fast::hash)
}
