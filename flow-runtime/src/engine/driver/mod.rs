//! The planning thread.
//!
//! The `main_loop` decides when to work, wait and stop. Each time that it works, the `engine` has the `sources` fill a
//! round, the `dataflow` take it through the computations, and the `checkpointer` commit what is due.

mod budget;
mod checkpointer;
mod dataflow;
mod engine;
mod lateness;
mod main_loop;
mod receipts;
mod sources;

pub(crate) use engine::{Engine, IdleReason};
pub(crate) use main_loop::run;
