//! Event time: where a row gets it (`assigner`), and how far it is known to have come (`watermarks`).

mod assigner;
mod event_time;
mod watermarks;

pub(super) use assigner::{Assigned, assign, assign_emitted};
pub(super) use event_time::EventTime;
pub(super) use watermarks::{RoundWatermarks, Watermark};
