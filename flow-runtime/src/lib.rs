//! Stateful stream pipelines in Rust, embedded or on a YTsaurus Flow cluster.
//!
//! An app is structs that derive `FlowRow`, functions marked `#[computation]`, and `main!()`, which gives it its
//! command line. Its spec comes from those, or from a `pipeline.yson` beside `Cargo.toml`. The `prelude` has what a file of handlers needs.
//!
//! To run a pipeline inside a program of your own, see [`App::start`].

extern crate self as flow_runtime;

pub mod aggregate;
mod app;
mod cli;
#[cfg(feature = "companion")]
mod companion;
pub mod connector;
mod counter;
mod disk;
mod engine;
mod error;
mod format;
mod handler;
mod human;
mod into_key;
mod operator;
mod panics;
mod prefetch;
pub mod prelude;
pub mod row;
mod segmented;
mod server;
mod setting;
mod size;
mod status;
mod system;
pub mod testing;
mod vector;

pub use aggregate::Merge;
pub use app::{App, ErrorKind, RowReceiver, RowSender, RunError, RunHandle, RunOptions};
pub use arrow;
pub use counter::Counter;
pub use error::RecordNumber;
pub use flow_core::row::{Decimal, FlowRow, Json, Payload};
pub use flow_core::time::{Timestamp, UnixTime};
pub use flow_derive::{FlowRow, Merge, computation, main};
pub use format::{CsvEscape, CsvQuote, ParquetCompression};
pub use handler::{
    Batch, Closed, DynamicParams, EmitOptions, Epoch, FlowResource, Late, ListState, Lookup, MapState,
    Message, Meta, Output, Params, PerRow, Record, Reject, Resource, State, Timer, TimerOptions, Timers,
    Visit, Window,
};
pub use into_key::IntoKey;
pub use operator::{Handlers, IdSuffix};
pub use report::Report;
pub use row::any_row::{AnyRow, ColumnError};

/// The parts of a run's [`Report`].
pub mod report {
    pub use crate::engine::{
        CheckpointReport, ComputationReport, Holder, InputReport, LateRows, OutputReport, Phase, Pusher,
        Report, StreamReport,
    };
}

/// What the macros' output needs. No part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use flow_core as core;
    pub use inventory;
    pub use mimalloc::MiMalloc as Allocator;
    /// For tests that host a mock cluster, since a dev-dependency cannot be optional.
    #[cfg(feature = "kafka")]
    pub use rdkafka;

    pub use crate::handler::{HandlerResult, MergeProbe, Once, Param, Trigger, Unmerged};
    pub use crate::operator::window::NewColumn;
    pub use crate::operator::{Handler, HandlerBody, Hook, Registered};
}
