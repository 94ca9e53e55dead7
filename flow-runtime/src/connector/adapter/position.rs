//! What a checkpoint keeps for a source.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::connector::input::{Position, StoredPosition};
use crate::connector::retry::BoxError;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ResumePoint {
    /// The source's own position, or none at the beginning. It is JSON as text, so that `null` is a position too.
    pub source_position: Option<String>,
    /// How many records come before that position, as far as they were counted.
    pub before: u64,
    /// How many records after that position have been taken, good or bad.
    pub taken: u64,
}

impl ResumePoint {
    pub(super) fn of(position: &Position) -> Result<Self, BoxError> {
        Ok(Self::deserialize(position)?)
    }

    pub(super) fn to_position(&self) -> Position {
        serde_json::to_value(self).expect("it has only text keys")
    }
}

/// The two ends of one read.
pub(super) struct ReadSpan {
    /// Its `taken` says how many of the read's records an earlier run has taken.
    pub start: ResumePoint,
    pub end: ResumePoint,
    pub partition: Arc<str>,
}

impl ReadSpan {
    /// A source whose position stands still gives new rows after a restart, so none of those may be dropped.
    pub(super) fn within(&self, taken: u64) -> ResumePoint {
        match self.start.source_position == self.end.source_position {
            true => self.end.clone(),
            false => ResumePoint { taken, ..self.start.clone() },
        }
    }
}

/// Whether a stored partition is that of a source.
pub(in crate::connector) fn is_position(position: &StoredPosition) -> bool {
    Position::from(position.clone()).get("source_position").is_some()
}

/// Reads a position or a receipt.
pub(super) fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, BoxError> {
    serde_json::from_str(json).map_err(|error| {
        let wanted = std::any::type_name::<T>();
        format!("the checkpoint keeps `{json}` for it, which cannot be read as `{wanted}`: {error}").into()
    })
}
