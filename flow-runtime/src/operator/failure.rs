//! What comes back from a handler that fails.

use std::fmt::Display;

use flow_core::row::RowError;

/// Why a call stopped. One pointer wide, as every row's result may be one.
#[derive(Clone, Debug)]
pub struct Failure(Box<FailureDetails>);

#[derive(Clone, Debug)]
struct FailureDetails {
    message: String,
    row: Option<usize>,
    is_rejection: bool,
}

impl Failure {
    #[cold]
    pub(crate) fn new(message: impl Display) -> Self {
        Self(Box::new(FailureDetails { message: message.to_string(), row: None, is_rejection: false }))
    }

    #[cold]
    pub(crate) fn rejection(message: String) -> Self {
        Self(Box::new(FailureDetails { message, row: None, is_rejection: true }))
    }

    /// Whether the handler blames the row, so that the run could go on without it.
    pub(crate) fn is_rejection(&self) -> bool {
        self.0.is_rejection
    }

    /// Names the row, unless one is named already.
    pub(crate) fn at(mut self, row: Option<usize>) -> Self {
        self.0.row = self.0.row.or(row);
        self
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// The row of the input's batch that is at fault.
    pub(crate) fn row(&self) -> Option<usize> {
        self.0.row
    }
}

impl From<RowError> for Failure {
    #[cold]
    fn from(error: RowError) -> Self {
        Self::new(error.without_row()).at(error.row())
    }
}
