//! Locks, threads and the wall clock, as the whole crate uses them.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use crate::error::Error;

/// Ignores poisoning. A panic is reported where it is caught, and must not cause a second one in whoever cleans up.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))
}

/// The wall clock's time since 1970. A clock that is set earlier than that reads as zero.
pub(crate) fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The wall clock's time in Unix seconds.
pub(crate) fn unix_now() -> u64 {
    since_epoch().as_secs()
}
