//! What a run reads and writes, and how.

mod formats;
mod places;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use self::formats::{parse_delimiter, parse_encoding};
pub(super) use self::places::{InputPlace, OutputPlace};
use super::channel::QueueOwner;
use crate::connector::kafka::options::KafkaOptions;
use crate::connector::{FileOptions, Location};
use crate::error::Error;
use crate::operator::Assignment;
use crate::setting::method_call;
use crate::status::Address;

pub(crate) const MOST_WORKERS: usize = 1024;
pub(crate) const LONGEST_INTERVAL: Duration = Duration::from_secs(u32::MAX as u64);

/// The inputs, outputs and options of one run, for [`App::start`](crate::App::start).
///
/// Each flag of the command `run` is a method of the same name. A wrong name or value is reported at the start.
#[derive(Default)]
#[must_use = "options do nothing until `App::start` is given them"]
pub struct RunOptions {
    pub(super) inputs: Vec<(String, InputPlace)>,
    /// The rejects have no name.
    pub(super) outputs: Vec<(Option<String>, OutputPlace)>,
    pub(super) partitions: Vec<(String, Vec<String>)>,
    pub(super) queues: QueueOwner,
    pub(super) settings: Vec<Assignment>,
    /// The first value that was wrong.
    mistake: Option<Error>,
    pub(crate) config: Option<PathBuf>,
    pub(crate) workers: Option<usize>,
    pub(crate) state: Option<PathBuf>,
    pub(crate) follow: bool,
    pub(crate) keep_open: bool,
    pub(crate) checkpoint_interval: Option<Duration>,
    pub(crate) fail_on_late: bool,
    pub(crate) unsorted: bool,
    pub(crate) listen: Option<Address>,
    pub(crate) files: FileOptions,
    pub(crate) kafka: KafkaOptions,
    /// What the status page calls the program, if not by the name of its file.
    pub(crate) title: Option<String>,
    /// A place that the caller writes itself, and that the run must therefore keep clear of.
    pub(crate) reserved: Option<Location>,
}

impl RunOptions {
    /// Options with no input and no output.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this YSON config in place of the app's spec.
    pub fn config(mut self, file: impl Into<PathBuf>) -> Self {
        self.config = Some(file.into());
        self
    }

    /// Gives a parameter, as in `"count.limit=5"`, or an input's bound, as in `"request.out_of_order=1h"`.
    pub fn set(self, setting: &str) -> Self {
        self.with_parsed("set", setting, str::parse, |options, setting| options.settings.push(setting))
    }

    /// How many threads do the work, from 1 to 1024. By default there is one for each core.
    pub fn workers(mut self, count: usize) -> Self {
        self.workers = Some(count);
        self
    }

    /// Keeps checkpoints in this directory, so that a later run goes on after a stop or a crash.
    pub fn state(mut self, directory: impl Into<PathBuf>) -> Self {
        self.state = Some(directory.into());
        self
    }

    /// Runs as a service: it keeps reading new rows and new files, publishes output directories as it goes, and lets no
    /// watermark pass the clock.
    pub fn follow(mut self) -> Self {
        self.follow = true;
        self
    }

    /// At the end of the input, saves the open windows to the state directory for a later run, rather than close them.
    pub fn keep_open(mut self) -> Self {
        self.keep_open = true;
        self
    }

    /// How long a file that was written to holds the watermark.
    pub fn idle_after(mut self, time: Duration) -> Self {
        self.files.idle_after = Some(time);
        self
    }

    /// The time between checkpoints. By default it is a second under a backlog, and ten once caught up.
    pub fn checkpoint_interval(mut self, time: Duration) -> Self {
        self.checkpoint_interval = Some(time);
        self
    }

    /// Discards stored data that no longer fits the code, or gives up the unread rows of an input file that is gone.
    ///
    /// `name` is a `COMPUTATION`, `STATE`, `STATE.FIELD`, `TIMER_STREAM` or `FILE`.
    pub fn drop(mut self, name: impl Into<String>) -> Self {
        self.files.given_up.push(name.into());
        self
    }

    /// Fails at the first late row, rather than deliver and count it.
    pub fn fail_on_late(mut self) -> Self {
        self.fail_on_late = true;
        self
    }

    /// Holds the watermark until the input ends, so that no row is late. All windows stay in memory until then.
    pub fn unsorted(mut self) -> Self {
        self.unsorted = true;
        self
    }

    /// Serves the status page, `/metrics` and `/healthz` on `"HOST:PORT"` while the run lasts.
    ///
    /// A bare port means 127.0.0.1. With `"0"`, [`RunHandle::status_address`](crate::RunHandle::status_address) tells
    /// which port was taken.
    pub fn listen(self, address: &str) -> Self {
        self.with_parsed("listen", address, str::parse, |options, address| options.listen = Some(address))
    }

    /// Applies a value, or keeps its fault for the start.
    fn with_parsed<T, E: fmt::Display>(
        mut self,
        method: &str,
        text: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
        apply: impl FnOnce(&mut Self, T),
    ) -> Self {
        match parse(text) {
            Ok(value) => apply(&mut self, value),
            Err(reason) => {
                self.mistake
                    .get_or_insert(Error::Usage(format!("{}: {reason}", method_call(method, &[text]))));
            }
        }
        self
    }

    /// Refuses wrong values, and options that do not go together.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        let (has_state, intervals) =
            (self.state.is_some(), [self.checkpoint_interval, self.files.idle_after]);
        let rules = [
            (self.workers.is_some_and(|it| !(1..=MOST_WORKERS).contains(&it)), ".workers() takes 1 to 1024"),
            (intervals.iter().flatten().any(|it| *it > LONGEST_INTERVAL), "an interval is at most 136 years"),
            (self.keep_open && !has_state, ".keep_open() needs .state()"),
            (self.checkpoint_interval.is_some() && !has_state, ".checkpoint_interval() needs .state()"),
            (!self.files.given_up.is_empty() && !has_state, ".drop() needs .state()"),
            (self.follow && self.keep_open, ".follow() and .keep_open() exclude each other"),
            (self.follow && self.unsorted, ".follow() and .unsorted() exclude each other"),
        ];
        let broken = rules.iter().find(|(is_broken, _)| *is_broken);
        self.mistake.take().or(broken.map(|(_, rule)| Error::Usage((*rule).to_owned()))).map_or(Ok(()), Err)
    }
}

/// Places are left out, since an address may hold a password.
impl fmt::Debug for RunOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("RunOptions"))
            .field("inputs", &Vec::from_iter(self.inputs.iter().map(|(name, _)| name)))
            .field("outputs", &Vec::from_iter(self.outputs.iter().flat_map(|(name, _)| name)))
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
