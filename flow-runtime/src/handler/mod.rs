//! What a handler's parameters can be.
//!
//! A handler is called for many rows at once, through one monomorphic loop. Each parameter is
//! [bound](Param::bind) to its column or buffer once per call, and then costs a pointer per row.

mod batch;
mod collection;
mod context;
mod lookup;
mod message;
mod meta;
mod output;
mod param;
mod reject;
mod state;
mod timer;
mod window;

pub use batch::{Batch, PerRow};
pub use collection::{ListState, MapState};
pub use context::{DynamicParams, Epoch, FlowResource, Params, Resource};
pub use lookup::Lookup;
pub use message::{Late, Message, Record};
pub use meta::Meta;
pub use output::{EmitOptions, Output};
pub use param::{HandlerResult, Once, Param, Trigger};
pub use reject::Reject;
pub use state::State;
pub use timer::{Timer, TimerOptions, Timers, Visit};
pub use window::{Closed, MergeProbe, Unmerged, Window};
