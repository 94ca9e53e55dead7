//! The commit protocol against a model of Kafka's transactions, since the mock cluster shows aborted records.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::commit::{Brokers, CommitMarker, MarkerCommitter, PendingCommit, TransactionOwner};
use super::encode::{PackedRecord, PackedRecords};
use super::producer::SendError;
use super::spool::PendingRecords;
use crate::connector::kafka::packed::Unpacked;

#[derive(Default)]
struct ModelCluster {
    /// What a `read_committed` consumer sees.
    visible: Vec<u64>,
    markers: BTreeMap<TransactionOwner, CommitMarker>,
    epochs: BTreeMap<TransactionOwner, u64>,
    /// Commits that nobody waits for any more, and that may still take effect.
    undecided: BTreeMap<TransactionOwner, (Vec<u64>, CommitMarker)>,
}

impl ModelCluster {
    fn decide(&mut self, writer: &TransactionOwner, commit: bool) {
        if let Some((rows, marker)) = self.undecided.remove(writer).filter(|_| commit) {
            self.visible.extend(rows);
            self.markers.insert(writer.clone(), marker);
        }
    }
}

/// One process's connection. Any request can be lost on its way there or back, and any wait can end in a crash.
struct LossyConnection<'a> {
    cluster: &'a RefCell<ModelCluster>,
    random: fastrand::Rng,
    /// This is a percentage.
    faults: u8,
    epoch: Option<(TransactionOwner, u64)>,
}

const CRASH: &str = "crash";

impl LossyConnection<'_> {
    fn travel(&mut self) -> Result<(), SendError> {
        match self.random.u8(..100) < self.faults {
            true => Err(SendError::Transient("lost".to_owned())),
            false => Ok(()),
        }
    }
}

impl Brokers for LossyConnection<'_> {
    fn fence(&mut self, writer: &TransactionOwner) -> Result<(), SendError> {
        self.epoch = None;
        self.travel()?;
        let mut cluster = self.cluster.borrow_mut();
        cluster.decide(writer, self.random.bool());
        let epoch = *cluster.epochs.entry(writer.clone()).and_modify(|epoch| *epoch += 1).or_default();
        self.travel()?;
        self.epoch = Some((writer.clone(), epoch));
        Ok(())
    }

    fn last_marker(&mut self, writer: &TransactionOwner) -> Result<Option<CommitMarker>, SendError> {
        self.travel()?;
        Ok(self.cluster.borrow().markers.get(writer).copied())
    }

    fn commit(
        &mut self,
        writer: &TransactionOwner,
        rows: &PendingRecords,
        marker: CommitMarker,
    ) -> Result<(), SendError> {
        let (fenced, epoch) =
            self.epoch.take().expect("a producer that failed, or never fenced, cannot commit");
        assert_eq!(fenced, *writer);
        self.travel()?;
        let mut cluster = self.cluster.borrow_mut();
        if cluster.epochs[writer] != epoch {
            return Err(SendError::Transient("fenced".to_owned()));
        }
        let rows = rows.held.iter().flat_map(|buffer| Unpacked(buffer));
        let rows = rows.map(|row| u64::from_le_bytes(row.value.unwrap().try_into().unwrap()));
        cluster.undecided.insert(writer.clone(), (rows.collect(), marker));
        self.travel()?;
        cluster.decide(writer, true);
        self.travel()?;
        self.epoch = Some((fenced, epoch));
        Ok(())
    }

    fn back_off(&mut self, _: &str) -> Result<(), SendError> {
        if self.faults > 0 && self.random.bool() {
            Err(SendError::Permanent(CRASH.to_owned()))
        } else {
            Ok(())
        }
    }
}

/// A state directory. Checkpoint `n` has the one row `n`.
#[derive(Clone, Default)]
struct ModelState {
    checkpoint: u64,
    receipt: Option<Vec<u8>>,
}

struct ModelRun<'a> {
    committer: MarkerCommitter<LossyConnection<'a>>,
    writer: TransactionOwner,
    run: CommitMarker,
    last: CommitMarker,
}

impl<'a> ModelRun<'a> {
    fn start(
        cluster: &'a RefCell<ModelCluster>,
        state: &ModelState,
        id: &str,
        (seed, faults): (u64, u8),
    ) -> Result<Self, String> {
        let writer = TransactionOwner { transactional_id: id.to_owned(), marker_topic: "markers".to_owned() };
        let link = LossyConnection { cluster, random: fastrand::Rng::with_seed(seed), faults, epoch: None };
        let (mut committer, run) = (
            MarkerCommitter::new(link, writer.clone()),
            CommitMarker { checkpoint: state.checkpoint, run: seed },
        );
        let pending = state.receipt.as_deref().map(|receipt| PendingCommit::read(receipt).unwrap());
        let last = committer.recover(pending.as_ref(), run).map_err(|error| error.to_string())?;
        Ok(Self { committer, writer, run, last })
    }

    fn checkpoint(&mut self, state: &mut ModelState) -> PendingCommit {
        state.checkpoint += 1;
        let (marker, mut rows) =
            (CommitMarker { checkpoint: state.checkpoint, ..self.run }, PackedRecords::default());
        rows.push(PackedRecord { value: Some(&state.checkpoint.to_le_bytes()), ..PackedRecord::default() });
        let previous = std::mem::replace(&mut self.last, marker);
        let pending = PendingCommit { writer: self.writer.clone(), previous, marker, rows: rows.into() };
        state.receipt = Some(pending.receipt().concat());
        pending
    }

    fn step(&mut self, state: &mut ModelState) -> Result<(), String> {
        let pending = self.checkpoint(state);
        self.committer.publish(&pending).map_err(|error| error.to_string())
    }
}

#[test]
fn each_row_is_visible_once_and_in_order_through_lost_requests_crashes_and_new_ids() {
    let mut crashes = 0;
    for seed in 0..500 {
        let (cluster, mut state) = (RefCell::default(), ModelState::default());
        let mut random = fastrand::Rng::with_seed(seed);
        while state.checkpoint < 20 {
            let id = if random.u8(..5) == 0 { "renamed" } else { "writer" };
            let outcome = ModelRun::start(&cluster, &state, id, (random.u64(..), 15)).and_then(|mut run| {
                (0..random.u8(..4)).try_for_each(|_| run.step(&mut state))?;
                match random.u8(..3) {
                    // A clean stop, a crash before publishing, or one after.
                    0 => state.receipt = None,
                    1 => drop(run.checkpoint(&mut state)),
                    _ => {}
                }
                Ok(())
            });
            if let Err(reason) = outcome {
                assert_eq!(reason, CRASH, "seed {seed}");
                crashes += 1;
            }
        }
        ModelRun::start(&cluster, &state, "writer", (0, 0)).unwrap();
        let mut cluster = cluster.into_inner();
        // A commit that is still on its way must have nothing to add.
        cluster.epochs.clone().keys().for_each(|writer| cluster.decide(writer, true));
        assert_eq!(cluster.visible, Vec::from_iter(1..=state.checkpoint), "seed {seed}");
    }
    assert!(crashes > 1000);
}

#[test]
fn a_lost_marker_is_an_error_whichever_way_the_commit_went() {
    for was_published in [false, true] {
        let (cluster, mut state) = (RefCell::<ModelCluster>::default(), ModelState::default());
        let mut run = ModelRun::start(&cluster, &state, "writer", (1, 0)).unwrap();
        let pending = run.checkpoint(&mut state);
        if was_published {
            run.committer.publish(&pending).unwrap();
        }
        cluster.borrow_mut().markers.clear();
        let reason = ModelRun::start(&cluster, &state, "writer", (2, 0)).err().unwrap();
        assert!(reason.contains("cannot tell whether the rows of checkpoint 1 were written"), "{reason}");
        assert_eq!(cluster.borrow().visible.len(), usize::from(was_published));
    }
}

#[test]
fn an_older_copy_of_the_state_is_refused() {
    let (cluster, mut state) = (RefCell::<ModelCluster>::default(), ModelState::default());
    let mut run = ModelRun::start(&cluster, &state, "writer", (1, 0)).unwrap();
    run.step(&mut state).unwrap();
    let mut copy = state.clone();
    run.step(&mut state).unwrap();
    assert!(
        ModelRun::start(&cluster, &copy, "writer", (2, 0))
            .err()
            .unwrap()
            .contains("a copy of the state directory")
    );
    copy.receipt = None;
    assert!(ModelRun::start(&cluster, &copy, "writer", (3, 0)).err().unwrap().contains("an older copy"));
    assert_eq!(cluster.borrow().visible, [1, 2]);
}

#[test]
fn of_two_copies_that_run_at_once_one_fails() {
    let (cluster, mut state, mut copy) =
        (RefCell::<ModelCluster>::default(), ModelState::default(), ModelState::default());
    let mut first = ModelRun::start(&cluster, &state, "writer", (1, 0)).unwrap();
    let mut second = ModelRun::start(&cluster, &copy, "writer", (2, 0)).unwrap();
    second.step(&mut copy).unwrap();
    assert!(first.step(&mut state).unwrap_err().contains("not this run's"));
    second.step(&mut copy).unwrap();
    assert_eq!(cluster.borrow().visible, [1, 2]);
}
