//! What a run shows of itself, while it goes on and when it has ended.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use serde::{Deserialize, Serialize};

use super::pool::Notify;
use crate::connector::output::Status;
use crate::system::lock;

/// The one way to reach a running engine from another thread.
#[derive(Default)]
pub(crate) struct Monitor {
    report: Mutex<Report>,
    pub(crate) stopping: Arc<AtomicBool>,
    pub(super) notify: Arc<Notify>,
}

impl Monitor {
    /// At most a tenth of a second old while the run is busy, and final once it has returned.
    pub(crate) fn report(&self) -> Report {
        let mut report = lock(&self.report).clone();
        // An output in an outage may hold up the thread that publishes reports.
        for output in &mut report.outputs {
            if let Some(status) = output.current_status.upgrade() {
                output.status = status();
            }
        }
        report
    }

    /// Asks the run to commit and return. It takes a lock, so a signal handler may not call it directly.
    pub(crate) fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.notify.notify();
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    pub(super) fn publish(&self, report: Report) {
        *lock(&self.report) = report;
    }
}

/// What a run has done so far. Serialized, it is the closing summary less its totals.
///
/// Counts are those of this run, not of earlier ones on the same state. Times are Unix seconds. A watermark of 0 is
/// not known yet, and one of `u64::MAX` has ended.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What the run is doing, or how it has ended.
    pub phase: Phase,
    /// One for each source.
    pub inputs: Vec<InputReport>,
    /// One for each stream.
    pub streams: Vec<StreamReport>,
    /// One for each computation.
    pub computations: Vec<ComputationReport>,
    /// One for each place that is written.
    pub outputs: Vec<OutputReport>,
    /// The last one that this run has committed.
    pub checkpoint: Option<CheckpointReport>,
    /// What the watermark waits for.
    pub holding_back: Option<Holder>,
}

impl Report {
    /// Names each input and output whose connector is retrying, with the reason.
    pub(crate) fn retrying(&self) -> impl Iterator<Item = (String, &str)> {
        let inputs = self.inputs.iter().map(|input| ("input", &input.name, &input.status));
        let outputs = self.outputs.iter().map(|output| ("output", &output.name, &output.status));
        inputs
            .chain(outputs)
            .filter_map(|(kind, name, status)| Some((format!("{kind} `{name}`"), status.as_deref()?)))
    }
}

/// What a run is doing, or how it has ended. A run that fails keeps the phase that it was in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// Opening inputs, or loading a checkpoint.
    #[default]
    Starting,
    /// Reading rows.
    Running,
    /// Nothing is left to read, for now.
    CaughtUp,
    /// The input has ended, and wall-clock timers have not.
    WaitingForClock,
    /// The input has ended, and every timer has fired.
    Finished,
    /// An earlier run on this state finished, and there was nothing to do.
    AlreadyFinished,
    /// It was stopped or kept open, so windows may still be open.
    Stopped,
}

/// What has been read from one source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InputReport {
    /// The input's name.
    pub name: String,
    /// The id of the computation that reads it.
    pub computation: String,
    /// The good rows.
    pub rows: u64,
    /// The rows that went to the rejects.
    pub rejected: u64,
    /// Rows emitted with `distribute(false)`.
    pub withheld: u64,
    /// Lines of CSV that are no rows: repeats of the header, and empty rows.
    pub skipped_lines: u64,
    /// The watermark of its streams.
    pub watermark: u64,
    /// How many files, or partitions of a topic, it has.
    pub partitions: usize,
    /// How much has been read and how much there is, in the connector's unit, if it knows.
    pub progress: Option<(u64, u64)>,
    /// A trouble that the connector is waiting out.
    pub status: Option<String>,
}

/// What has been emitted to one stream.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StreamReport {
    /// The stream's name.
    pub name: String,
    /// All its rows, late ones included.
    pub rows: u64,
    /// Its event watermark.
    pub watermark: u64,
    /// It is `None` if no row was late.
    pub late: Option<LateRows>,
}

/// The rows of a stream that came behind its watermark.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LateRows {
    /// How many there were.
    pub rows: u64,
    #[serde(skip)]
    pub(crate) fate: LateFate,
    /// How far below the watermark the worst of them was.
    pub behind_seconds: u64,
    /// For a source's stream, the `out_of_order` bound that would have kept them all.
    pub needed_bound_seconds: Option<u64>,
    /// The row that had pushed the watermark furthest when the worst of them came.
    pub pushed_by: Option<Pusher>,
}

/// What became of late rows. Only the delivered ones reached their `Message` handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LateFate {
    Delivered,
    MissedWindows,
    MissedTurn,
}

/// A row that has pushed a watermark forward.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pusher {
    /// Where it was read.
    pub location: String,
    /// Its event time.
    pub event_time: u64,
}

/// What one computation holds.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ComputationReport {
    /// The computation's id.
    pub id: String,
    /// Keys that have state or timers.
    pub keys: u64,
    /// Timers that are pending.
    pub timers: u64,
    /// Timers that have fired.
    pub timers_fired: u64,
    /// It is `None` if the computation has no window. A sliding window counts as its panes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_windows: Option<u64>,
    /// It is `None` if the computation is not ordered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_rows: Option<u64>,
    /// The entries of all its collections, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entries: Option<u64>,
    /// The values and entries that have expired in this run, if it has a `ttl`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expired: Option<u64>,
}

/// What has been written to one place.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OutputReport {
    /// The stream or state; `--rejects` for the bad rows.
    pub name: String,
    /// Where it goes, without any password.
    pub place: String,
    /// The rows given to it, which need not be published yet.
    pub rows: u64,
    /// A trouble that the connector is waiting out.
    pub status: Option<String>,
    #[serde(skip)]
    pub(crate) current_status: Weak<Status>,
}

/// A checkpoint that is committed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckpointReport {
    /// It rises over all runs on the state directory.
    pub number: u64,
    /// When it was taken.
    pub committed_at: u64,
    /// The size of the stored keys, state and timers.
    pub state_bytes: u64,
}

/// The partition with the lowest watermark.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Holder {
    /// The name of its input.
    pub input: String,
    /// `None` when the input has nothing left to read in any of its files.
    pub partition: Option<String>,
    /// Its watermark.
    pub watermark: u64,
    /// For how long it has had nothing to read, if that is so while timers wait and another input is ahead.
    pub quiet_seconds: Option<u64>,
}
