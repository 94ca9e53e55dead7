//! Parquet, on the `parquet` crate.

pub(crate) mod footer;
mod int96;
pub(crate) mod read;
mod size;
pub(super) mod write;
