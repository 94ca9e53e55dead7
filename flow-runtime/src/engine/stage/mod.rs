//! One computation at run time.
//!
//! A [`Stage`] (`computation`) spreads its keys over shards, one for each worker. A [`Shard`] joins an operator to a
//! keyed store, and a `task` is what it does in one pass of one round. In an `ordered` computation, rows are
//! `waiting` in their shard until the watermark has passed them.

mod computation;
mod export;
mod ordered;
mod passthrough;
mod shard;
mod task;
mod turns;
mod waiting;

pub(super) use computation::Stage;
pub(crate) use export::TimerRows;
pub(super) use shard::Shard;
pub(super) use task::LONGEST_CHAIN;
pub(super) use waiting::WaitingPart;
