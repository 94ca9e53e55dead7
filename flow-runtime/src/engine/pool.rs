//! The threads that do all the work, and what wakes the one that plans it.
//!
//! Handlers are on the critical path, so their tasks go first. Decoding and encoding wait behind them and
//! fill the time in which a thread would otherwise idle at the end of a round.

use std::any::Any;
use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::task::Wake;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::error::Error;
use crate::panics::panic_text;
use crate::system::lock;

/// Fewer rows than this are not worth waking a thread for.
pub(crate) const FEW_ROWS: usize = 4096;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

type Task = Box<dyn FnOnce() + Send>;
type TaskAnswer = Result<Box<dyn Any + Send>, Error>;

/// Handlers get as much stack as a program's main thread.
const STACK_BYTES: usize = 8 << 20;

#[derive(Default)]
struct TaskQueue {
    /// Each with the worker that it is meant for, if any.
    urgent: VecDeque<(Option<usize>, Task)>,
    background: VecDeque<Task>,
    closed: bool,
}

impl TaskQueue {
    fn next_for(&mut self, worker: usize) -> Option<Task> {
        let own = self.urgent.iter().position(|(meant, _)| meant.is_none_or(|meant| meant == worker));
        self.urgent.remove(own.unwrap_or(0)).map(|(_, task)| task).or_else(|| self.background.pop_front())
    }
}

/// A handle for giving work to the threads. With no threads, work is done on the spot.
#[derive(Clone)]
pub(crate) struct Pool {
    shared: Arc<(Mutex<TaskQueue>, Condvar)>,
    threads: usize,
}

/// Stops the threads when it is dropped. Tasks that have not started never run.
pub(crate) struct Threads {
    pool: Pool,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub(crate) fn start(count: usize) -> Result<Self, Error> {
        let mut threads = Self { pool: Pool { shared: Arc::default(), threads: count }, handles: Vec::new() };
        for number in 0..count {
            let pool = threads.pool.clone();
            let builder = thread::Builder::new().name(format!("worker-{number}")).stack_size(STACK_BYTES);
            let handle = builder
                .spawn(move || pool.work(number))
                .map_err(|error| Error::Failed(format!("cannot start {count} workers: {error}")))?;
            threads.handles.push(handle);
        }
        Ok(threads)
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.pool
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let closed = TaskQueue { closed: true, ..TaskQueue::default() };
        let abandoned = std::mem::replace(&mut *lock(&self.pool.shared.0), closed);
        drop(abandoned);
        self.pool.shared.1.notify_all();
        self.handles.drain(..).for_each(|handle| drop(handle.join()));
    }
}

impl Pool {
    pub(crate) fn workers(&self) -> usize {
        self.threads.max(1)
    }

    pub(crate) fn has_threads(&self) -> bool {
        self.threads > 0
    }

    /// Runs the task when no urgent one waits.
    pub(crate) fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        if self.threads == 0 {
            return task();
        }
        let mut queue = lock(&self.shared.0);
        if !queue.closed {
            queue.background.push_back(Box::new(task));
            drop(queue);
            self.shared.1.notify_one();
        }
    }

    /// Has a worker do the task at once, and waits for it. A worker does it itself, since all might be waiting.
    pub(crate) fn run(&self, task: impl Fn() + Send + Sync + 'static) {
        let work = move |()| {
            task();
            Ok(())
        };
        self.map(vec![()], IS_WORKER.get(), work).expect("a task catches its own panics");
    }

    /// Applies `work` to every item, ahead of other tasks, and waits for all. With `inline`, the items are too
    /// small to be worth waking a thread.
    ///
    /// As many items as workers are taken to be shards. Each goes to the worker of its number, unless another is
    /// free first: that worker has it in its cache, and frees fastest what it allocated itself.
    pub(crate) fn map<T: Send + 'static, R: Send + 'static>(
        &self,
        items: Vec<T>,
        inline: bool,
        work: impl Fn(T) -> Result<R, Error> + Send + Sync + 'static,
    ) -> Result<Vec<R>, Error> {
        if inline || self.threads == 0 {
            return items.into_iter().map(|item| guarded(|| work(item))).collect();
        }
        let work = Arc::new(work);
        let tasks = items.into_iter().map(|item| {
            let work = work.clone();
            Box::new(move || work(item).map(|result| Box::new(result) as Box<dyn Any + Send>)) as _
        });
        let typed =
            |answer: TaskAnswer| Ok(*answer?.downcast().expect("a task answers with what `work` returns"));
        self.run_all(tasks.collect()).into_iter().map(typed).collect()
    }

    /// It is not generic, so that the queue's and the channel's code is compiled once.
    fn run_all(&self, tasks: Vec<Box<dyn FnOnce() -> TaskAnswer + Send>>) -> Vec<TaskAnswer> {
        let mut queue = lock(&self.shared.0);
        let are_shards = tasks.len() == self.threads;
        let answers: Vec<_> = (tasks.into_iter().enumerate())
            .map(|(number, task)| {
                let (answer, receiver) = mpsc::sync_channel(1);
                let task = Box::new(move || drop(answer.send(guarded(task))));
                queue.urgent.push_back((are_shards.then_some(number), task));
                receiver
            })
            .collect();
        drop(queue);
        self.shared.1.notify_all();
        // Every task ends before the first error is returned, so none outlives its round.
        let mut results: Vec<_> =
            answers.iter().rev().map(|answer| answer.recv().expect("a task always answers")).collect();
        results.reverse();
        results
    }

    fn work(&self, number: usize) {
        let (queue, wakeup) = &*self.shared;
        IS_WORKER.set(true);
        let mut guard = lock(queue);
        while !guard.closed {
            match guard.next_for(number) {
                Some(task) => {
                    drop(guard);
                    task();
                    guard = lock(queue);
                }
                None => guard = wakeup.wait(guard).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

/// Turns a panic into an error, so that nobody waits for a task that died.
pub(crate) fn guarded<R>(work: impl FnOnce() -> Result<R, Error>) -> Result<R, Error> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(Error::Failed(format!("a worker panicked: {}", panic_text(&*panic)))))
}

/// Wakes the planning thread. A notification is not lost if nobody is waiting yet.
#[derive(Default)]
pub(crate) struct Notify {
    is_notified: Mutex<bool>,
    wakeup: Condvar,
}

impl Notify {
    pub(crate) fn notify(&self) {
        *lock(&self.is_notified) = true;
        self.wakeup.notify_one();
    }

    pub(crate) fn wait(&self, at_most: Duration) {
        let waited =
            self.wakeup.wait_timeout_while(lock(&self.is_notified), at_most, |is_notified| !*is_notified);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}

impl Wake for Notify {
    fn wake(self: Arc<Self>) {
        self.notify();
    }
}
