//! The errors of sources and sinks, and waiting out those that may pass.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::system::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Any error. `?` and `into` make one from another error or from text.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An error that may pass, such as a server that is down. The `retry` of a source's or sink's context waits it out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Outage(pub String);

/// What a connector sees of the run around it.
#[derive(Clone, Default)]
pub(crate) struct RunLink {
    pub is_stopping: Arc<AtomicBool>,
    pub state_directory: Option<PathBuf>,
}

impl RunLink {
    /// Where sinks may keep files.
    pub(super) fn sink_directory(&self) -> Option<PathBuf> {
        self.state_directory.as_ref().map(|state| state.join("outputs"))
    }
}

/// Retries for one source or sink, and tells the run of its outage.
#[derive(Clone)]
pub(super) struct Retrier {
    place: Arc<str>,
    is_run_stopping: Arc<AtomicBool>,
    is_closed: Arc<AtomicBool>,
    /// The reason of every `retry` that is waiting. The partitions of one input share them.
    outages: Arc<Mutex<Vec<Arc<str>>>>,
}

impl Retrier {
    pub(super) fn new(place: &str, run: &RunLink) -> Self {
        let is_run_stopping = run.is_stopping.clone();
        Self { place: place.into(), is_run_stopping, is_closed: Arc::default(), outages: Arc::default() }
    }

    /// One for a partition, which is closed apart from the others.
    pub(super) fn for_partition(&self) -> Self {
        Self { is_closed: Arc::default(), ..self.clone() }
    }

    /// Says that nobody waits for the connector any more.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_run_stopping.load(Ordering::Relaxed) || self.is_closed.load(Ordering::Relaxed)
    }

    pub(super) fn status(&self) -> Option<String> {
        lock(&self.outages).last().map(ToString::to_string)
    }

    /// Sleeps, but no longer once the run is stopping.
    pub(super) fn pause(&self, time: Duration) {
        let start = Instant::now();
        while !self.is_stopping() && start.elapsed() < time {
            thread::sleep(FIRST_PAUSE);
        }
    }

    pub(super) fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T, BoxError>) -> Result<T, BoxError> {
        let (mut shown, mut pause) = (None, FIRST_PAUSE);
        loop {
            match attempt() {
                Err(error) if error.is::<Outage>() && self.is_stopping() => {
                    self.forget(shown);
                    return Err(format!("stopped during an outage: {error}").into());
                }
                Err(error) if error.is::<Outage>() => self.show(&mut shown, Some(error.to_string().into())),
                outcome => {
                    if outcome.is_ok() {
                        self.show(&mut shown, None);
                    }
                    self.forget(shown);
                    return outcome;
                }
            }
            self.pause(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Only the start and the end of an outage are logged, however many partitions meet it.
    fn show(&self, shown: &mut Option<Arc<str>>, reason: Option<Arc<str>>) {
        let was_out = self.status().is_some();
        let before = std::mem::replace(shown, reason.clone());
        lock(&self.outages).extend(reason);
        self.forget(before);
        match (was_out, self.status()) {
            (false, Some(reason)) => tracing::warn!("{}: {reason}; retrying", self.place),
            (true, None) => tracing::info!("{} answers again", self.place),
            _ => {}
        }
    }

    fn forget(&self, shown: Option<Arc<str>>) {
        if let Some(shown) = shown {
            lock(&self.outages).retain(|reason| !Arc::ptr_eq(reason, &shown));
        }
    }
}
