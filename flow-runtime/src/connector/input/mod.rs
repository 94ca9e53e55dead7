//! Files, directories, globs and pipes as a source.
//!
//! Text passes up a chain: a `handle` or `pipe` gives raw bytes, `feed` unpacks them into UTF-8, and `text`
//! cuts that into pieces. Parquet and Arrow go through `table`. `mark` is the position that both give, and
//! `reunion` finds the file that a mark belongs to.

mod feed;
mod file;
mod handle;
mod ipc;
mod listing;
mod mark;
mod parquet;
mod pipe;
mod reunion;
mod source;
mod table;
mod text;
mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(super) use listing::Selection;
pub(super) use source::FileSource;

/// No lock here guards an invariant that a panic could leave broken.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
