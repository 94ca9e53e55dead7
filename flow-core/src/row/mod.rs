//! Rows as Rust values, to and from Arrow columns.

mod error;

pub use error::RowError;
