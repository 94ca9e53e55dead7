//! Why a run ended early.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use flow_core::row::RowError;

/// The variant is the error's kind. Programs see it as a `RunError`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The call was wrong, and nothing was done.
    #[error("{0}")]
    Usage(String),
    /// A wrong call that concerns one input or output.
    #[error("{message}")]
    Name { name: String, message: String },
    /// The spec is wrong, or the handlers do not fit it.
    #[error("{0}")]
    Spec(String),
    /// The type of a sender or a receiver does not fit its stream.
    #[error("{message}")]
    RowType { location: ErrorLocation, message: String },
    /// Rows were sent to a run that takes no more.
    #[error("{0}")]
    Closed(String),
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    /// Input that cannot be read as what it should be.
    #[error("{location}: {reason}")]
    Data { location: ErrorLocation, reason: String },
    /// A file or topic cannot be used as it is. The message names it.
    #[error("{message}")]
    Connector {
        location: ErrorLocation,
        message: String,
        cause: Option<Box<dyn std::error::Error + Send + Sync>>,
    },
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

    pub(crate) fn name(name: &str, message: String) -> Self {
        Self::Name { name: name.to_owned(), message }
    }

    pub(crate) fn row_type(type_name: &str, stream: &str, error: &RowError) -> Self {
        let location = ErrorLocation::from(stream.to_owned()).in_column(error.column());
        Self::RowType {
            location,
            message: format!("the type `{type_name}` does not fit `{stream}`: {error}"),
        }
    }

    pub(crate) fn data(location: impl Into<ErrorLocation>, reason: impl Into<String>) -> Self {
        Self::Data { location: location.into(), reason: reason.into() }
    }

    pub(crate) fn connector(name: impl fmt::Display, message: String) -> Self {
        Self::Connector { location: name.to_string().into(), message, cause: None }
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

/// Which record of a file, a topic or another input is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordNumber {
    /// A line of text, counted from 1.
    Line(u64),
    /// A row, counted from 1.
    Row(u64),
    /// The record that starts at this byte, counted from 0.
    Byte(u64),
    /// An offset in a topic's partition.
    Offset(i64),
    /// Some record at or after this offset.
    FromOffset(i64),
}

impl fmt::Display for RecordNumber {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Row(row) => write!(formatter, "row {row}"),
            Self::Byte(byte) => write!(formatter, "byte {byte}"),
            Self::Offset(offset) => write!(formatter, "offset {offset}"),
            Self::FromOffset(offset) => write!(formatter, "from offset {offset}"),
        }
    }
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
