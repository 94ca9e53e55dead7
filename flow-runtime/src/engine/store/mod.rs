//! What a computation keeps for its keys. [`KeyedStore`] owns it all, and the other files are its parts.
//!
//! A key is encoded as bytes (`key_codec`) and given a slot number (`key_table`), which indexes its bytes (`key_cells`),
//! its state, its timers (`timers`) and what is known of its changes (`dirty`, `large`). `key_index` and `word_index` find
//! a key's slot. `lookup` has the tables that handlers look rows up in.

mod block;
mod dirty;
mod free_slots;
mod key_cells;
mod key_codec;
mod key_index;
mod key_table;
mod keyed;
mod large;
mod lookup;
mod row_keys;
mod timers;
mod word_index;

pub(super) use block::{Block, Mark, StateBlock, TIMER_BYTES, TimerBlock};
pub(super) use key_codec::{KeyCodec, KeyList, Keys};
pub(super) use key_table::KeyTable;
pub(super) use keyed::{KeyedStore, StoreLayout};
pub(super) use lookup::{LookupJoin, LookupTable};
pub(super) use row_keys::RowKeys;
pub(super) use timers::QueuedTimer;
