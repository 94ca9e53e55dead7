//! What rows and pipeline specs are. No threads and no I/O. Apps use it through `flow-runtime`.

pub mod schema;
pub mod yson;
