//! Stateful stream pipelines in Rust, embedded or on a YTsaurus Flow cluster.

extern crate self as flow_runtime;

mod connector;
mod disk;
mod error;

pub use arrow;

/// What the macros' output needs. No part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use flow_core as core;
}
