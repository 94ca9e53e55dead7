//! From an input's partitions to steps.
//!
//! Worker threads read, decode and route ahead (`reading`, `load`, `produce`). The planning thread only cuts
//! what they made into steps (`lane`, `feed`), by rules that no timing can affect.

mod feed;
mod lane;
mod load;
mod partitions;
mod produce;
mod reading;
mod rejects;
mod time;

pub(super) use feed::{Feed, Opening, Outcome};
pub(super) use rejects::{reject_of, rejects_batch, rejects_schema};
