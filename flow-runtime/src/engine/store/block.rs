//! What a store gives to a checkpoint and takes from one: some keys, each with all its state and timers.
//!
//! A block replaces whatever earlier ones say of its keys, so a key with neither state nor timers is removed.

use arrow::array::RecordBatch;

use super::timers::QueuedTimer;

/// `K` is the list of keys, which is borrowed from the store while a block is written.
pub(crate) struct Block<K> {
    pub keys: K,
    pub states: Vec<StateBlock>,
    pub timers: Vec<TimerBlock>,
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
