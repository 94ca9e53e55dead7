//! What rows and pipeline specs are. No threads and no I/O. Apps use it through `flow-runtime`.

pub mod check;
pub mod const_text;
pub mod key;
pub mod names;
#[cfg(feature = "arrow")]
pub mod row;
pub mod schema;
pub mod spec;
pub mod time;
pub mod yson;
