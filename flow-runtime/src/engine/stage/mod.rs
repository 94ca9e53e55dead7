//! One computation at run time.
//!
//! A [`Stage`] (`computation`) spreads its keys over shards, one for each worker. A [`Shard`] joins an operator to a
//! keyed store, and a `task` is what it does in one pass of one round. In an `ordered` computation, rows are
//! `waiting` in their shard until the watermark has passed them. `export` and `timer_rows` show what the shards keep.

mod computation;
mod export;
mod ordered;
mod passthrough;
mod shard;
mod task;
mod timer_rows;
mod turns;
mod waiting;

pub(super) use computation::Stage;
pub(super) use shard::Shard;
pub(super) use task::LONGEST_CHAIN;
pub(crate) use timer_rows::TimerRows;
pub(super) use waiting::WaitingPart;
