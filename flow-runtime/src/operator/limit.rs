//! The bound on the calls that an `async` computation has in flight.

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_core::check::AsyncCalls;
use tokio::sync::Semaphore;

use super::registry::Handler;
use crate::system::lock;

/// All operators of a computation share one.
pub(crate) struct CallLimit {
    pub concurrency: usize,
    pub(super) permits: Semaphore,
    unused: Mutex<Duration>,
}

impl CallLimit {
    /// The limit of the computation that has these handlers, if they are `async`.
    pub(crate) fn of(handlers: impl IntoIterator<Item = &'static Handler>) -> Option<Arc<Self>> {
        let given = handlers.into_iter().filter_map(|handler| Some(handler.info.calls?.concurrency)).max()?;
        let concurrency = given.unwrap_or(AsyncCalls::DEFAULT_CONCURRENCY);
        Some(Arc::new(Self { concurrency, permits: Semaphore::new(concurrency), unused: Mutex::default() }))
    }

    /// Takes note that some calls ran side by side for `elapsed`, and that their own times add up to `busy`.
    pub(super) fn record(&self, elapsed: Duration, busy: Duration) {
        *lock(&self.unused) += elapsed.saturating_sub(busy / self.concurrency as u32);
    }

    /// How much less time the calls since the last asking would have taken, had `concurrency` always been in flight.
    pub(crate) fn take_unused(&self) -> Duration {
        mem::take(&mut lock(&self.unused))
    }
}
