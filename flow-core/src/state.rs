//! The names that collections and expiry have in specs and in stored state.

use serde::{Deserialize, Serialize};

/// The timer stream that removes what has expired from all states of a computation.
pub const EXPIRY: &str = "flow_expiry";

/// The column that has the event time of a value's or an entry's latest write.
pub const WRITTEN_AT: &str = "_written_at";

/// A state that is made of entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CollectionKind {
    /// A `MapState`.
    Map,
    /// A `ListState`.
    List,
}

impl CollectionKind {
    /// The name of the parameter's type for a state that is this collection, or none.
    pub const fn type_name(kind: Option<Self>) -> &'static str {
        match kind {
            Some(Self::Map) => "MapState",
            Some(Self::List) => "ListState",
            None => "State",
        }
    }
}
