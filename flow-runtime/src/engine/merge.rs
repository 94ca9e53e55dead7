//! Puts what the shards emitted into the order in which one worker would have emitted it.
//!
//! No row moves from one step to another, so a round is cut into windows of steps that are merged side by side.
//! One step may have most of the rows, as when the input ends; its chunks are then built side by side.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::spec::Kind;

use super::assigner::{Assigned, assign};
use super::chunk::{Chunk, Run, interleave, rows_per_batch};
use super::lineage::{Lineage, RowRef};
use super::plan::Node;
use super::pool::Pool;
use super::work::{Harvest, Tag, TieKeys, Work};
use crate::error::Error;
use crate::handler::collector::{Emitted, Mark};
use crate::handler::describe_row;
use crate::size::batch_bytes;

/// Fewer rows than this are not worth waking a thread for.
pub(super) const FEW_ROWS: usize = 4096;
/// A window has about this many rows, so that it is merged within a core's cache.
const WINDOW_ROWS: usize = 4096;
const WINDOWS_PER_WORKER: usize = 8;

/// Numbers the rows of each stream within a step, for ids.
pub(super) struct Counters {
    /// The number of the round's first step among all steps ever.
    pub first_step: u64,
    /// By stream: a step, and how many rows it has had.
    pub rows: Vec<(usize, u32)>,
}

/// What all shards emitted in a round.
struct Merger {
    work: Arc<Work>,
    first_step: u64,
    /// By shard and cause.
    tags: Vec<Vec<Tag>>,
    /// By shard.
    tie_keys: Vec<TieKeys>,
    outputs: Vec<Output>,
}

#[derive(Default)]
struct Output {
    batches: Vec<Emitted>,
    /// Where each shard's batches end.
    ends: Vec<usize>,
    rows_per_chunk: usize,
}

/// An emitted row.
#[derive(Clone, Copy)]
struct Place {
    tag: Tag,
    output: u32,
    /// Among the batches that all shards emitted to the output.
    batch: u32,
    row: u32,
    order: u32,
}

/// The rows that will make one chunk.
struct Draft {
    output: usize,
    /// Each row's batch, and its place there.
    picks: Vec<(usize, usize)>,
    /// For ids: each row's step or, in a Swift computation, its parent's number; and its number among that one's.
    numbers: Vec<(u64, u32)>,
}

/// By output: a step, and how many rows it has had.
type Counts = Vec<(usize, u32)>;

/// The rows of some steps, in order.
struct Window {
    /// Each is a step, a chunk and a range of its rows.
    spans: Vec<(usize, usize, Range<u32>)>,
    /// By chunk.
    streams: Vec<usize>,
    /// Either these are built, or else `drafts` are left to build.
    chunks: Vec<Arc<Chunk>>,
    drafts: Vec<Draft>,
    counts: Counts,
}

pub(super) fn merge(
    work: &Arc<Work>,
    harvests: &mut [Harvest],
    counters: &mut Counters,
    pool: &Pool,
) -> Result<Vec<Run>, Error> {
    let streams = &work.plan.nodes[work.node].outputs;
    let merger = Arc::new(Merger::new(work, harvests, counters.first_step));
    let rows: usize = merger.outputs.iter().flat_map(|it| &it.batches).map(|it| it.marks.len()).sum();
    if rows == 0 {
        return Ok(Vec::new());
    }
    let steps = work.steps.len();
    let length = steps.div_ceil(rows.div_ceil(WINDOW_ROWS).min(WINDOWS_PER_WORKER * pool.workers()));
    let windows = (0..steps).step_by(length).map(|start| start..start + length).collect();
    // Counts carry over only between a computation's turns within a step, and then a round has just that step.
    let counts: Counts = streams.iter().map(|&stream| counters.rows[stream]).collect();
    let (shared, share) = (merger.clone(), FEW_ROWS.max(rows / pool.workers()));
    let windows =
        pool.map(windows, rows < FEW_ROWS, move |steps| shared.window(steps, counts.clone(), share))?;
    let mut runs = Vec::new();
    for Window { spans, streams: chunk_streams, mut chunks, drafts, counts } in windows {
        let (merger, inline) = (merger.clone(), drafts.len() < 2);
        chunks.extend(pool.map(drafts, inline, move |draft| merger.build(draft))?);
        let run = |(step, at, rows): (usize, usize, _)| Run {
            step,
            stream: chunk_streams[at],
            chunk: chunks[at].clone(),
            rows,
        };
        runs.extend(spans.into_iter().map(run));
        streams.iter().zip(counts).for_each(|(&stream, count)| counters.rows[stream] = count);
    }
    Ok(runs)
}

impl Merger {
    fn new(work: &Arc<Work>, harvests: &mut [Harvest], first_step: u64) -> Self {
        let mut outputs: Vec<_> = work.direct.iter().map(|_| Output::default()).collect();
        for harvest in harvests.iter_mut() {
            for (output, batches) in outputs.iter_mut().zip(harvest.emitted.drain(..)) {
                output.batches.extend(batches);
                output.ends.push(output.batches.len());
            }
        }
        for Output { batches, rows_per_chunk, .. } in &mut outputs {
            let bytes = batches.iter().map(|it| batch_bytes(&it.batch)).sum();
            *rows_per_chunk = rows_per_batch(bytes, batches.iter().map(|it| it.marks.len()).sum());
        }
        let tags = harvests.iter_mut().map(|harvest| std::mem::take(&mut harvest.tags)).collect();
        let tie_keys = harvests.iter_mut().map(|harvest| std::mem::take(&mut harvest.tie_keys)).collect();
        Self { work: work.clone(), first_step, tags, tie_keys, outputs }
    }

    fn node(&self) -> &Node {
        &self.work.plan.nodes[self.work.node]
    }

    /// Builds the chunks too, while their rows are in the cache, unless the rows are more than a worker's `share`.
    fn window(&self, steps: Range<usize>, mut counts: Counts, share: usize) -> Result<Window, Error> {
        let (node, places) = (self.node(), self.sorted(steps));
        let is_swift = node.spec.kind == Kind::SwiftMap;
        let parents = || places.iter().map(|place| place.tag.seq).filter(|_| is_swift);
        let first_parent = parents().min().unwrap_or(0);
        let parents = parents().max().map_or(0, |last| (last + 1 - first_parent) as usize);
        let mut children = vec![0; parents * self.outputs.len()];

        let mut drafts: Vec<Draft> = Vec::new();
        let mut open: Vec<Option<usize>> = vec![None; self.outputs.len()];
        let mut spans = Vec::new();
        for mut alike in
            places.chunk_by(|left, right| (left.tag.step, left.output) == (right.tag.step, right.output))
        {
            let (output, step) = (alike[0].output as usize, usize::from(alike[0].tag.step));
            let most = self.outputs[output].rows_per_chunk;
            let count = &mut counts[output];
            *count = if count.0 == step { *count } else { (step, 0) };
            while !alike.is_empty() {
                let at = open[output].filter(|&at| drafts[at].picks.len() < most).unwrap_or_else(|| {
                    let room = most.min(places.len());
                    drafts.push(Draft {
                        output,
                        picks: Vec::with_capacity(room),
                        numbers: Vec::with_capacity(room),
                    });
                    drafts.len() - 1
                });
                open[output] = Some(at);
                let Draft { picks, numbers, .. } = &mut drafts[at];
                let start = picks.len();
                let taken;
                (taken, alike) = alike.split_at(alike.len().min(most - start));
                picks.extend(taken.iter().map(|place| (place.batch as usize, place.row as usize)));
                if is_swift {
                    numbers.extend(taken.iter().map(|Place { tag, .. }| {
                        let count =
                            &mut children[(tag.seq - first_parent) as usize * self.outputs.len() + output];
                        *count += 1;
                        (tag.seq, *count - 1)
                    }));
                } else {
                    let first = count.1;
                    count.1 += taken.len() as u32;
                    numbers.extend((first..count.1).map(|number| (self.first_step + step as u64, number)));
                }
                spans.push((step, at, start as u32..picks.len() as u32));
            }
        }

        let streams = drafts.iter().map(|draft| node.outputs[draft.output]).collect();
        let own = if places.len() > share { 0 } else { drafts.len() };
        let chunks = drafts.drain(..own).map(|draft| self.build(draft)).collect::<Result<_, _>>()?;
        Ok(Window { spans, streams, chunks, drafts, counts })
    }

    /// The rows of these steps, in order.
    fn sorted(&self, steps: Range<usize>) -> Vec<Place> {
        let mut places = Vec::with_capacity(2 * WINDOW_ROWS);
        for (shard, tags) in self.tags.iter().enumerate() {
            let start = places.len();
            let tag = |mark: &Mark| tags[mark.cause as usize];
            for (output, Output { batches, ends, .. }) in (0..).zip(&self.outputs) {
                let own = ends[..shard].last().copied().unwrap_or(0)..ends[shard];
                for (batch, Emitted { marks, .. }) in own.clone().zip(&batches[own]) {
                    let first_of = |step| marks.partition_point(|mark| usize::from(tag(mark).step) < step);
                    places.extend((first_of(steps.start)..first_of(steps.end)).map(|row| Place {
                        tag: tag(&marks[row]),
                        output,
                        batch: batch as u32,
                        row: row as u32,
                        order: marks[row].order,
                    }));
                }
            }
            if self.outputs.len() > 1 {
                places[start..].sort_by_key(|place| place.order);
            }
        }
        // The sort is stable and finds each shard's run. Rows that are still equal have one key, and so one shard.
        if self.tags.len() > 1 {
            places.sort_by_key(|place| place.tag);
            if self.tie_keys.iter().any(|keys| !keys.is_empty()) {
                for equal in places.chunk_by_mut(|left, right| left.tag == right.tag) {
                    // A sweep's timers come before those of the message whose number they share.
                    equal.sort_by_cached_key(|place| self.tie_key(place).ok_or(()));
                }
            }
        }
        places
    }

    fn tie_key(&self, place: &Place) -> Option<&[u8]> {
        let (Output { batches, ends, .. }, batch) =
            (&self.outputs[place.output as usize], place.batch as usize);
        let shard = ends.partition_point(|&end| end <= batch);
        self.tie_keys[shard].of(batches[batch].marks[place.row as usize].cause as usize)
    }

    fn build(&self, draft: Draft) -> Result<Arc<Chunk>, Error> {
        let (node, emitted) = (self.node(), &self.outputs[draft.output].batches);
        let stream = &self.work.plan.streams[node.outputs[draft.output]];
        let batch = interleave(&emitted.iter().map(|it| &it.batch).collect::<Vec<_>>(), &draft.picks)?;
        let inherited = || {
            draft.picks.iter().map(|&(batch, row)| u64::from(emitted[batch].marks[row].event_time)).collect()
        };
        let assigned = assign(&node.spec, &batch, inherited, self.work.now)?;
        bad_time(node, draft.output, &batch, &assigned)?;
        let lineage = if node.spec.kind == Kind::SwiftMap {
            swift_lineage(&self.work, emitted, &draft, stream.id.clone())
        } else {
            Lineage::Transform { stream: stream.id.clone(), rows: draft.numbers, now: self.work.now }
        };
        Chunk::new(batch, assigned.event_times, lineage).routed(&self.work.plan, &stream.consumers)
    }
}

fn swift_lineage(work: &Work, emitted: &[Emitted], draft: &Draft, stream: Arc<str>) -> Lineage {
    let mut parents: Vec<Arc<Chunk>> = Vec::new();
    let mut suffixes = BTreeMap::new();
    let mut rows = Vec::with_capacity(draft.picks.len());
    for (&(batch, row), &(parent, count)) in draft.picks.iter().zip(&draft.numbers) {
        let delivery = &work.deliveries[work.deliveries.partition_point(|it| it.seq <= parent) - 1];
        if !parents.last().is_some_and(|last| Arc::ptr_eq(last, &delivery.run.chunk)) {
            parents.push(delivery.run.chunk.clone());
        }
        if let Some(suffix) = emitted[batch].suffix(row as u32) {
            suffixes.insert(rows.len() as u32, suffix.clone());
        }
        let row = delivery.run.rows.start + (parent - delivery.seq) as u32;
        rows.push((RowRef { chunk: parents.len() as u32 - 1, row }, count));
    }
    Lineage::Swift { stream, parents, rows, suffixes }
}

/// Outside a source, a row without a valid time is the code's fault and not the input's.
pub(super) fn bad_time(
    node: &Node,
    output: usize,
    batch: &RecordBatch,
    assigned: &Assigned,
) -> Result<(), Error> {
    assigned.bad.first().map_or(Ok(()), |(row, reason)| {
        let (id, stream, row) =
            (&node.spec.id, &node.spec.outputs[output], describe_row(batch, *row as usize));
        Err(Error::Failed(format!("computation `{id}` emitted {row} to `{stream}`: {reason}")))
    })
}
