//! What a run shows of itself, while it goes on and when it has ended.
//!
//! Counts are those of this process, not of earlier runs on the same state. Times are Unix seconds. A watermark
//! of 0 is not known yet, and one of `u64::MAX` has ended.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::pool::Notify;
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
        lock(&self.report).clone()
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

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Report {
    pub phase: Phase,
    pub inputs: Vec<InputReport>,
    pub streams: Vec<StreamReport>,
    pub computations: Vec<ComputationReport>,
    pub outputs: Vec<OutputReport>,
    /// The last one that this process committed.
    pub checkpoint: Option<CheckpointReport>,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// Opening inputs, or loading a checkpoint.
    #[default]
    Starting,
    Running,
    /// Nothing is left to read, for now.
    CaughtUp,
    /// The input has ended, and wall-clock timers have not.
    WaitingForClock,
    Finished,
    /// An earlier run on this state finished, and there was nothing to do.
    AlreadyFinished,
    /// Stopped by a signal or by `--keep-open`, with windows still open.
    Stopped,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct InputReport {
    pub name: String,
    pub computation: String,
    pub rows: u64,
    pub rejected: u64,
    /// Rows emitted with `distribute(false)`.
    pub withheld: u64,
    /// Lines of CSV that are no rows: repeats of the header, and empty rows.
    pub skipped_lines: u64,
    pub watermark: u64,
    pub partitions: usize,
    /// How much has been read and how much there is, in the connector's unit, if it knows.
    pub progress: Option<(u64, u64)>,
    /// A trouble that the connector is waiting out.
    pub status: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct StreamReport {
    pub name: String,
    pub rows: u64,
    pub watermark: u64,
    pub late: Option<Late>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Late {
    pub rows: u64,
    #[serde(skip)]
    pub fate: LateFate,
    /// How far below the watermark the worst of them was.
    pub behind_seconds: u64,
    /// For a source's stream, the `out_of_orderness_bound` that would have kept them all.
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pusher {
    pub location: String,
    pub event_time: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct ComputationReport {
    pub id: String,
    /// Keys that have state or timers.
    pub keys: u64,
    pub timers: u64,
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

#[derive(Clone, Debug, Serialize)]
pub(crate) struct OutputReport {
    pub name: String,
    pub place: String,
    pub rows: u64,
    /// A trouble that the connector is waiting out.
    pub status: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct CheckpointReport {
    pub number: u64,
    pub committed_at: u64,
    /// The size of the stored keys, state and timers.
    pub state_bytes: u64,
}

/// The partition with the lowest watermark.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Holder {
    pub input: String,
    /// `None` when the input has nothing left to read in any of its files.
    pub partition: Option<String>,
    pub watermark: u64,
    /// For how long it has had nothing to read, if that is so while timers wait and another input is ahead.
    pub quiet_seconds: Option<u64>,
}
