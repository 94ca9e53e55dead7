//! Files, directories, globs and pipes as a source.
//!
//! A `stream` or a `pipe` gives raw bytes, `format::unpack` makes UTF-8 of them, and `text` cuts that into pieces.
//! Parquet and Arrow go through `table`. Both give a `cursor` as their position, and `identity` finds the file that a
//! stored cursor belongs to.

mod contents;
pub(in crate::connector) mod cursor;
mod file;
mod handle;
mod identity;
pub(in crate::connector) mod listing;
mod name_index;
mod pipe;
mod reader;
mod rotation;
pub(crate) mod source;
mod stream;
pub(in crate::connector) mod table;
pub(in crate::connector) mod table_log;
pub(in crate::connector) mod text;
mod watch;

#[cfg(feature = "s3")]
pub(in crate::connector) use self::file::{gone_unread, left_unread};
