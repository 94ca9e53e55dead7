//! From an input's partitions to steps.
//!
//! Worker threads read, decode and route ahead (`read_ahead`, `batch`, `handling`, `output`). The planning thread only cuts
//! what they made into steps (`cursor`, `driver`), by rules that no timing can affect.

mod batch;
mod context;
mod cursor;
mod driver;
mod handling;
mod output;
mod partitions;
mod read_ahead;
mod rejects;
mod survey;
mod watermark;

pub(super) use driver::{SourceDriver, SourceSetup, StepOutcome};
pub(super) use rejects::{rejects_batch, rejects_schema};
