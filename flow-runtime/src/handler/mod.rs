//! What a handler's parameters can be, and how the code that `#[computation]` emits reaches them.
//!
//! A handler is called for many rows at once, through one monomorphic loop. Each parameter is
//! [bound](Param::bind) to its column or buffer once per [`Call`], and then costs a pointer per row.

mod any_row;
mod batch;
pub(crate) mod call;
pub(crate) mod collector;
mod context;
mod lookup;
mod message;
mod meta;
mod output;
pub(crate) mod param;
pub(crate) mod payload;
pub(crate) mod registry;
mod reject;
mod state;
pub(crate) mod state_column;
mod timer;

pub(crate) use any_row::describe_row;
pub use any_row::{AnyRow, ColumnError};
pub use batch::{Batch, PerRow};
pub use context::{DynamicParams, Epoch, FlowResource, Params, Resource};
pub use lookup::Lookup;
pub use message::{Message, Record};
pub use meta::Meta;
pub use output::{EmitOptions, IdSuffix, Output};
pub use payload::Payload;
pub use registry::Handlers;
pub use reject::Reject;
pub use state::State;
pub use timer::{Timer, TimerOptions, Timers, Visit};
