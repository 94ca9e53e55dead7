//! Why a run ended early.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The call was wrong, and nothing was done.
    #[error("{0}")]
    Usage(String),
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    /// Input that cannot be read as what it should be.
    #[error("{location}: {reason}")]
    Data { location: String, reason: String },
    /// Whoever read standard output has had enough.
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

    /// For `map_err`: `cannot <action> <path>: <cause>`.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}
