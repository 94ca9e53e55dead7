//! Puts what the shards emitted into the order in which one worker would have emitted it.
//!
//! No row moves from one step to another, so a round is cut into groups of steps that are merged side by side.
//! One step may have most of the rows, as when the input ends; its chunks are then built side by side.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flow_core::spec::Kind;

use super::chunk::{Chunk, Lineage, RowRef, StepRows};
use super::forward::forward;
use super::order::{Messages, OrderKey, ShardOutput, TieKeys};
use super::round::Round;
use crate::engine::batch::{interleave, rows_per_batch};
use crate::engine::graph::{Node, Plan};
use crate::engine::ids::{NodeId, StreamId};
use crate::engine::pool::{FEW_ROWS, Pool};
use crate::engine::time::assign_emitted;
use crate::error::Error;
use crate::operator::{EmittedBatch, RowMeta};
use crate::size::batch_bytes;

/// A group of steps has about this many rows, so that it is merged within a core's cache.
const GROUP_ROWS: usize = 4096;
const GROUPS_PER_WORKER: usize = 8;

/// What all shards emitted in a round.
struct Merger {
    plan: Arc<Plan>,
    node: NodeId,
    messages: Arc<[Messages]>,
    first_step: u64,
    now: u64,
    /// These two have what each shard's [`ShardOutput`] had.
    order_keys: Vec<Vec<OrderKey>>,
    tie_keys: Vec<TieKeys>,
    outputs: Vec<EmittedOutput>,
}

#[derive(Default)]
struct EmittedOutput {
    batches: Vec<EmittedBatch>,
    /// Where each shard's batches end.
    ends: Vec<usize>,
    rows_per_chunk: usize,
}

/// An emitted row.
#[derive(Clone, Copy)]
struct EmittedRow {
    key: OrderKey,
    output: u32,
    /// Its position among the batches that all shards emitted to the output.
    batch: u32,
    row: u32,
    order: u32,
}

/// The rows that will make one chunk.
struct ChunkPicks {
    output: usize,
    /// Each row's batch, and its position there.
    picks: Vec<(usize, usize)>,
    /// What each row's id is made of: its step, or its parent's number in a Swift computation, and how many rows of
    /// that step or parent come before it.
    numbers: Vec<(u64, u32)>,
}

/// For each output, a step and how many rows it has had.
type RowCounts = Vec<(usize, u32)>;

/// The rows of some steps, in order.
struct MergedSteps {
    /// Each is a step, a chunk and a range of its rows.
    spans: Vec<(usize, usize, Range<u32>)>,
    /// The stream of each chunk.
    streams: Vec<StreamId>,
    /// Either these are built, or else `unbuilt` are left to build.
    chunks: Vec<Arc<Chunk>>,
    unbuilt: Vec<ChunkPicks>,
    counts: RowCounts,
}

/// Adds to the round what the shards of `node` emitted when they were given `messages`.
pub(crate) fn merge(
    plan: &Arc<Plan>,
    node: NodeId,
    messages: Arc<[Messages]>,
    shards: Vec<ShardOutput>,
    round: &mut Round,
    pool: &Pool,
) -> Result<(), Error> {
    let Node { spec, program, outputs: streams, .. } = &plan.nodes[node];
    if spec.is_map
        && spec.kind == Kind::Transform
        && !program.as_ref().is_some_and(|it| it.has_batch_handler())
    {
        return forward(plan, node, shards, round, pool);
    }
    let mut outputs: Vec<_> = streams.iter().map(|_| EmittedOutput::default()).collect();
    let (mut order_keys, mut tie_keys, mut rows) = (Vec::new(), Vec::new(), 0);
    for shard in shards {
        for (output, batches) in outputs.iter_mut().zip(shard.emitted) {
            output.batches.extend(batches);
            output.ends.push(output.batches.len());
        }
        order_keys.push(shard.order_keys);
        tie_keys.push(shard.tie_keys);
    }
    for EmittedOutput { batches, rows_per_chunk, .. } in &mut outputs {
        let count = batches.iter().map(|it| it.marks.len()).sum();
        *rows_per_chunk = rows_per_batch(batches.iter().map(|it| batch_bytes(&it.batch)).sum(), count);
        rows += count;
    }
    if rows == 0 {
        return Ok(());
    }
    let (plan, first_step, now, steps) = (plan.clone(), round.first_step, round.now, round.steps());
    let merger = Arc::new(Merger { plan, node, messages, first_step, now, order_keys, tie_keys, outputs });
    let length = steps.div_ceil(rows.div_ceil(GROUP_ROWS).min(GROUPS_PER_WORKER * pool.workers()));
    let groups = (0..steps).step_by(length).map(|start| start..start + length).collect();
    // Counts carry over only between a computation's passes within a step, and then a round has just that step.
    let counts: RowCounts = streams.iter().map(|&stream| round.row_counts[stream]).collect();
    let (shared, share) = (merger.clone(), FEW_ROWS.max(rows / pool.workers()));
    let groups =
        pool.map(groups, rows < FEW_ROWS, move |steps| shared.group(steps, counts.clone(), share))?;
    for MergedSteps { spans, streams: chunk_streams, mut chunks, unbuilt, counts } in groups {
        let (merger, inline) = (merger.clone(), unbuilt.len() < 2);
        chunks.extend(pool.map(unbuilt, inline, move |picked| merger.build(picked))?);
        let in_step = |(step, at, rows): (usize, usize, _)| StepRows {
            step,
            stream: chunk_streams[at],
            chunk: chunks[at].clone(),
            rows,
        };
        round.rows.extend(spans.into_iter().map(in_step));
        streams.iter().zip(counts).for_each(|(&stream, count)| round.row_counts[stream] = count);
    }
    Ok(())
}

impl Merger {
    fn node(&self) -> &Node {
        &self.plan.nodes[self.node]
    }

    /// Builds the chunks too, while their rows are in the cache, unless the rows are more than a worker's `share`.
    fn group(&self, steps: Range<usize>, mut counts: RowCounts, share: usize) -> Result<MergedSteps, Error> {
        let (node, rows) = (self.node(), self.sorted(steps));
        let is_swift = node.spec.kind == Kind::SwiftMap;
        let parents = || rows.iter().map(|row| row.key.seq).filter(|_| is_swift);
        let first_parent = parents().min().unwrap_or(0);
        let parents = parents().max().map_or(0, |last| (last + 1 - first_parent) as usize);
        let mut children = vec![0; parents * self.outputs.len()];

        let mut unbuilt: Vec<ChunkPicks> = Vec::new();
        let mut open: Vec<Option<usize>> = vec![None; self.outputs.len()];
        let mut spans = Vec::new();
        for mut alike in
            rows.chunk_by(|left, right| (left.key.step, left.output) == (right.key.step, right.output))
        {
            let (output, step) = (alike[0].output as usize, usize::from(alike[0].key.step));
            let most = self.outputs[output].rows_per_chunk;
            let count = &mut counts[output];
            *count = if count.0 == step { *count } else { (step, 0) };
            while !alike.is_empty() {
                let at = open[output].filter(|&at| unbuilt[at].picks.len() < most).unwrap_or_else(|| {
                    let room = most.min(rows.len());
                    unbuilt.push(ChunkPicks {
                        output,
                        picks: Vec::with_capacity(room),
                        numbers: Vec::with_capacity(room),
                    });
                    unbuilt.len() - 1
                });
                open[output] = Some(at);
                let ChunkPicks { picks, numbers, .. } = &mut unbuilt[at];
                let start = picks.len();
                let taken;
                (taken, alike) = alike.split_at(alike.len().min(most - start));
                picks.extend(taken.iter().map(|row| (row.batch as usize, row.row as usize)));
                if is_swift {
                    numbers.extend(taken.iter().map(|EmittedRow { key, .. }| {
                        let count =
                            &mut children[(key.seq - first_parent) as usize * self.outputs.len() + output];
                        *count += 1;
                        (key.seq, *count - 1)
                    }));
                } else {
                    let first = count.1;
                    count.1 += taken.len() as u32;
                    numbers.extend((first..count.1).map(|number| (self.first_step + step as u64, number)));
                }
                spans.push((step, at, start as u32..picks.len() as u32));
            }
        }

        let streams = unbuilt.iter().map(|picked| node.outputs[picked.output]).collect();
        let own = if rows.len() > share { 0 } else { unbuilt.len() };
        let chunks = unbuilt.drain(..own).map(|picked| self.build(picked)).collect::<Result<_, _>>()?;
        Ok(MergedSteps { spans, streams, chunks, unbuilt, counts })
    }

    /// The rows of these steps, in order.
    fn sorted(&self, steps: Range<usize>) -> Vec<EmittedRow> {
        let mut rows = Vec::with_capacity(2 * GROUP_ROWS);
        for (shard, order_keys) in self.order_keys.iter().enumerate() {
            let start = rows.len();
            let key = |mark: &RowMeta| order_keys[mark.cause as usize];
            for (output, EmittedOutput { batches, ends, .. }) in (0..).zip(&self.outputs) {
                let own = ends[..shard].last().copied().unwrap_or(0)..ends[shard];
                for (batch, EmittedBatch { marks, .. }) in own.clone().zip(&batches[own]) {
                    let first_of = |step| marks.partition_point(|mark| usize::from(key(mark).step) < step);
                    rows.extend((first_of(steps.start)..first_of(steps.end)).map(|row| EmittedRow {
                        key: key(&marks[row]),
                        output,
                        batch: batch as u32,
                        row: row as u32,
                        order: marks[row].order,
                    }));
                }
            }
            if self.outputs.len() > 1 {
                rows[start..].sort_by_key(|row| row.order);
            }
        }
        // The sort is stable and finds each shard's run. Rows that are still equal have one key, and so one shard.
        // Even a lone shard of an ordered computation keeps only the order of each key.
        if self.order_keys.len() > 1 || self.node().is_ordered {
            rows.sort_by_key(|row| row.key);
            if self.tie_keys.iter().any(|keys| !keys.is_empty()) {
                for equal in rows.chunk_by_mut(|left, right| left.key == right.key) {
                    // A sweep's timers come before those of the message whose number they share.
                    equal.sort_by_cached_key(|row| self.tie_key(row).ok_or(()));
                }
            }
        }
        rows
    }

    fn tie_key(&self, row: &EmittedRow) -> Option<&[u8]> {
        let (EmittedOutput { batches, ends, .. }, batch) =
            (&self.outputs[row.output as usize], row.batch as usize);
        let shard = ends.partition_point(|&end| end <= batch);
        self.tie_keys[shard].of(batches[batch].marks[row.row as usize].cause as usize)
    }

    fn build(&self, picked: ChunkPicks) -> Result<Arc<Chunk>, Error> {
        let (node, emitted) = (self.node(), &self.outputs[picked.output].batches);
        let stream = &self.plan.streams[node.outputs[picked.output]];
        let batch = interleave(&emitted.iter().map(|it| &it.batch).collect::<Vec<_>>(), &picked.picks)?;
        let inherited = || {
            picked.picks.iter().map(|&(batch, row)| u64::from(emitted[batch].marks[row].event_time)).collect()
        };
        let event_times = assign_emitted(&node.spec, picked.output, &batch, inherited, self.now)?;
        let lineage = if node.spec.kind == Kind::SwiftMap {
            swift_lineage(&self.messages, emitted, &picked, stream.id.clone())
        } else {
            Lineage::Transform { stream: stream.id.clone(), rows: picked.numbers, now: self.now }
        };
        Chunk::new(batch, event_times, lineage).routed(&self.plan, &stream.consumers)
    }
}

fn swift_lineage(
    messages: &[Messages],
    emitted: &[EmittedBatch],
    picked: &ChunkPicks,
    stream: Arc<str>,
) -> Lineage {
    let mut parents: Vec<Arc<Chunk>> = Vec::new();
    let mut suffixes = BTreeMap::new();
    let mut rows = Vec::with_capacity(picked.picks.len());
    for (&(batch, row), &(seq, count)) in picked.picks.iter().zip(&picked.numbers) {
        let (parent, parent_row) = Messages::find(messages, seq);
        if !parents.last().is_some_and(|last| Arc::ptr_eq(last, &parent.chunk)) {
            parents.push(parent.chunk.clone());
        }
        if let Some(suffix) = emitted[batch].suffix(row as u32) {
            suffixes.insert(rows.len() as u32, suffix.clone());
        }
        rows.push((RowRef { chunk: parents.len() as u32 - 1, row: parent_row }, count));
    }
    Lineage::Swift { stream, parents, rows, suffixes }
}
