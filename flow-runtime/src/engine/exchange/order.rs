//! The order in which one worker would handle everything. It makes results the same for any number of workers.

use std::ops::Range;

use super::chunk::StepRows;
use crate::operator::EmittedBatch;

/// A round has at most this many steps, so that an [`OrderKey`] can count them in 16 bits.
pub(crate) const MOST_STEPS: usize = 4096;

/// Rows that a computation is given, numbered among all messages that it ever got.
pub(crate) struct Messages {
    pub part: StepRows,
    pub first_seq: u64,
}

impl Messages {
    /// The number of a row of the chunk.
    #[inline(always)]
    pub(crate) fn seq(&self, row: u32) -> u64 {
        self.first_seq + u64::from(row - self.part.rows.start)
    }

    /// The rows among `all` that hold the message with this number, and its row in their chunk.
    pub(crate) fn find(all: &[Self], seq: u64) -> (&StepRows, u32) {
        let Self { part, first_seq } = &all[all.partition_point(|it| it.first_seq <= seq) - 1];
        (part, part.rows.start + (seq - first_seq) as u32)
    }
}

/// Where a cause stands in the order. A cause is a message, a timer or a visit.
///
/// Visits, and the timers that descend from one sweep, are equal here and go by their [`TieKeys`]. In an ordered
/// computation, rows and event-time timers are of one kind: `trigger` is the second, and `stream` the place within it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OrderKey {
    pub step: u16,
    pub kind: CauseKind,
    pub trigger: u64,
    /// The position of the timer stream or the visitor.
    pub stream: u32,
    pub seq: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CauseKind {
    Message,
    Timer,
    Visit,
}

impl OrderKey {
    /// The `stream` of the timers that an ordered computation's rows set for a time already reached. They come last in
    /// the second of those rows, and go by their [`TieKeys`].
    pub(crate) const OVERDUE: u32 = u32::MAX;

    pub(crate) fn first(step: usize, kind: CauseKind, stream: usize) -> Self {
        Self { step: step as u16, kind, trigger: 0, stream: stream as u32, seq: 0 }
    }
}

/// The rows that one shard emitted in a round and that are to be merged.
#[derive(Default)]
pub(crate) struct ShardOutput {
    /// The batches of each output.
    pub emitted: Vec<Vec<EmittedBatch>>,
    /// There is one for each cause, unless no output is merged.
    pub order_keys: Vec<OrderKey>,
    pub tie_keys: TieKeys,
}

/// The keys of those causes whose order keys other shards may have too.
#[derive(Default)]
pub(crate) struct TieKeys {
    /// The causes in ascending order, each with where its key is in `bytes`.
    causes: Vec<(usize, Range<usize>)>,
    bytes: Vec<u8>,
}

impl TieKeys {
    pub(crate) fn push(&mut self, cause: usize, key: &[u8]) {
        self.causes.push((cause, self.bytes.len()..self.bytes.len() + key.len()));
        self.bytes.extend_from_slice(key);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.causes.is_empty()
    }

    pub(crate) fn of(&self, cause: usize) -> Option<&[u8]> {
        let at = self.causes.binary_search_by_key(&cause, |(cause, _)| *cause).ok()?;
        Some(&self.bytes[self.causes[at].1.clone()])
    }
}
