//! When checkpoints are taken, and what goes into one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Engine;
use super::checkpoint::{Commit, Committer, Directory, Draft, Log, Manifest, Record, StoredOutput, snapshot};
use super::job::{Content, since_epoch};
use super::report::CheckpointReport;
use super::writer::Writer;
use crate::connector::source::Mode;
use crate::error::Error;

const UNDER_BACKLOG: Duration = Duration::from_secs(1);
const CAUGHT_UP: Duration = Duration::from_secs(10);
/// Reading pauses when a commit takes longer, so that output which cannot be published does not pile up.
const SLOW_COMMIT: Duration = Duration::from_secs(5);

pub(super) struct Store {
    pub directory: Arc<Directory>,
    /// By node.
    pub logs: Vec<Log>,
    /// The last one committed.
    pub manifest: Manifest,
}

pub(super) struct Durability {
    pub store: Option<Store>,
    /// Whether anything has happened since the last checkpoint was taken.
    pub has_changed: bool,
    pub last: Option<CheckpointReport>,
    /// When the run last had nothing to do.
    pub rested_at: Option<Instant>,
    /// A run that follows its input publishes output now and then, even without a store.
    is_periodic: bool,
    interval: Option<Duration>,
    taken_at: Instant,
    number: u64,
    committer: Option<Committer>,
}

impl Durability {
    pub(super) fn new(store: Option<Store>, mode: Mode, interval: Option<Duration>) -> Self {
        Self {
            has_changed: false,
            last: None,
            rested_at: None,
            is_periodic: store.is_some() || mode == Mode::Follow,
            interval,
            taken_at: Instant::now(),
            number: store.as_ref().map_or(0, |store| store.manifest.checkpoint),
            committer: None,
            store,
        }
    }

    /// How long until the next checkpoint, if there is a need for one.
    pub(super) fn due_in(&self) -> Option<Duration> {
        let has_backlog = self.rested_at.is_none_or(|it| it.elapsed() > UNDER_BACKLOG + UNDER_BACKLOG / 2);
        let interval = self.interval.unwrap_or(if has_backlog { UNDER_BACKLOG } else { CAUGHT_UP });
        (self.is_periodic && self.has_changed && self.committer.is_none())
            .then(|| interval.saturating_sub(self.taken_at.elapsed()))
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.committer.is_some() && self.taken_at.elapsed() > SLOW_COMMIT
    }
}

impl Engine {
    /// Finishes what the last run left undone, or gives a new directory its first manifest.
    pub(super) fn recover(&mut self, is_new: bool) -> Result<(), Error> {
        let Some(store) = &self.durability.store else { return Ok(()) };
        let outputs = self.stream_outputs();
        let mut receipts = vec![None; outputs.len()];
        for staged in &store.manifest.staged {
            let Some(at) =
                outputs.iter().position(|(it, _)| (&it.name, it.index) == (&staged.name, staged.index))
            else {
                return Err(Error::Failed(format!(
                    "the last run was cut short while it wrote `{}` to {}; give that output again, so that its rows are \
                     not lost. Outputs may change after a run that ends by itself or on Ctrl-C",
                    staged.name, staged.place
                )));
            };
            receipts[at] = Some(&staged.receipt[..]);
        }
        store.directory.recover(&store.manifest)?;
        // Once the receipts are gone, consumers may take the files, and the next run may have other outputs.
        let is_outdated = !store.manifest.staged.is_empty() || store.logs.iter().any(|log| log.is_outdated);
        outputs.iter().zip(receipts).try_for_each(|((_, writer), receipt)| writer.recover(receipt))?;
        if is_new {
            self.start_commit(0, false, false)?;
        } else if is_outdated {
            self.checkpoint(store.manifest.finished)?;
        }
        self.await_commit()
    }

    /// Those that are written all along.
    fn stream_outputs(&self) -> Vec<(StoredOutput, Arc<Writer>)> {
        let label = |(at, writer): (usize, &Arc<Writer>)| {
            let index = self.writers[..at].iter().filter(|earlier| earlier.content == writer.content).count();
            let (name, place) = (writer.content.name().to_owned(), writer.place.clone());
            (StoredOutput { name, index, place, receipt: Vec::new() }, writer.clone())
        };
        self.writers
            .iter()
            .enumerate()
            .filter(|(_, it)| !matches!(it.content, Content::State { .. }))
            .map(label)
            .collect()
    }

    /// Takes a checkpoint if one is due, and takes note of one that has been committed.
    pub(super) fn tend_checkpoints(&mut self) -> Result<(), Error> {
        self.note_commit()?;
        if self.durability.due_in() == Some(Duration::ZERO) { self.checkpoint(false) } else { Ok(()) }
    }

    fn checkpoint(&mut self, finished: bool) -> Result<(), Error> {
        self.start_commit(self.durability.number + 1, finished, true)
    }

    fn start_commit(&mut self, number: u64, finished: bool, with_output: bool) -> Result<(), Error> {
        (self.durability.number, self.durability.taken_at, self.durability.has_changed) =
            (number, Instant::now(), false);
        let directory = self.durability.store.as_ref().map(|store| store.directory.clone());
        let draft = Draft::begin(directory, self.monitor.bell.clone(), !self.threads.pool().has_threads())?;
        let outputs = if with_output { self.stream_outputs() } else { Vec::new() };
        // The last rows are encoded while other workers store their keys.
        outputs.iter().for_each(|(_, writer)| writer.flush());
        let record = self.record(number, finished, &draft)?;
        let mut staged = Vec::new();
        for (label, writer) in outputs {
            staged.extend(writer.stage(number)?.map(|it| (label, it)));
        }
        self.durability.committer = Some(draft.commit(Commit { record, staged }));
        Ok(())
    }

    fn record(&mut self, checkpoint: u64, finished: bool, draft: &Draft) -> Result<Option<Record>, Error> {
        let Some(Store { logs, manifest: last, .. }) = &mut self.durability.store else {
            return Ok(None);
        };
        let manifest = Manifest {
            owner: last.owner.clone(),
            checkpoint,
            committed_at: since_epoch().as_secs(),
            started_at: last.started_at,
            steps: self.steps,
            finished,
            next_segment: last.next_segment,
            watermarks: self.plan.clocks.iter().cloned().zip(self.watermarks.iter().copied()).collect(),
            computations: Vec::new(),
            staged: Vec::new(),
        };
        let mut record = Record::new(manifest);
        for (node, (stage, log)) in self.stages.iter_mut().zip(logs).enumerate() {
            let feed = self.feeds.iter_mut().find(|feed| feed.node == node);
            let source = feed.map(|feed| feed.store(&self.watermarks, &mut record, draft)).transpose()?;
            snapshot(stage, log, source, &mut record, draft, self.threads.pool())?;
        }
        Ok(Some(record))
    }

    fn note_commit(&mut self) -> Result<(), Error> {
        let durability = &mut self.durability;
        let Some(outcome) = durability.committer.as_ref().and_then(Committer::outcome) else { return Ok(()) };
        durability.committer = None;
        let (Some(manifest), Some(store)) = (outcome?, &mut durability.store) else { return Ok(()) };
        for feed in &mut self.feeds {
            let stored = manifest.computation(&feed.spec().id).and_then(|stored| stored.source.as_ref());
            feed.committed(&stored.map(|source| source.positions()).unwrap_or_default());
        }
        self.writers.iter().for_each(|writer| writer.committed());
        let state_bytes = store.logs.iter().map(Log::bytes).sum();
        durability.last = Some(CheckpointReport {
            number: manifest.checkpoint,
            committed_at: manifest.committed_at,
            state_bytes,
        });
        store.manifest = manifest;
        Ok(())
    }

    fn await_commit(&mut self) -> Result<(), Error> {
        loop {
            self.note_commit()?;
            if self.durability.committer.is_none() {
                return Ok(());
            }
            self.monitor.bell.wait(Duration::from_millis(100));
            self.monitor.publish(self.report());
        }
    }

    /// Commits and publishes everything.
    pub(super) fn close(&mut self, finished: bool) -> Result<(), Error> {
        self.await_commit()?;
        let mut states = Vec::new();
        for writer in self.writers.clone() {
            if let Content::State { computation, state } = &writer.content {
                let stage = &mut self.stages[self.plan.node_named(computation)?];
                stage.read_state(state, self.threads.pool(), &mut |batch| writer.push(&batch))?;
                states.extend(writer.stage(0)?);
            }
        }
        states.iter_mut().try_for_each(|staged| staged.sync().map(drop))?;
        let is_recorded =
            self.durability.store.as_ref().is_some_and(|store| store.manifest.finished == finished);
        if self.durability.has_changed || !is_recorded {
            self.checkpoint(finished)?;
            self.await_commit()?;
        }
        states.into_iter().try_for_each(|staged| staged.publish())
    }
}
