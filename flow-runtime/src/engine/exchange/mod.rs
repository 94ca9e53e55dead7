//! Rows on their way between computations.
//!
//! A `chunk` is a batch that knows which shard of each consumer owns each row. A `round` holds the rows of many
//! steps. What shards have `emitted` is put back into one `order` by `merge`, and `lineage` gives rows their ids.

mod chunk;
mod emitted;
mod envelope;
mod forward;
mod lineage;
mod merge;
mod order;
mod round;

pub(super) use chunk::{Chunk, Lineage, RecordLineage, RowRef, StepRows};
pub(super) use envelope::{KeyEnvelope, MessageEnvelope};
pub(super) use lineage::{timer_id, visit_id};
pub(super) use merge::merge;
pub(super) use order::{CauseKind, MOST_STEPS, Messages, OrderKey, ShardOutput};
pub(super) use round::{MaxTimeRow, Round};
