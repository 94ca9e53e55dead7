//! Parquet, on the `parquet` crate.

mod int96;
pub(crate) mod read;
mod size;
pub(super) mod write;
