//! Files, directories, globs and pipes as inputs and outputs.

pub(super) mod overlap;
pub(super) mod path;
pub(super) mod read;
pub(super) mod write;

use std::time::Duration;

use crate::format::{ParquetCompression, TextOptions};

#[derive(Clone, Debug, Default)]
pub(crate) struct FileOptions {
    pub text: TextOptions,
    /// How long a file that was written to holds the watermark.
    pub idle_after: Option<Duration>,
    /// The paths of the files whose unread rows the run may go on without.
    pub given_up: Vec<String>,
    /// The columns whose values name the `key=value` directories of an output, outermost first.
    pub partition_by: Vec<String>,
    pub parquet_compression: ParquetCompression,
}
