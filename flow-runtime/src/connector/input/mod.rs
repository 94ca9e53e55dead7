//! Files, directories, globs and pipes as a source.
//!
//! Text passes up a chain: a `handle` or `pipe` gives raw bytes, `feed` unpacks them into UTF-8, and `text`
//! cuts that into pieces. Parquet and Arrow go through `table`. `mark` is the position that both give, and
//! `identity` finds the file that a mark belongs to.

mod contents;
mod feed;
mod file;
mod handle;
mod identity;
mod ipc;
mod listing;
mod mark;
mod parquet;
mod pipe;
mod reader;
mod rotation;
mod source;
mod table;
mod table_log;
mod text;
mod watch;

pub(super) use listing::Selection;
pub(super) use source::FileSource;

use crate::system::lock;
