//! What a file of handlers needs: `use flow_runtime::prelude::*;`.

pub use crate::{
    AnyRow, Batch, DynamicParams, EmitOptions, Epoch, FlowResource, FlowRow, IdSuffix, Lookup, Message,
    Output, Params, PerRow, Record, Reject, Resource, State, Timer, TimerOptions, Timers, Timestamp,
    UnixTime, Visit, computation,
};
