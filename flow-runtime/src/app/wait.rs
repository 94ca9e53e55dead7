//! Waiting, for threads and tasks alike. Each wait is written once, as a future that needs no runtime.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use tokio::sync::Notify;

use crate::engine::guarded;
use crate::error::Error;
use crate::system::{lock, spawn};

/// A value whose changes can be awaited. Its lock is held only briefly, and never across an `await`.
#[derive(Default)]
pub(super) struct Watched<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T> Watched<T> {
    pub(super) fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Notify::new() }
    }

    /// For reading, and for changes that nobody waits for.
    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.value)
    }

    pub(super) fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.changed.notify_waiters();
        result
    }

    /// The first answer that `check` gives. It is asked at once, and after every update.
    pub(super) async fn until<R>(&self, mut check: impl FnMut(&mut T) -> Option<R>) -> R {
        loop {
            let changed = self.changed.notified();
            if let Some(answer) = check(&mut self.lock()) {
                return answer;
            }
            changed.await;
        }
    }
}

/// Unlike a runtime's own, it may be called from anywhere.
pub(super) fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

/// Does work that may block on a thread of its own.
pub(super) async fn on_a_thread<R: Send + 'static>(
    work: impl FnOnce() -> Result<R, Error> + Send + 'static,
) -> Result<R, Error> {
    let result = Arc::new(Watched::new(None));
    let answer = result.clone();
    spawn("flow-blocking", move || {
        let outcome = guarded(work);
        answer.update(|answer| *answer = Some(outcome));
    })?;
    result.until(Option::take).await
}
