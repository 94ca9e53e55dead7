//! The embedded engine: runs a whole pipeline in this process.
//!
//! One thread plans (`driver`). It cuts the inputs into steps (`source`), gathers many steps into a round
//! (`exchange`), and takes the round through the computations (`stage`) in a fixed order (`graph`). Worker threads do
//! the rest: decoding ahead of the round, handlers and their keys within it (`store`), and encoding behind it (`sink`).
//! Nothing is in flight between two rounds, so that is where a `checkpoint` is taken.

mod batch;
mod checkpoint;
mod driver;
mod exchange;
mod graph;
mod ids;
mod job;
mod pace;
mod pool;
mod report;
mod sink;
mod source;
mod stage;
mod state_table;
mod store;
mod table_input;
#[cfg(test)]
mod tests;
mod time;

pub(crate) use self::checkpoint::{
    ComputationContents, DirectoryContents, Import, StateEdit, StoredCheckpoint,
};
pub(crate) use self::driver::{Engine, IdleReason, run};
pub(crate) use self::job::*;
pub(crate) use self::pool::guarded;
pub use self::report::*;
