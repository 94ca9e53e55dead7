//! One computation over one batch. This is all that a host (the engine, the companion, a harness) sees of handlers.
//!
//! A [`Definition`] is what a program starts from. A [`Pipeline`] is its spec linked to the program's handlers, and gives a [`Program`] for each computation. An
//! [`Operator`] runs a program. It knows keys only as slot numbers, which the host assigns. It keeps the state of each
//! slot, and gathers the rows and timers that handlers ask for until the host takes them.

mod call;
pub(crate) mod collection;
mod collector;
mod definition;
mod executor;
mod expiry;
mod failure;
mod hook;
mod input_rows;
mod limit;
mod order;
mod overlap;
mod pipeline;
mod program;
#[cfg(feature = "companion")]
mod reader;
mod registry;
mod run;
mod setting;
mod slot_values;
mod state_column;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod window;
mod write_times;

pub use call::{Call, Cause};
pub(crate) use call::{CallInput, CallTime, Envelope, JoinedRows, NewTimer};
pub use collector::{Collector, IdSuffix};
pub(crate) use collector::{EmittedBatch, RowMeta, narrowed};
pub(crate) use definition::Definition;
pub(crate) use expiry::WriteRecorder;
pub use failure::Failure;
pub use hook::Hook;
#[cfg(feature = "companion")]
pub(crate) use hook::LoadResource;
pub(crate) use hook::{Shared, field_names};
pub(crate) use input_rows::InputRows;
#[cfg(feature = "companion")]
pub(crate) use limit::CallLimit;
pub(crate) use order::RANK_BITS;
#[cfg(feature = "companion")]
pub(crate) use order::Turn;
pub(crate) use pipeline::Pipeline;
#[cfg(feature = "companion")]
pub(crate) use pipeline::{load_resource, resource_parameters};
pub(crate) use program::{JoinerType, Program, StateType, StreamHandler};
pub use registry::{Handler, HandlerBody, Handlers, Registered};
pub(crate) use run::Operator;
pub(crate) use setting::Assignment;
pub(crate) use slot_values::AHEAD;
pub use state_column::{StateColumn, TypedColumn};
pub(crate) use state_column::{StateColumns, new_column};
