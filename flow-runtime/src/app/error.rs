//! The error that a program sees.

use std::sync::Arc;
use std::{fmt, io};

use crate::error::{Error, ErrorLocation, RecordNumber};

/// Why a run did not start, why it ended early, or why a row was not sent or received.
///
/// It prints as the command line would print it. A run's failure is given to all who wait for the run, so it can be
/// cloned.
#[derive(Clone)]
pub struct RunError(Arc<Error>);

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call was wrong, and nothing was done: an unknown name, say, or options that exclude each other.
    Usage,
    /// The spec is wrong, or the handlers do not fit it or each other.
    Spec,
    /// The row type of a sender or a receiver does not fit its stream.
    RowType,
    /// A row cannot be read as what it should be, or is late in a run that refuses late rows.
    Data,
    /// A handler has failed, panicked or rejected a row.
    Handler,
    /// An input or an output cannot be used as it is.
    Connector,
    /// A call to the operating system has failed.
    Io,
    /// The sender's input is closed, or the run has ended without a failure.
    Closed,
    /// Any other failure. Later versions may give some of these a kind of their own.
    Other,
}

impl RunError {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        match self.inner() {
            Error::Usage(_) | Error::Name { .. } => ErrorKind::Usage,
            Error::Spec(_) => ErrorKind::Spec,
            Error::RowType { .. } => ErrorKind::RowType,
            Error::Data { .. } => ErrorKind::Data,
            Error::Handler { .. } => ErrorKind::Handler,
            Error::Connector { .. } => ErrorKind::Connector,
            Error::Io { .. } | Error::OutputClosed => ErrorKind::Io,
            Error::Closed(_) => ErrorKind::Closed,
            Error::Failed(_) => ErrorKind::Other,
        }
    }

    /// The file, topic, input or output at fault. For a handler's failure, it is where the row was read.
    pub fn place(&self) -> Option<&str> {
        match self.inner() {
            Error::Io { path, .. } => path.to_str(),
            Error::Name { name, .. } => Some(name),
            _ => self.location().map(|location| &*location.name),
        }
    }

    /// The row at fault, within [`place`](Self::place).
    pub fn row(&self) -> Option<RecordNumber> {
        self.location()?.record
    }

    /// The column at fault; the first, if there are several.
    pub fn column(&self) -> Option<&str> {
        self.location()?.column.as_deref()
    }

    /// The id of the computation whose handler has failed.
    pub fn computation(&self) -> Option<&str> {
        if let Error::Handler { computation, .. } = self.inner() { Some(computation) } else { None }
    }

    /// What the operating system said.
    pub fn io_error(&self) -> Option<&io::Error> {
        if let Error::Io { source, .. } = self.inner() { Some(source) } else { None }
    }

    /// What a [`Source`](crate::connector::Source) or a [`Sink`](crate::connector::Sink) returned, to be downcast.
    pub fn connector_error(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        if let Error::Connector { cause, .. } = self.inner() { cause.as_deref() } else { None }
    }

    pub(crate) fn inner(&self) -> &Error {
        &self.0
    }

    fn location(&self) -> Option<&ErrorLocation> {
        match self.inner() {
            Error::Data { location, .. }
            | Error::Connector { location, .. }
            | Error::RowType { location, .. } => Some(location),
            Error::Handler { location, .. } => location.as_ref(),
            _ => None,
        }
    }
}

#[doc(hidden)]
impl From<Error> for RunError {
    fn from(error: Error) -> Self {
        Self(Arc::new(error))
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A `main` that returns an error prints this form, so it is the message too.
impl fmt::Debug for RunError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for RunError {}
