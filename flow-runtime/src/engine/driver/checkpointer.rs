//! When checkpoints are taken, and what goes into one.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dataflow::Dataflow;
use super::receipts::receipts_for;
use super::sources::Sources;
use crate::connector::input::Mode;
use crate::engine::checkpoint::{
    CheckpointRecord, Commit, Manifest, PendingCheckpoint, RunningCommit, SegmentLog, StateDirectory,
    StoredOutput, restore, snapshot,
};
use crate::engine::job::Job;
use crate::engine::pool::{Notify, Pool};
use crate::engine::report::CheckpointReport;
use crate::engine::sink::{OutputWriter, Outputs};
use crate::engine::time::Watermark;
use crate::error::Error;
use crate::system::unix_now;

const UNDER_BACKLOG: Duration = Duration::from_secs(1);
const CAUGHT_UP: Duration = Duration::from_secs(10);
/// Reading pauses when a commit takes longer, so that output which cannot be published does not pile up.
const SLOW_COMMIT: Duration = Duration::from_secs(5);

/// Without a state directory, a checkpoint stores nothing and only publishes the output.
pub(super) struct Checkpointer {
    /// First, so that a commit has ended when the directory is let go.
    running: Option<RunningCommit>,
    directory: Option<Arc<StateDirectory>>,
    /// The last one committed, or an empty one.
    manifest: Manifest,
    is_new: bool,
    /// The segments of each computation.
    logs: Vec<SegmentLog>,
    pool: Pool,
    notify: Arc<Notify>,
    /// Whether anything has happened since the last checkpoint was taken.
    has_changed: bool,
    last: Option<CheckpointReport>,
    /// When the run last had nothing to do.
    idle_at: Option<Instant>,
    /// A run that follows its input publishes output now and then, even without a directory.
    is_periodic: bool,
    interval: Option<Duration>,
    taken_at: Instant,
    number: u64,
}

impl Checkpointer {
    /// Loads the job's last checkpoint into the dataflow, if there is one.
    pub(super) fn open(
        job: &Job,
        dataflow: &mut Dataflow,
        pool: &Pool,
        notify: &Arc<Notify>,
    ) -> Result<Self, Error> {
        let opened = job.state.as_ref().map(|path| StateDirectory::open(path, job.disk.clone()));
        let (directory, stored) = opened.transpose()?.unzip();
        let is_new = !matches!(stored, Some(Some(_)));
        let mut manifest = stored.flatten().unwrap_or_else(|| Manifest::new(job.clock.now()));
        let logs = match &directory {
            Some(directory) => {
                restore(&directory.path, &mut manifest, &mut dataflow.stages, &job.dropped, &[], pool)?
            }
            None => Vec::new(),
        };
        dataflow.resume(&manifest);
        Ok(Self {
            running: None,
            is_periodic: directory.is_some() || job.mode == Mode::Follow,
            directory: directory.map(Arc::new),
            number: manifest.checkpoint,
            manifest,
            is_new,
            logs,
            pool: pool.clone(),
            notify: notify.clone(),
            has_changed: false,
            last: None,
            idle_at: None,
            interval: job.checkpoint_interval,
            taken_at: Instant::now(),
        })
    }

    pub(super) fn is_durable(&self) -> bool {
        self.directory.is_some()
    }

    pub(super) fn directory(&self) -> Option<&Path> {
        self.directory.as_ref().map(|directory| &*directory.path)
    }

    pub(super) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(super) fn report(&self) -> Option<CheckpointReport> {
        self.last.clone()
    }

    pub(super) fn note_change(&mut self) {
        self.has_changed = true;
    }

    pub(super) fn note_idle(&mut self) {
        self.idle_at = Some(Instant::now());
    }

    /// How long until the next checkpoint, if there is a need for one.
    pub(super) fn due_in(&self) -> Option<Duration> {
        let has_backlog = self.idle_at.is_none_or(|it| it.elapsed() > UNDER_BACKLOG + UNDER_BACKLOG / 2);
        let interval = self.interval.unwrap_or(if has_backlog { UNDER_BACKLOG } else { CAUGHT_UP });
        (self.is_periodic && self.has_changed && self.running.is_none())
            .then(|| interval.saturating_sub(self.taken_at.elapsed()))
    }

    pub(super) fn can_be_early(&self) -> bool {
        self.is_durable() && self.interval.is_none() && self.due_in().is_some()
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.running.is_some() && self.taken_at.elapsed() > SLOW_COMMIT
    }

    /// Whether the last checkpoint already says all that there is to say of a run that ends so.
    pub(super) fn has_recorded_end(&self, finished: bool) -> bool {
        self.is_durable() && !self.has_changed && self.manifest.finished == finished
    }

    /// Finishes what the last run left undone, or gives a new directory its first manifest. A commit may be under way
    /// afterwards.
    pub(super) fn recover(
        &mut self,
        sources: &mut Sources,
        dataflow: &mut Dataflow,
        outputs: &Outputs,
    ) -> Result<(), Error> {
        let Some(directory) = &self.directory else { return Ok(()) };
        let writers: Vec<_> = outputs.continuous().collect();
        let receipts = receipts_for(&writers, &self.manifest.staged)?;
        directory.recover(&self.manifest)?;
        for ((writer, _), receipt) in writers.iter().zip(receipts) {
            writer.recover(receipt)?;
        }
        if self.is_new {
            self.commit(false, sources, dataflow, &[])
        } else if !self.manifest.staged.is_empty() || self.logs.iter().any(|log| log.is_outdated) {
            // Once the receipts are gone, consumers may take the files, and the next run may have other outputs.
            self.take(self.manifest.finished, sources, dataflow, outputs)
        } else {
            // The last run may have been killed before its outputs heard of this.
            writers.iter().for_each(|(writer, _)| writer.committed());
            Ok(())
        }
    }

    /// Takes the next checkpoint, and starts its commit. No other commit may be under way.
    pub(super) fn take(
        &mut self,
        finished: bool,
        sources: &mut Sources,
        dataflow: &mut Dataflow,
        outputs: &Outputs,
    ) -> Result<(), Error> {
        sources.flush_rejects(outputs)?;
        self.number += 1;
        self.commit(finished, sources, dataflow, &outputs.continuous().collect::<Vec<_>>())
    }

    fn commit(
        &mut self,
        finished: bool,
        sources: &mut Sources,
        dataflow: &mut Dataflow,
        writers: &[(&Arc<OutputWriter>, usize)],
    ) -> Result<(), Error> {
        (self.taken_at, self.has_changed) = (Instant::now(), false);
        let pending =
            PendingCheckpoint::begin(self.directory.clone(), self.notify.clone(), !self.pool.has_threads())?;
        // The last rows are encoded while other workers store their keys.
        writers.iter().for_each(|(writer, _)| writer.flush());
        let record =
            self.is_durable().then(|| self.record(finished, sources, dataflow, &pending)).transpose()?;
        let mut staged = Vec::new();
        for &(writer, index) in writers {
            let (name, place) = (writer.content.name().to_owned(), writer.place.clone());
            let output = StoredOutput { name, index, place, receipt: Default::default() };
            staged.extend(writer.stage(self.number)?.map(|it| (output, it)));
        }
        self.running = Some(pending.commit(Commit { record, staged }));
        Ok(())
    }

    fn record(
        &mut self,
        finished: bool,
        sources: &mut Sources,
        dataflow: &mut Dataflow,
        pending: &PendingCheckpoint,
    ) -> Result<CheckpointRecord, Error> {
        let mut record = CheckpointRecord::new(Manifest {
            owner: self.manifest.owner.clone(),
            checkpoint: self.number,
            committed_at: unix_now(),
            steps: dataflow.steps,
            step_rows: dataflow.named_step_rows(),
            finished,
            watermarks: dataflow.named_watermarks().collect(),
            computations: Vec::new(),
            staged: Vec::new(),
            ..self.manifest
        });
        for ((node, _), log) in dataflow.plan.clone().nodes.entries().zip(&mut self.logs) {
            let has_ended = dataflow.output_watermarks(node).any(|it| it == Watermark::END);
            let source = sources.all.iter_mut().find(|source| source.node == node);
            let source = source.map(|source| source.store(has_ended, &mut record, pending)).transpose()?;
            snapshot(&mut dataflow.stages[node], log, source, &mut record, pending, &self.pool)?;
        }
        Ok(record)
    }

    /// Takes note of a commit that has ended, and says whether one is still under way.
    pub(super) fn poll(&mut self, sources: &mut Sources, outputs: &Outputs) -> Result<bool, Error> {
        let Some(outcome) = self.running.as_ref().and_then(RunningCommit::outcome) else {
            return Ok(self.running.is_some());
        };
        self.running = None;
        let Some(manifest) = outcome? else { return Ok(false) };
        for source in &mut sources.all {
            let stored = manifest.computation(&source.spec().id).and_then(|stored| stored.source.as_ref());
            source.connector.committed(&stored.map(|it| it.positions()).unwrap_or_default());
        }
        outputs.all().for_each(|writer| writer.committed());
        let (number, state_bytes) = (manifest.checkpoint, self.logs.iter().map(SegmentLog::bytes).sum());
        self.last = Some(CheckpointReport { number, committed_at: manifest.committed_at, state_bytes });
        self.manifest = manifest;
        Ok(false)
    }
}
