//! Makes chunks of what the shards emitted, in the order in which one worker would have emitted it.
//!
//! No row moves from one step to another, so a round is cut into groups of steps that are merged side by side.
//! One step may have most of the rows, as when the input ends; its chunks are then built side by side.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flow_core::spec::Kind;

use super::chunk::{Chunk, Lineage, NumberedSpan, RowRef, StepRows};
use super::emitted::{EmittedRows, RowPick, SortedRows, SortedRun};
use super::forward::forward;
use super::order::{Messages, ShardOutput};
use super::round::Round;
use crate::engine::batch::{interleave, rows_per_batch};
use crate::engine::graph::{Node, Plan};
use crate::engine::ids::{NodeId, StreamId};
use crate::engine::pool::{FEW_ROWS, Pool};
use crate::engine::time::assign_emitted;
use crate::error::Error;
use crate::operator::EmittedBatch;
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
    emitted: EmittedRows,
    /// There is one for each output.
    rows_per_chunk: Vec<usize>,
}

/// The rows that will make one chunk.
#[derive(Default)]
struct ChunkPicks {
    output: usize,
    picks: Vec<RowPick>,
    /// What the ids of a transform's rows are made of.
    spans: Vec<NumberedSpan>,
    /// In a Swift computation, the number of each row's parent, and how many rows of that parent come before it.
    parents: Vec<(u64, u32)>,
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
    let planned @ Node { spec, outputs: streams, .. } = &plan.nodes[node];
    if spec.is_map && spec.kind == Kind::Transform && !planned.has_batch_handler() {
        return forward(plan, node, shards, round, pool);
    }
    let (emitted, mut rows) = (EmittedRows::new(shards, streams.len(), planned.is_ordered), 0);
    let rows_per_chunk = (0..streams.len()).map(|output| {
        let batches = emitted.batches(output);
        let count = batches.iter().map(|it| it.marks.len()).sum();
        rows += count;
        rows_per_batch(batches.iter().map(|it| batch_bytes(&it.batch)).sum(), count)
    });
    let rows_per_chunk = rows_per_chunk.collect();
    if rows == 0 {
        return Ok(());
    }
    let (plan, first_step, now, steps) = (plan.clone(), round.first_step, round.now, round.steps());
    let merger = Arc::new(Merger { plan, node, messages, first_step, now, emitted, rows_per_chunk });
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
        let first_of = |step| self.messages.partition_point(|it| it.part.step < step);
        let (node, messages) = (self.node(), &self.messages[first_of(steps.start)..first_of(steps.end)]);
        let SortedRows { picks: rows, runs } = self.emitted.sorted(steps, messages);
        let mut unbuilt: Vec<ChunkPicks> = Vec::new();
        let mut open: Vec<Option<usize>> = vec![None; node.outputs.len()];
        let (mut spans, mut rest) = (Vec::new(), &rows[..]);
        let (is_swift, first_seq) =
            (node.spec.kind == Kind::SwiftMap, messages.first().map_or(0, |it| it.first_seq));
        let parents: usize = messages.iter().filter(|_| is_swift).map(|it| it.part.len()).sum();
        let mut children = vec![0; parents * node.outputs.len()];
        for SortedRun { step, output, mut len } in runs {
            let most = self.rows_per_chunk[output];
            let count = &mut counts[output];
            *count = if count.0 == step { *count } else { (step, 0) };
            while len > 0 {
                let at = open[output].filter(|&at| unbuilt[at].picks.len() < most).unwrap_or_else(|| {
                    let picks = Vec::with_capacity(most.min(rest.len()));
                    unbuilt.push(ChunkPicks { output, picks, ..ChunkPicks::default() });
                    unbuilt.len() - 1
                });
                open[output] = Some(at);
                let chunk = &mut unbuilt[at];
                let start = chunk.picks.len();
                let taken = rest.split_off(..len.min(most - start)).expect("the runs cover the rows");
                len -= taken.len();
                chunk.picks.extend_from_slice(taken);
                if is_swift {
                    chunk.parents.extend(taken.iter().map(|&pick| {
                        // A Swift map emits only for messages and is never ordered, so the parent is of these steps.
                        let parent = self.emitted.parent(output, pick);
                        let count =
                            &mut children[(parent - first_seq) as usize * node.outputs.len() + output];
                        *count += 1;
                        (parent, *count - 1)
                    }));
                } else {
                    let step = self.first_step + step as u64;
                    chunk.spans.push(NumberedSpan { first_row: start as u32, step, first_number: count.1 });
                    count.1 += taken.len() as u32;
                }
                spans.push((step, at, start as u32..chunk.picks.len() as u32));
            }
        }

        let streams = unbuilt.iter().map(|picked| node.outputs[picked.output]).collect();
        let own = if rows.len() > share { 0 } else { unbuilt.len() };
        let chunks = unbuilt.drain(..own).map(|picked| self.build(picked)).collect::<Result<_, _>>()?;
        Ok(MergedSteps { spans, streams, chunks, unbuilt, counts })
    }

    fn build(&self, picked: ChunkPicks) -> Result<Arc<Chunk>, Error> {
        let (node, emitted) = (self.node(), self.emitted.batches(picked.output));
        let stream = &self.plan.streams[node.outputs[picked.output]];
        let batch = interleave(&emitted.iter().map(|it| &it.batch).collect::<Vec<_>>(), &picked.picks)?;
        let inherited = || {
            picked.picks.iter().map(|&(batch, row)| u64::from(emitted[batch].marks[row].event_time)).collect()
        };
        let event_times = assign_emitted(&node.spec, picked.output, &batch, inherited, self.now)?;
        let lineage = if node.spec.kind == Kind::SwiftMap {
            swift_lineage(&self.messages, emitted, &picked, stream.id.clone())
        } else {
            Lineage::Transform { stream: stream.id.clone(), spans: picked.spans, now: self.now }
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
    for (&(batch, row), &(seq, count)) in picked.picks.iter().zip(&picked.parents) {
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
