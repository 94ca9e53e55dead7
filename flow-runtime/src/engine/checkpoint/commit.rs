//! The part of a checkpoint that waits for the disk, on a thread of its own.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use super::append::{self, Append};
use super::directory::StateDirectory;
use super::manifest::{Manifest, StoredOutput};
use crate::connector::output::Staged;
use crate::engine::pool::{Notify, guarded};
use crate::error::Error;
use crate::system::spawn;

/// What a checkpoint says, and the segments that it takes from the state directory.
pub(in crate::engine) struct CheckpointRecord {
    pub manifest: Manifest,
    pub(super) dropped: Vec<u32>,
}

impl CheckpointRecord {
    pub(in crate::engine) fn new(manifest: Manifest) -> Self {
        Self { manifest, dropped: Vec::new() }
    }
}

pub(in crate::engine) struct Commit {
    /// `None` in a run that only publishes.
    pub record: Option<CheckpointRecord>,
    pub staged: Vec<(StoredOutput, Box<dyn Staged>)>,
}

impl Commit {
    fn run(mut self, directory: Option<&StateDirectory>) -> Result<Option<Manifest>, Error> {
        let mut recorded = self.record.zip(directory);
        // Every output is whole on the disk before the first is shown.
        for (output, staged) in &mut self.staged {
            let receipt = staged.sync()?;
            if let Some((CheckpointRecord { manifest, .. }, _)) = &mut recorded {
                manifest.staged.push(StoredOutput { receipt, ..output.clone() });
            }
        }
        if let Some((CheckpointRecord { manifest, .. }, directory)) = &recorded {
            directory.commit(manifest)?;
        }
        // An edit publishes nothing, and so keeps the receipts that a killed run has left.
        let publishes = !self.staged.is_empty();
        self.staged.into_iter().try_for_each(|(_, staged)| staged.publish())?;
        let Some((CheckpointRecord { mut manifest, dropped }, directory)) = recorded else { return Ok(None) };
        // Without its receipts, the checkpoint says that its output is published, wherever consumers take it.
        if publishes {
            manifest.staged.clear();
            directory.commit(&manifest)?;
        }
        directory.remove_segments(dropped)?;
        Ok(Some(manifest))
    }
}

/// A checkpoint that is being taken. Dropped, it commits nothing.
pub(in crate::engine) struct PendingCheckpoint {
    pub(super) appends: mpsc::Sender<Append>,
    commit: mpsc::Sender<Commit>,
    /// The work of the commit, where there is no thread for it.
    inline: Option<Box<dyn FnOnce()>>,
    /// Last, as its thread ends only when the senders are gone.
    running: RunningCommit,
}

impl PendingCheckpoint {
    pub(in crate::engine) fn begin(
        directory: Option<Arc<StateDirectory>>,
        notify: Arc<Notify>,
        inline: bool,
    ) -> Result<Self, Error> {
        let ((appends, appended), (commit, committed)) = (mpsc::channel(), mpsc::channel::<Commit>());
        let (sender, outcome) = mpsc::sync_channel(1);
        let run = move || {
            drop(sender.send(guarded(|| {
                let directory = directory.as_deref();
                directory.map_or(Ok(()), |directory| append::write_all(directory, appended))?;
                committed.recv().map_or(Ok(None), |commit| commit.run(directory))
            })));
            notify.notify();
        };
        let mut pending =
            Self { appends, commit, inline: None, running: RunningCommit { outcome, thread: None } };
        if inline {
            pending.inline = Some(Box::new(run));
        } else {
            pending.running.thread = Some(spawn("commit", run)?);
        }
        Ok(pending)
    }

    pub(in crate::engine) fn commit(self, commit: Commit) -> RunningCommit {
        // If nobody listens, writing has failed, and the outcome says so.
        drop(self.commit.send(commit));
        drop(self.appends);
        self.inline.into_iter().for_each(|run| run());
        self.running
    }
}

/// A commit that is under way. Dropping it waits, so that the directory is not let go while it is written.
pub(in crate::engine) struct RunningCommit {
    outcome: mpsc::Receiver<Result<Option<Manifest>, Error>>,
    thread: Option<JoinHandle<()>>,
}

impl RunningCommit {
    /// `None` while it is under way. The manifest is the one that was committed.
    pub(in crate::engine) fn outcome(&self) -> Option<Result<Option<Manifest>, Error>> {
        self.outcome.try_recv().ok()
    }

    pub(super) fn wait(self) -> Result<(), Error> {
        self.outcome.recv().expect("a commit always has an outcome").map(drop)
    }
}

impl Drop for RunningCommit {
    fn drop(&mut self) {
        self.thread.take().into_iter().for_each(|thread| drop(thread.join()));
    }
}
