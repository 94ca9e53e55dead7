//! Why a run ended early.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// The variant is the error's kind.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The call was wrong, and nothing was done.
    #[error("{0}")]
    Usage(String),
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    /// Input that cannot be read as what it should be.
    #[error("{location}: {reason}")]
    Data { location: ErrorLocation, reason: String },
    /// A file or topic cannot be used as it is. The message names it.
    #[error("{message}")]
    Connector { location: ErrorLocation, message: String },
    /// A handler has failed, panicked or rejected a row. The message names both.
    #[error("{message}")]
    Handler { computation: Box<str>, location: Option<ErrorLocation>, message: String },
    /// The reader of standard output has closed it.
    #[error("standard output was closed")]
    OutputClosed,
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// A closed standard output is a success only if it was the one output, since the others are left unfinished.
    pub(crate) fn among_outputs(self, count: usize) -> Self {
        match self {
            Self::OutputClosed if count > 1 => Self::Failed(
                "standard output was closed before the end, so the other outputs are not complete; to get them, run \
                 again with a reader that takes every row, or without `-`"
                    .to_owned(),
            ),
            other => other,
        }
    }

    pub(crate) fn data(location: impl Into<ErrorLocation>, reason: impl Into<String>) -> Self {
        Self::Data { location: location.into(), reason: reason.into() }
    }

    pub(crate) fn connector(name: impl fmt::Display, message: String) -> Self {
        Self::Connector { location: name.to_string().into(), message }
    }

    /// For `map_err`: `cannot <action> <path>: <cause>`.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}

/// Where in the data an error lies. It prints as `hits.csv, line 12`, since the reason names the column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ErrorLocation {
    /// The file, pipe, topic or partition; or else a description of a row that has no such origin.
    pub name: String,
    pub record: Option<RecordNumber>,
    pub column: Option<Box<str>>,
}

/// Lines and rows count from 1, and bytes and a topic's offsets from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RecordNumber {
    #[error("line {0}")]
    Line(u64),
    #[error("row {0}")]
    Row(u64),
    #[error("byte {0}")]
    Byte(u64),
    #[cfg(feature = "kafka")]
    #[error("offset {0}")]
    Offset(i64),
    #[cfg(feature = "kafka")]
    #[error("from offset {0}")]
    FromOffset(i64),
}

impl ErrorLocation {
    pub(crate) fn new(name: &str, record: RecordNumber) -> Self {
        Self { name: name.to_owned(), record: Some(record), column: None }
    }

    pub(crate) fn in_column(self, column: Option<&str>) -> Self {
        Self { column: column.map(Into::into), ..self }
    }
}

impl From<String> for ErrorLocation {
    fn from(name: String) -> Self {
        Self { name, ..Self::default() }
    }
}

impl fmt::Display for ErrorLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)?;
        self.record.map_or(Ok(()), |record| write!(formatter, ", {record}"))
    }
}
