//! One computation at run time.
//!
//! A [`Stage`] (`computation`) spreads its keys over shards, one for each worker. A [`Shard`] joins an operator to a
//! keyed store, and a `task` is what it does in one pass of one round.

mod computation;
mod export;
mod passthrough;
mod shard;
mod task;

pub(super) use computation::Stage;
pub(crate) use export::TimerRows;
pub(super) use shard::Shard;
pub(super) use task::LONGEST_CHAIN;
