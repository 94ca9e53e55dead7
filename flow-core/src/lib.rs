//! What rows and pipeline specs are. No threads and no I/O.
//!
//! This crate is internal to `flow-runtime`, which is the one to depend on. Only what that crate re-exports is public
//! API; all else here may change in any release.

#[cfg(feature = "arrow")]
pub mod batch;
pub mod check;
pub mod const_text;
pub mod event_time;
pub mod key;
pub mod names;
pub mod order;
#[cfg(feature = "arrow")]
pub mod row;
pub mod schema;
pub mod spec;
pub mod state;
pub mod time;
pub mod window;
pub mod yson;
