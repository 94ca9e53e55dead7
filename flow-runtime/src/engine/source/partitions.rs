//! The partitions of one source, filed by what each needs next.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use super::context::ReadContext;
use super::cursor::{PartitionCursor, PartitionStatus};
use super::read_ahead::{Halt, ReadPace};
use crate::connector::input::{Change, Partition};
use crate::engine::checkpoint::StoredPartition;

/// Up to this many partitions keep what peeking read, and this many are peeked at once.
pub(super) const FEW_PARTITIONS: usize = 16;
/// With more partitions under way than this, only those whose turn is near read ahead.
const MANY_PARTITIONS: usize = 64;
/// How many partitions are read ahead before their turn.
const NEXT_PARTITIONS: usize = 8;
/// Once two of them have this many bytes, the others can wait: each would hold its first pages for long.
const NEXT_WEIGHT: u64 = 16 << 20;
/// The most memory that readers hold before those furthest from their turn are closed, and the least for each.
const OPEN_BYTES: usize = 320 << 20;
const CURSOR_BYTES: usize = 64 << 10;
const PEEK: ReadPace = ReadPace { pieces: 1, piece_bytes: 1 << 10 };
const WARM: ReadPace = ReadPace { pieces: 2, piece_bytes: 128 << 10 };
/// What a partition has left after its step stays in memory until its next turn, so pieces are small.
const ONE_OF_MANY: ReadPace = ReadPace { pieces: 1, piece_bytes: 4 << 10 };
const BYTES_AHEAD_PER_WORKER: usize = 2 << 20;

/// A partition is known by its ordinal, the number that it has in message ids.
#[derive(Default)]
pub(super) struct PartitionSet {
    cursors: BTreeMap<u64, Box<PartitionCursor>>,
    ordinals: HashMap<Box<str>, u64>,
    next_ordinal: u64,
    /// Whether an earlier run read the source to its end.
    pub had_ended: bool,
    /// Those that nobody has looked into since they came or grew.
    unknown: BTreeSet<u64>,
    /// Those that have records, by latest event time and name.
    active: BTreeSet<(u64, Arc<str>, u64)>,
    /// Those that are caught up, and hold the watermark back all the same.
    waiting: BTreeSet<u64>,
    /// Those that steps are being taken from, each with the memory that closing it would free.
    under_way: BTreeMap<u64, Option<usize>>,
    open_bytes: usize,
    /// How many decoded batches the last step took rows from.
    pub last_step_pieces: usize,
    /// Those that are forgotten as soon as they end.
    gone: BTreeSet<u64>,
    /// Those whose stored form differs from that of the last checkpoint.
    changed: BTreeSet<u64>,
    /// A stored partition that this run was not given is kept, so that a later run does not read it again.
    absent: BTreeMap<u64, StoredPartition>,
    skipped_lines_of_gone: u64,
}

impl PartitionSet {
    pub(super) fn new(stored: Vec<StoredPartition>, next_ordinal: u64, had_ended: bool) -> Self {
        Self {
            had_ended,
            next_ordinal,
            ordinals: stored.iter().map(|it| (it.id.as_str().into(), it.ordinal)).collect(),
            absent: stored.into_iter().map(|it| (it.ordinal, it)).collect(),
            ..Self::default()
        }
    }

    pub(super) fn len(&self) -> usize {
        self.cursors.len()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &PartitionCursor> {
        self.cursors.values().map(Box::as_ref)
    }

    pub(super) fn get(&self, ordinal: u64) -> &PartitionCursor {
        &self.cursors[&ordinal]
    }

    pub(super) fn get_mut(&mut self, ordinal: u64) -> &mut PartitionCursor {
        self.cursors.get_mut(&ordinal).expect("an ordinal that is filed has a partition")
    }

    pub(super) fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub(super) fn unknown(&self) -> &BTreeSet<u64> {
        &self.unknown
    }

    /// The partition that gives the next step.
    pub(super) fn lowest(&self) -> Option<u64> {
        self.active.first().map(|&(.., ordinal)| ordinal)
    }

    pub(super) fn is_active(&self, ordinal: u64) -> bool {
        self.cursors.get(&ordinal).is_some_and(|cursor| cursor.status == PartitionStatus::Active)
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = &PartitionCursor> {
        self.waiting.iter().map(|&ordinal| self.get(ordinal))
    }

    pub(super) fn skipped_lines(&self) -> u64 {
        self.skipped_lines_of_gone + self.all().map(|cursor| cursor.skipped_lines).sum::<u64>()
    }

    /// Lets the readers that wait for records try again.
    pub(super) fn retry_pending(&self) {
        let readable = self.unknown.iter().chain(self.active.iter().map(|(.., ordinal)| ordinal));
        readable.for_each(|&ordinal| self.get(ordinal).resume(Halt::Pending));
    }

    /// Takes in the connector's news.
    pub(super) fn apply(&mut self, changes: Vec<Change>, now: u64) {
        let (mut added, mut others) = (Vec::new(), Vec::new());
        for change in changes {
            match change {
                Change::Added(partition) => added.push(partition),
                Change::Grew(id) => others.push((id, false)),
                Change::Gone(id) => others.push((id, true)),
            }
        }
        added.sort_by_cached_key(|partition| partition.name());
        added.into_iter().for_each(|partition| self.add(partition));
        for (id, is_gone) in others {
            let Some(&ordinal) = self.ordinals.get(&*id) else { continue };
            self.changed.insert(ordinal);
            if !self.cursors.contains_key(&ordinal) {
                if is_gone {
                    self.absent.remove(&ordinal);
                    self.ordinals.remove(&*id);
                }
                continue;
            }
            self.gone.extend(is_gone.then_some(ordinal));
            self.get(ordinal).resume(Halt::Pending);
            self.get(ordinal).resume(Halt::CaughtUp);
            match self.get(ordinal).status {
                PartitionStatus::CaughtUp(_) => self.set(ordinal, PartitionStatus::Unknown, 0),
                PartitionStatus::Ended => self.set(ordinal, PartitionStatus::Ended, 0),
                PartitionStatus::Unknown | PartitionStatus::Active => {}
            }
        }
        let quiet = self.waiting.iter().copied().filter(|&ordinal| !holds_time(self.get(ordinal)));
        for ordinal in quiet.collect::<Vec<_>>() {
            self.set(ordinal, PartitionStatus::CaughtUp(now), 0);
        }
    }

    fn add(&mut self, partition: Arc<dyn Partition>) {
        let stored = self.ordinals.get(partition.id()).and_then(|ordinal| self.absent.remove(ordinal));
        let stored = stored.unwrap_or_else(|| {
            self.changed.insert(self.next_ordinal);
            self.next_ordinal += 1;
            StoredPartition { ordinal: self.next_ordinal - 1, ..StoredPartition::default() }
        });
        let ordinal = stored.ordinal;
        self.ordinals.insert(partition.id().into(), ordinal);
        let cursor = PartitionCursor::new(partition, stored, self.had_ended);
        let status = cursor.status;
        self.cursors.insert(ordinal, Box::new(cursor));
        self.set(ordinal, status, 0);
    }

    /// Gives a partition a status, raises its latest event time, and files it accordingly.
    pub(super) fn set(&mut self, ordinal: u64, status: PartitionStatus, latest: u64) {
        let is_one_of_many = self.len() > FEW_PARTITIONS;
        let cursor = self.cursors.get_mut(&ordinal).expect("an ordinal that is filed has a partition");
        self.active.remove(&(cursor.latest, cursor.name.clone(), ordinal));
        self.unknown.remove(&ordinal);
        self.waiting.remove(&ordinal);
        let has_moved = mem::take(&mut cursor.has_moved) || latest > cursor.latest;
        (cursor.status, cursor.latest) = (status, cursor.latest.max(latest));
        if has_moved
            || (status != PartitionStatus::Unknown && cursor.is_read_to_end() != cursor.was_read_to_end)
        {
            self.changed.insert(ordinal);
        }
        match status {
            PartitionStatus::Unknown => _ = self.unknown.insert(ordinal),
            PartitionStatus::Active => _ = self.active.insert((cursor.latest, cursor.name.clone(), ordinal)),
            // Its reader caught up just before it learned that the partition is gone.
            PartitionStatus::CaughtUp(_) if self.gone.contains(&ordinal) => {
                cursor.resume(Halt::CaughtUp);
                self.set(ordinal, PartitionStatus::Unknown, 0);
            }
            PartitionStatus::CaughtUp(_) if holds_time(cursor) => _ = self.waiting.insert(ordinal),
            PartitionStatus::CaughtUp(_) | PartitionStatus::Ended => {
                if is_one_of_many || status == PartitionStatus::Ended {
                    cursor.close();
                }
                self.end_reading(ordinal);
                if self.gone.remove(&ordinal)
                    && let Some(cursor) = self.cursors.remove(&ordinal)
                {
                    self.ordinals.remove(cursor.partition.id());
                    self.skipped_lines_of_gone += cursor.skipped_lines;
                    self.changed.insert(ordinal);
                }
            }
        }
    }

    /// How far a partition reads ahead for a peek or a step.
    pub(super) fn pace(&self, ordinal: u64, workers: usize) -> ReadPace {
        let is_peek = self.unknown.contains(&ordinal);
        if is_peek && self.len() > FEW_PARTITIONS && !self.get(ordinal).is_under_way() {
            return PEEK;
        }
        let sharers = self.under_way.len().max(self.unknown.len()).max(1);
        if sharers > MANY_PARTITIONS {
            return ONE_OF_MANY;
        }
        let bytes = BYTES_AHEAD_PER_WORKER * workers / sharers;
        let piece_bytes = (bytes / (2 * workers + 2)).clamp(32 << 10, 1 << 20);
        ReadPace { pieces: (bytes / piece_bytes).max(2), piece_bytes }
    }

    /// Before a step from this partition, starts on those whose turn comes next, and bounds the memory of readers.
    pub(super) fn read_ahead(&mut self, ordinal: u64, context: &Arc<ReadContext>) {
        let is_new = !self.under_way.contains_key(&ordinal);
        if is_new {
            let bytes = self.get(ordinal).partition.reader_bytes().map(|bytes| bytes + CURSOR_BYTES);
            self.open_bytes += bytes.unwrap_or(0);
            self.under_way.insert(ordinal, bytes);
        }
        let are_many = self.under_way.len() > MANY_PARTITIONS;
        if is_new || are_many {
            // The next steps likely take as many pieces as the last, of which one is left over.
            let pieces = self.last_step_pieces.saturating_sub(1).max(1);
            let pace = if are_many { ReadPace { pieces, ..ONE_OF_MANY } } else { WARM };
            let mut weight = 0;
            for (count, (.., next)) in self.active.iter().skip(1).take(NEXT_PARTITIONS).enumerate() {
                if !are_many && count >= 2 && weight > NEXT_WEIGHT {
                    break;
                }
                weight += self.get(*next).partition.weight().unwrap_or(0);
                if let Some(cursor) = self.cursors.get_mut(next).filter(|it| are_many || !it.is_open()) {
                    cursor.read_ahead(context).fill(pace);
                }
            }
        }
        while is_new && are_many && self.open_bytes > OPEN_BYTES {
            let can_close = |ordinal: &u64| self.under_way.get(ordinal).is_some_and(Option::is_some);
            let mut furthest = self.active.iter().skip(1).rev().map(|&(.., ordinal)| ordinal);
            let Some(last) = furthest.find(can_close) else { break };
            self.get_mut(last).close();
            self.end_reading(last);
        }
    }

    fn end_reading(&mut self, ordinal: u64) {
        self.open_bytes -= self.under_way.remove(&ordinal).flatten().unwrap_or(0);
    }

    pub(super) fn next_ordinal(&self) -> u64 {
        self.next_ordinal
    }

    /// The ordinals of the partitions that have changed, come or gone since the last call.
    pub(super) fn take_changed(&mut self) -> BTreeSet<u64> {
        // A partition may have passed bad records and still wait for good ones, and so not have been filed since.
        for &ordinal in self.unknown.iter().chain(self.under_way.keys()) {
            self.changed.extend(self.cursors[&ordinal].has_moved.then_some(ordinal));
        }
        for ordinal in &self.changed {
            self.cursors
                .entry(*ordinal)
                .and_modify(|cursor| cursor.was_read_to_end = cursor.is_read_to_end());
        }
        mem::take(&mut self.changed)
    }

    /// The partitions that never come to rest, such as those of a topic.
    pub(super) fn endless(&self) -> impl Iterator<Item = StoredPartition> {
        self.all().filter(|cursor| cursor.partition.holds_time_when_caught_up()).map(PartitionCursor::stored)
    }

    pub(super) fn ordinals(&self) -> impl Iterator<Item = u64> + Clone {
        self.cursors.keys().chain(self.absent.keys()).copied()
    }

    /// Nothing for one that is gone or endless.
    pub(super) fn stored(&self, ordinal: u64) -> Option<StoredPartition> {
        let cursor =
            self.cursors.get(&ordinal).filter(|cursor| !cursor.partition.holds_time_when_caught_up());
        cursor.map(|cursor| cursor.stored()).or_else(|| self.absent.get(&ordinal).cloned())
    }
}

fn holds_time(cursor: &PartitionCursor) -> bool {
    cursor.partition.holds_time_when_caught_up() || cursor.partition.is_being_written()
}
