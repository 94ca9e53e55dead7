//! From rows to a connector's sink: a `writer` for each of the run's `outputs`, and key order for exported states.
//!
//! A writer only stages what it wrote. A checkpoint's commit publishes it (`checkpoint/commit.rs`).

mod outputs;
mod sorted_runs;
mod sorter;
mod writer;

pub(super) use outputs::{Outputs, write_table};
pub(super) use sorted_runs::{Emit, PART_BYTES, RunPart, comparable, key_order, merge_runs};
pub(super) use sorter::Sorter;
pub(super) use writer::OutputWriter;
