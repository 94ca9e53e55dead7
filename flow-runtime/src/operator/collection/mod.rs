//! What `MapState` and `ListState` keep for a key. A list is a map from numbers that count up.
//!
//! `sorted` is the map itself, `entries` adds what checkpoints and expiry need to it, `stored` is its form as a column,
//! and `column` holds one for each key.

mod column;
mod entries;
mod sorted;
mod stored;
#[cfg(test)]
mod tests;

pub use column::BoundCollection;
pub(crate) use column::{CollectionAccess, CollectionColumn};
pub use stored::{CollectionKey, CollectionValue};
pub(crate) use stored::{StoredCollection, default_name};
