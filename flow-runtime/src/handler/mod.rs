//! What a handler's parameters can be.
//!
//! A handler is called for many rows at once, through one monomorphic loop. Each parameter is
//! [bound](Param::bind) to its column or buffer once per call, and then costs a pointer per row.

mod batch;
mod context;
mod lookup;
mod message;
mod meta;
mod output;
pub(crate) mod param;
mod reject;
mod state;
mod timer;
mod window;

pub use batch::{Batch, PerRow};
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

#[allow(unused_imports, reason = "the former paths, until every host imports from `operator`")]
pub(crate) use former::*;

#[allow(unused_imports, reason = "the former paths, until every host imports from `operator`")]
mod former {
    pub(crate) use crate::operator::{Handlers, IdSuffix};
    pub(crate) use crate::row::{AnyRow, describe_row};
    pub(crate) mod call {
        pub(crate) use crate::operator::{
            CallInput as Input, CallTime as Time, Envelope, InputRows as Rows, JoinedRows as Joined, NewTimer,
        };
    }
    pub(crate) mod collector {
        pub(crate) use crate::operator::{EmittedBatch as Emitted, RowMeta as Mark};
    }
    pub(crate) mod registry {
        pub(crate) use crate::operator::Handler;
    }
    pub(crate) mod state_column {
        pub(crate) use crate::operator::StateColumn;
    }
}
