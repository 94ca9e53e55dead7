//! A position in a file, with enough about the bytes before it to know the file again.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::handle::{FileHandle, FileStat};
use crate::connector::input::Position;
use crate::error::Error;
use crate::format::ByteRanges;

/// How many bytes at each end of the consumed part have a checksum of their own.
pub(super) const BLOCK_BYTES: usize = 1024;

/// This is stored in checkpoints: a new field needs a default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::connector) struct FileCursor {
    pub path: String,
    /// Bytes of unpacked text, or rows of a table, that lie before it.
    pub offset: u64,
    /// Line breaks that lie before it.
    pub lines: u64,
    /// Whether no record followed it when the file was as `stat` says.
    pub done: bool,
    /// A pipe's cursor has neither a format nor a stat.
    pub format: Option<String>,
    #[serde(rename = "stamp")]
    pub stat: Option<FileStat>,
    pub seen: Checksums,
}

/// A cursor as a checkpoint holds it, with what only the source knows of the file.
#[derive(Serialize, Deserialize)]
pub(super) struct FilePosition {
    #[serde(flatten)]
    pub cursor: FileCursor,
    /// The exact path, where the cursor's cannot be because it is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_path: Option<OsString>,
    /// The name under which the file was first seen, if that is not UTF-8.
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
}

/// Checksums of the first `length` bytes: the unpacked text that was consumed, or a table's whole file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::connector) struct Checksums {
    pub length: u64,
    pub whole: Option<u32>,
    pub head: BlockChecksum,
    pub tail: BlockChecksum,
    /// The checksums of the first and the last line of records. They tell an edited file from a new one of its name.
    pub first_line: Option<u32>,
    pub last_line: Option<u32>,
    /// Where the first line of records is, however long the header. It tells a short copy from another file.
    pub first_row: Option<(u32, BlockChecksum)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::connector) struct BlockChecksum {
    pub length: usize,
    crc: u32,
}

impl BlockChecksum {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), crc: crc32fast::hash(bytes) }
    }

    pub(super) fn starts(self, bytes: &[u8]) -> bool {
        bytes.get(..self.length).is_some_and(|start| Self::of(start) == self)
    }
}

impl FileCursor {
    pub(super) fn to_position(&self) -> Position {
        serde_json::to_value(self).expect("a mark has only numbers and text")
    }

    /// A form to keep in memory, beside a file that knows its own name.
    pub(in crate::connector) fn without_names(&self) -> Self {
        Self { path: String::new(), format: None, ..*self }
    }

    /// Whether the file, which is as `stat` says, is known to hold nothing past the cursor.
    pub(super) fn is_end_of(&self, stat: FileStat) -> bool {
        self.done && self.stat == Some(stat)
    }
}

impl Checksums {
    /// A larger table is known by its size, its first bytes and its footer, which describes all the rest.
    const WHOLE_TABLE: u64 = 8 << 20;
    const FOOTER: u64 = 64 << 10;

    pub(super) fn of_table(handle: &Arc<FileHandle>, size: u64) -> io::Result<Self> {
        let tail = if size <= Self::WHOLE_TABLE { size } else { Self::FOOTER };
        Ok(Self {
            length: size,
            head: BlockChecksum::of(&handle.bytes_at(0, BLOCK_BYTES)?),
            tail: BlockChecksum::of(&handle.bytes_at(size - tail, tail as usize)?),
            ..Self::default()
        })
    }
}

/// The checksums of the lines that are not empty.
pub(super) fn line_checksums(bytes: &[u8]) -> impl DoubleEndedIterator<Item = u32> {
    bytes.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty()).map(crc32fast::hash)
}
