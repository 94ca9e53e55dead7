//! Where `async` handlers run.
//!
//! Their futures borrow rows, so they cannot be tasks of a runtime. They are polled here, on a thread that has entered
//! a tokio runtime. That runtime has a thread of its own, for sockets, timers and the tasks that handlers spawn.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::{future, thread};

use tokio::runtime::{Builder, Handle};

use crate::error::Error;
use crate::panics;
use crate::system::{lock, spawn};

/// Handlers get as much stack as a program's main thread.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work` where tokio's functions find the runtime, and waits for it.
///
/// It gets a thread of its own, since the caller's may be inside another runtime, which would keep some wake-ups for
/// itself and forbid blocking.
pub(super) fn in_runtime<R: Send>(work: impl FnOnce() -> R + Send) -> Result<R, Error> {
    let runtime = runtime()?;
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("flow-calls".to_owned()).stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, || {
            let _context = runtime.enter();
            work()
        });
        let thread = thread.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?;
        Ok(thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

/// It starts on first use and lasts as long as the process, since a client in a `static` may outlive a pipeline.
fn runtime() -> Result<Handle, Error> {
    static RUNTIME: Mutex<Option<Handle>> = Mutex::new(None);
    let mut started = lock(&RUNTIME);
    if let Some(handle) = &*started {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().thread_name("flow-blocking").build();
    let runtime = runtime.map_err(|error| Error::Failed(format!("cannot start a tokio runtime: {error}")))?;
    let handle = runtime.handle().clone();
    spawn("flow-async", move || runtime.block_on(future::pending()))?;
    Ok(started.insert(handle).clone())
}

/// Numbered futures that run side by side, and end in any order.
pub(super) struct InFlight<'a, T> {
    slots: Vec<Slot<'a, T>>,
    free: Vec<usize>,
    /// The slots whose futures can go on.
    woken: (mpsc::Sender<usize>, mpsc::Receiver<usize>),
}

struct Slot<'a, T> {
    future: Option<Pin<Box<dyn Future<Output = T> + 'a>>>,
    number: usize,
    waker: Waker,
}

struct SlotWaker(usize, mpsc::Sender<usize>);

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        // A waker may outlive the futures, and then nobody needs to hear of it.
        let _ = self.1.send(self.0);
    }
}

impl<'a, T> InFlight<'a, T> {
    pub(super) fn new() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), woken: mpsc::channel() }
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    pub(super) fn push(&mut self, number: usize, future: impl Future<Output = T> + 'a) {
        let position = self.free.pop().unwrap_or_else(|| {
            let waker = Arc::new(SlotWaker(self.slots.len(), self.woken.0.clone())).into();
            self.slots.push(Slot { future: None, number, waker });
            self.slots.len() - 1
        });
        let slot = &mut self.slots[position];
        slot.future = Some(Box::pin(future));
        slot.number = number;
        slot.waker.wake_by_ref();
    }

    /// Waits until some future ends or panics. Gives its number, with its output or the text of its panic.
    pub(super) fn wait(&mut self) -> Option<(usize, Result<T, String>)> {
        while self.len() > 0 {
            let position = self.woken.1.recv().expect("the sender is kept beside the receiver");
            let Slot { future: Some(future), waker, .. } = &mut self.slots[position] else { continue };
            let outcome = match panics::catch(|| future.as_mut().poll(&mut Context::from_waker(waker))) {
                Ok(Poll::Pending) => continue,
                Ok(Poll::Ready(output)) => Ok(output),
                Err(panic) => Err(panic),
            };
            self.slots[position].future = None;
            self.free.push(position);
            return Some((self.slots[position].number, outcome));
        }
        None
    }

    /// Drops the futures that have a higher number.
    pub(super) fn cancel_after(&mut self, number: usize) {
        for (position, slot) in self.slots.iter_mut().enumerate() {
            if slot.number > number && slot.future.take().is_some() {
                self.free.push(position);
            }
        }
    }
}
