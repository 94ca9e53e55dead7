//! What a run is asked to do.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::connector::input::{InputConnector, InputContext, Mode};
use crate::connector::output::{OutputConnector, OutputContext};
use crate::disk::{Disk, RealDisk};
use crate::error::Error;
use crate::system::unix_now;

pub(crate) type OpenSource = Box<dyn FnOnce(InputContext) -> Result<Box<dyn InputConnector>, Error>>;
pub(crate) type OpenSink = Box<dyn FnOnce(OutputContext) -> Result<Box<dyn OutputConnector>, Error> + Send>;

const ORDERED_MESSAGES: u64 = 100_000;

pub(crate) struct Job {
    /// The input of every source computation, under its id.
    pub sources: BTreeMap<String, Input>,
    /// The table of each joiner, under its name. One that shares its path with an external state needs none.
    pub tables: BTreeMap<String, Input>,
    pub outputs: Vec<JobOutput>,
    /// With none, all work is done on the calling thread.
    pub workers: usize,
    pub mode: Mode,
    pub state: Option<PathBuf>,
    /// It takes the place of one second under a backlog and ten once caught up.
    pub checkpoint_interval: Option<Duration>,
    /// What a resumed run may discard: `COMPUTATION`, `STATE`, `STATE.FIELD` or `TIMER_STREAM`.
    pub dropped: Vec<String>,
    pub fail_on_late: bool,
    /// Whether watermarks wait for the end of their input.
    pub is_unsorted: bool,
    /// The rows of a computation's first so many messages are written in one order whatever the number of workers,
    /// which makes small runs comparable line by line. After that only each key's rows keep their order, which is
    /// faster.
    pub ordered_messages: u64,
    /// The sources whose rows the program sends as the run goes on, under their computations' ids.
    pub senders: BTreeMap<String, Arc<dyn SentInput>>,
    /// Whether a finite run with no state may be stopped, because it has no output that would look whole.
    pub may_stop_early: bool,
    /// It is called once nothing can refuse the run any more.
    pub on_start: Option<Box<dyn FnOnce()>>,
    pub clock: Clock,
    pub disk: Arc<dyn Disk>,
}

impl Job {
    /// Whether bad rows are set aside, rather than ending the run.
    pub(super) fn keeps_rejects(&self) -> bool {
        self.outputs.iter().any(|output| output.content == Content::Rejects)
    }
}

impl Default for Job {
    fn default() -> Self {
        Self {
            sources: BTreeMap::new(),
            tables: BTreeMap::new(),
            outputs: Vec::new(),
            workers: 0,
            mode: Mode::Finite,
            state: None,
            checkpoint_interval: None,
            dropped: Vec::new(),
            fail_on_late: false,
            is_unsorted: false,
            ordered_messages: ORDERED_MESSAGES,
            senders: BTreeMap::new(),
            may_stop_early: false,
            on_start: None,
            clock: Clock::System,
            disk: Arc::new(RealDisk),
        }
    }
}

pub(crate) struct Input {
    /// What messages call it.
    pub name: String,
    pub open: OpenSource,
}

/// An input that the run must wait for in any mode, and whose rows cannot be read again.
pub(crate) trait SentInput {
    fn progress(&self) -> SentProgress;
}

/// Rows are counted over all runs, as the input's partition counts its weight.
pub(crate) struct SentProgress {
    /// Whether the input has not been ended.
    pub is_open: bool,
    pub sent: u64,
    pub checkpointed: u64,
    pub is_checkpoint_awaited: bool,
}

pub(crate) struct JobOutput {
    pub content: Content,
    /// Where it goes, for messages.
    pub place: String,
    pub open: OpenSink,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Stream(String),
    /// The key's plain columns and then the state's fields, in key order, when the run ends.
    State {
        computation: String,
        state: String,
    },
    /// Bad rows. With such an output they do not end the run.
    Rejects,
}

impl Content {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Stream(name) | Self::State { state: name, .. } => name,
            Self::Rejects => "--rejects",
        }
    }
}

#[derive(Clone)]
pub(crate) enum Clock {
    System,
    /// Unix seconds, which a test moves. Watermarks may pass it.
    Virtual(Arc<AtomicU64>),
}

impl Clock {
    pub(crate) fn now(&self) -> u64 {
        match self {
            Self::System => unix_now(),
            Self::Virtual(seconds) => seconds.load(Ordering::Relaxed),
        }
    }
}
