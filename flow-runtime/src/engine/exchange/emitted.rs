//! What all shards emitted in a round, and the order in which one worker would have emitted it.

use std::mem;
use std::ops::Range;

use super::order::{CauseKind, Messages, OrderKey, ShardOutput, TieKeys};
use crate::operator::{EmittedBatch, RowMeta};

/// A row's batch among those that all shards emitted to its output, and its position there.
pub(super) type RowPick = (usize, usize);

pub(super) struct EmittedRows {
    /// These two have what each shard's [`ShardOutput`] had.
    order_keys: Vec<Vec<OrderKey>>,
    tie_keys: Vec<TieKeys>,
    outputs: Vec<EmittedOutput>,
    /// Even a lone shard of an ordered computation keeps only the order of each key.
    is_ordered: bool,
}

#[derive(Default)]
struct EmittedOutput {
    batches: Vec<EmittedBatch>,
    /// The shard that emitted each batch.
    shards: Vec<usize>,
}

/// The rows of some steps, in order.
pub(super) struct SortedRows {
    pub picks: Vec<RowPick>,
    /// Together they cover the picks.
    pub runs: Vec<SortedRun>,
}

/// Consecutive rows of one step and one output.
pub(super) struct SortedRun {
    pub step: usize,
    pub output: usize,
    pub len: usize,
}

/// The rows that one batch has of some steps.
struct BatchPart<'a> {
    shard: usize,
    output: usize,
    batch: usize,
    first_row: usize,
    marks: &'a [RowMeta],
}

#[derive(Clone, Copy)]
struct KeyedRow {
    key: OrderKey,
    output: u32,
    batch: u32,
    row: u32,
    order: u32,
}

impl EmittedRows {
    pub(super) fn new(shards: Vec<ShardOutput>, outputs: usize, is_ordered: bool) -> Self {
        let outputs = (0..outputs).map(|_| EmittedOutput::default()).collect();
        let mut all = Self { order_keys: Vec::new(), tie_keys: Vec::new(), outputs, is_ordered };
        for (number, shard) in shards.into_iter().enumerate() {
            for (output, batches) in all.outputs.iter_mut().zip(shard.emitted) {
                output.batches.extend(batches);
                output.shards.resize(output.batches.len(), number);
            }
            all.order_keys.push(shard.order_keys);
            all.tie_keys.push(shard.tie_keys);
        }
        all
    }

    pub(super) fn batches(&self, output: usize) -> &[EmittedBatch] {
        &self.outputs[output].batches
    }

    /// The number of the message that a row was emitted for.
    pub(super) fn parent(&self, output: usize, pick: RowPick) -> u64 {
        let (shard, cause) = self.cause(output, pick);
        self.order_keys[shard][cause].seq
    }

    /// A row's shard, and the number of its cause there.
    fn cause(&self, output: usize, (batch, row): RowPick) -> (usize, usize) {
        let EmittedOutput { batches, shards } = &self.outputs[output];
        (shards[batch], batches[batch].marks[row].cause as usize)
    }

    /// `messages` are those of these steps.
    pub(super) fn sorted(&self, steps: Range<usize>, messages: &[Messages]) -> SortedRows {
        let parts = self.parts(&steps);
        let may_count = self.order_keys.len() > 1 && !self.is_ordered;
        let counted = may_count.then(|| self.sorted_by_count(&parts, messages)).flatten();
        counted.unwrap_or_else(|| self.sorted_by_key(&parts))
    }

    /// They are in the order of their shards.
    fn parts(&self, steps: &Range<usize>) -> Vec<BatchPart<'_>> {
        let mut parts = Vec::new();
        for (shard, order_keys) in self.order_keys.iter().enumerate() {
            for (output, EmittedOutput { batches, shards }) in self.outputs.iter().enumerate() {
                let own = shards.partition_point(|&it| it < shard)..shards.partition_point(|&it| it <= shard);
                for (batch, EmittedBatch { marks, .. }) in own.clone().zip(&batches[own]) {
                    let step_of = |mark: &RowMeta| usize::from(order_keys[mark.cause as usize].step);
                    let first_of = |step| marks.partition_point(|mark| step_of(mark) < step);
                    let (first_row, end) = (first_of(steps.start), first_of(steps.end));
                    parts.push(BatchPart { shard, output, batch, first_row, marks: &marks[first_row..end] });
                }
            }
        }
        parts
    }

    /// The usual case, in which all rows go to one output and were emitted for messages. Those have consecutive numbers,
    /// so counting each one's rows gives their places, with none of the comparisons that a processor cannot predict.
    fn sorted_by_count(&self, parts: &[BatchPart<'_>], messages: &[Messages]) -> Option<SortedRows> {
        let mut outputs = parts.iter().filter(|part| !part.marks.is_empty()).map(|part| part.output);
        let output = outputs.next()?;
        if outputs.any(|other| other != output) {
            return None;
        }
        let first_seq = messages.first()?.first_seq;
        let mut places = vec![0_u32; messages.iter().map(|it| it.part.len()).sum()];
        for part in parts {
            let order_keys = &self.order_keys[part.shard];
            for key in part.marks.iter().map(|mark| &order_keys[mark.cause as usize]) {
                if key.kind != CauseKind::Message {
                    return None;
                }
                places[(key.seq - first_seq) as usize] += 1;
            }
        }
        // Each count now becomes the place of its message's first row.
        let (mut runs, mut message, mut end) = (Vec::new(), 0, 0);
        for step in messages.chunk_by(|left, right| left.part.step == right.part.step) {
            let (start, count) = (end, step.iter().map(|it| it.part.len()).sum::<usize>());
            for place in &mut places[message..message + count] {
                end += mem::replace(place, end);
            }
            message += count;
            let len = (end - start) as usize;
            runs.extend((len > 0).then_some(SortedRun { step: step[0].part.step, output, len }));
        }
        let mut picks = vec![(0, 0); end as usize];
        for part in parts {
            let order_keys = &self.order_keys[part.shard];
            for (row, mark) in (part.first_row..).zip(part.marks) {
                let place = &mut places[(order_keys[mark.cause as usize].seq - first_seq) as usize];
                picks[*place as usize] = (part.batch, row);
                *place += 1;
            }
        }
        Some(SortedRows { picks, runs })
    }

    fn sorted_by_key(&self, parts: &[BatchPart<'_>]) -> SortedRows {
        let mut rows = Vec::with_capacity(parts.iter().map(|part| part.marks.len()).sum());
        for of_shard in parts.chunk_by(|left, right| left.shard == right.shard) {
            let (start, order_keys) = (rows.len(), &self.order_keys[of_shard[0].shard]);
            for part in of_shard {
                rows.extend((part.first_row as u32..).zip(part.marks).map(|(row, mark)| KeyedRow {
                    key: order_keys[mark.cause as usize],
                    output: part.output as u32,
                    batch: part.batch as u32,
                    row,
                    order: mark.order,
                }));
            }
            if self.outputs.len() > 1 {
                rows[start..].sort_by_key(|row| row.order);
            }
        }
        // The sort is stable and finds each shard's run. Rows that are still equal have one key, and so one shard.
        if self.order_keys.len() > 1 || self.is_ordered {
            rows.sort_by_key(|row| row.key);
            if self.tie_keys.iter().any(|keys| !keys.is_empty()) {
                for equal in rows.chunk_by_mut(|left, right| left.key == right.key) {
                    // A sweep's timers come before those of the message whose number they share.
                    equal.sort_by_cached_key(|row| self.tie_key(row).ok_or(()));
                }
            }
        }
        let runs =
            rows.chunk_by(|left, right| (left.key.step, left.output) == (right.key.step, right.output));
        let run = |alike: &[KeyedRow]| SortedRun {
            step: alike[0].key.step.into(),
            output: alike[0].output as usize,
            len: alike.len(),
        };
        SortedRows {
            picks: rows.iter().map(|row| (row.batch as usize, row.row as usize)).collect(),
            runs: runs.map(run).collect(),
        }
    }

    fn tie_key(&self, row: &KeyedRow) -> Option<&[u8]> {
        let (shard, cause) = self.cause(row.output as usize, (row.batch as usize, row.row as usize));
        self.tie_keys[shard].of(cause)
    }
}
