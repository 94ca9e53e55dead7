//! What a file of handlers needs: `use flow_runtime::prelude::*;`.

pub use crate::{
    AnyRow, Batch, Closed, DynamicParams, EmitOptions, Epoch, FlowResource, FlowRow, IdSuffix, Late,
    ListState, Lookup, MapState, Merge, Message, Output, Params, PerRow, Record, Reject, Resource, State,
    Timer, TimerOptions, Timers, Timestamp, UnixTime, Visit, Window, computation,
};
