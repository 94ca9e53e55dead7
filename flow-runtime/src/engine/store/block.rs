//! What a store gives to a checkpoint and takes from one: some keys, each with all its state and timers.
//!
//! A block replaces whatever earlier ones say of its keys, so a key with neither state nor timers is removed.

use arrow::array::RecordBatch;
use flow_core::row::value::tracked::Path;
use serde::{Deserialize, Serialize};

use super::timers::QueuedTimer;
use crate::size::row_bytes;

pub(crate) const TIMER_BYTES: usize = 26;

/// `K` is the list of keys, which is borrowed from the store while a block is written.
pub(crate) struct Block<K> {
    pub keys: K,
    pub states: Vec<StateBlock>,
    pub timers: Vec<TimerBlock>,
    /// They are in the order of their keys. Either every key has some, or none has.
    pub marks: Vec<Mark>,
}

/// A large collection in a block.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// The position of its key.
    pub key: u32,
    pub state: String,
    pub path: Path,
    pub is_map: bool,
    /// For a patch, which has only the changes: where the collection was in the key's previous form.
    pub from: Option<Path>,
}

impl<K> Block<K> {
    /// About how many bytes a key that has marks takes. Such keys differ too much in size for an average.
    pub(crate) fn bytes_of(&self, key: u32, key_bytes: usize) -> usize {
        const MARK_BYTES: usize = 128;
        fn count<T>(sorted: &[T], key: u32, of: impl Fn(&T) -> u32) -> usize {
            sorted.partition_point(|it| of(it) <= key) - sorted.partition_point(|it| of(it) < key)
        }
        let timers: usize = self.timers.iter().map(|stream| count(&stream.timers, key, |it| it.0)).sum();
        let value = |state: &StateBlock| {
            state.keys.binary_search(&key).map(|row| row_bytes(&state.rows, row..row + 1))
        };
        let values: usize = self.states.iter().flat_map(value).sum();
        key_bytes + values + timers * TIMER_BYTES + count(&self.marks, key, |it| it.key) * MARK_BYTES
    }
}

pub(crate) struct StateBlock {
    pub name: String,
    /// The position in the block of each row's key, ascending.
    pub keys: Vec<u32>,
    pub rows: RecordBatch,
}

pub(crate) struct TimerBlock {
    pub stream: String,
    /// Each timer comes after the position of its key and its trigger.
    pub timers: Vec<(u32, u64, QueuedTimer)>,
}
