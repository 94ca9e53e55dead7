//! A run on threads of its own, and the program's hold on it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, thread};

use super::channel::{Ending, Queues};
use super::error::RunError;
use super::plan::RunPlan;
use super::wait::{Watched, block_on};
use crate::engine::{self, Monitor, Report, guarded};
use crate::error::Error;
use crate::operator::Pipeline;
use crate::status::{self, StatusServer};

/// Handlers may run on the planning thread, so it gets as much stack as a program's main thread.
const STACK_BYTES: usize = 8 << 20;

/// A running pipeline. [`App::start`](crate::App::start) makes one.
///
/// It may be shared among threads and tasks. When a method that ends or awaits the run returns, the run has let go of
/// its state directory, its port and its resources, and each later call gives the same outcome. A future of such a
/// method may be dropped at any time: the run goes on ending.
///
/// Dropping the handle stops the run, as [`stop`](Self::stop) does, and waits for that. Inside a tokio runtime it does
/// not wait, since a task must not block. A failure that nobody has been given goes to `tracing`.
#[must_use = "dropping the handle stops the run"]
pub struct RunHandle {
    run: Arc<SharedRun>,
    status_address: Option<SocketAddr>,
    /// Whether the run follows an input that only stopping can end.
    is_endless: bool,
}

struct SharedRun {
    monitor: Arc<Monitor>,
    queues: Queues,
    progress: Watched<RunProgress>,
}

#[derive(Default)]
struct RunProgress {
    has_started: bool,
    outcome: Option<Result<(), RunError>>,
    is_outcome_seen: bool,
}

impl RunHandle {
    /// Does not wait for the inputs and outputs to open.
    pub(super) fn spawn(pipeline: Pipeline, plan: RunPlan) -> Result<Self, Error> {
        let (run, work) = Self::prepare(pipeline, plan)?;
        let spawned = thread::Builder::new().name("flow-run".to_owned()).stack_size(STACK_BYTES).spawn(work);
        spawned.map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))?;
        Ok(run())
    }

    /// Runs on the calling thread, for a caller that has nothing else to do.
    pub(crate) fn run_here(pipeline: Pipeline, plan: RunPlan) -> Result<Self, Error> {
        let (run, work) = Self::prepare(pipeline, plan)?;
        work();
        Ok(run())
    }

    /// The handle is made only once the work has begun, since dropping it waits for the work's end.
    fn prepare(
        pipeline: Pipeline,
        mut plan: RunPlan,
    ) -> Result<(impl FnOnce() -> Self, impl FnOnce() + Send), Error> {
        let (monitor, options) = (plan.monitor.clone(), &mut plan.options);
        let serve = |address| status::serve(address, options.title.clone(), &pipeline.spec, monitor.clone());
        let server = options.listen.as_ref().map(serve).transpose()?;
        let owner = std::mem::take(&mut options.queues);
        let run = Arc::new(SharedRun { monitor, queues: owner.0.clone(), progress: Watched::default() });
        let (status_address, is_endless) = (server.as_ref().map(|it| it.address), plan.is_endless());
        let shared = run.clone();
        let work = move || {
            // The closure owns all that must be gone before anyone hears of the end.
            let outcome = guarded(|| shared.work(pipeline, plan, server)).map_err(RunError::from);
            owner.end(&outcome);
            shared.progress.update(|progress| progress.outcome = Some(outcome));
        };
        Ok((move || Self { run, status_address, is_endless }, work))
    }

    /// Waits until the inputs and outputs are open, and any checkpoint is loaded.
    pub(super) async fn started(self) -> Result<Self, RunError> {
        let news = |it: &mut RunProgress| (it.has_started || it.outcome.is_some()).then_some(it.has_started);
        if !self.run.progress.until(news).await {
            self.wait_async().await?;
        }
        Ok(self)
    }

    /// The counts and watermarks. They are about a tenth of a second old while rows flow, and final after the end.
    pub fn report(&self) -> Report {
        self.run.monitor.report()
    }

    /// Where the status page is served, if the run was told to [`listen`](crate::RunOptions::listen).
    pub fn status_address(&self) -> Option<SocketAddr> {
        self.status_address
    }

    /// Closes every sender, and blocks until the run has read all its input and has ended.
    ///
    /// Every window closes and every timer fires, and a state directory is then finished for good, unless the run is to
    /// [`keep_open`](crate::RunOptions::keep_open). A receiver that takes no rows does not hold it up: they wait in
    /// memory.
    ///
    /// # Errors
    /// The run's failure. [`Usage`](crate::ErrorKind::Usage) if it [follows](crate::RunOptions::follow) any input but
    /// senders, since that has no end; the run then goes on.
    pub fn finish(&self) -> Result<Report, RunError> {
        block_on(self.finish_async())
    }

    /// As [`finish`](Self::finish), for a task.
    pub async fn finish_async(&self) -> Result<Report, RunError> {
        if self.is_endless && self.run.progress.lock().outcome.is_none() {
            let message =
                "a run that follows files, topics or sources has no end to finish at; stop it instead";
            return Err(Error::Usage(message.to_owned()).into());
        }
        self.run.queues.begin_ending(Ending::Finish);
        self.wait_async().await
    }

    /// Ends the run as Ctrl-C ends the command line's, once it has handled the rows sent so far, and blocks until then.
    ///
    /// No timer fires early. A state directory gets a last checkpoint, from which a later run goes on.
    ///
    /// # Errors
    /// The run's failure. A run that has no state directory and does not follow its input also fails if it has any
    /// output but receivers, since that would be incomplete.
    pub fn stop(&self) -> Result<Report, RunError> {
        block_on(self.stop_async())
    }

    /// As [`stop`](Self::stop), for a task.
    pub async fn stop_async(&self) -> Result<Report, RunError> {
        self.ask_to_stop();
        self.wait_async().await
    }

    /// Blocks until the run ends, without asking it to.
    ///
    /// # Errors
    /// The run's failure.
    pub fn wait(&self) -> Result<Report, RunError> {
        block_on(self.wait_async())
    }

    /// As [`wait`](Self::wait), for a task.
    pub async fn wait_async(&self) -> Result<Report, RunError> {
        let outcome = self.run.outcome().await;
        self.run.progress.lock().is_outcome_seen = true;
        outcome.map(|()| self.report())
    }

    /// Senders are refused first, so that the engine knows how many rows it has yet to take.
    fn ask_to_stop(&self) {
        self.run.queues.begin_ending(Ending::Stop);
        self.run.monitor.stop();
    }
}

impl SharedRun {
    fn work(
        self: &Arc<Self>,
        pipeline: Pipeline,
        plan: RunPlan,
        _server: Option<StatusServer>,
    ) -> Result<(), Error> {
        let (mut job, shared) = (plan.into_job(&pipeline.spec), self.clone());
        job.on_start = Some(Box::new(move || shared.progress.update(|progress| progress.has_started = true)));
        let outputs = job.outputs.len();
        engine::run(&pipeline, job, &self.monitor).map_err(|error| error.among_outputs(outputs))
    }

    async fn outcome(&self) -> Result<(), RunError> {
        self.progress.until(|progress| progress.outcome.clone()).await
    }
}

impl Drop for SharedRun {
    fn drop(&mut self) {
        if let RunProgress { outcome: Some(Err(error)), is_outcome_seen: false, .. } = &*self.progress.lock()
        {
            tracing::error!("a run whose handle was dropped has failed: {error}");
        }
    }
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        if self.run.progress.lock().outcome.is_some() {
            return;
        }
        self.ask_to_stop();
        if tokio::runtime::Handle::try_current().is_err() {
            drop(block_on(self.run.outcome()));
        }
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RunHandle").field("phase", &self.report().phase).finish_non_exhaustive()
    }
}
