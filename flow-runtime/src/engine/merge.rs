//! Puts what the shards emitted into the order in which one worker would have emitted it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::spec::Kind;

use super::assigner::{Assigned, assign};
use super::chunk::{Chunk, Run, interleave, rows_per_batch};
use super::lineage::{Lineage, RowRef};
use super::plan::Node;
use super::pool::Pool;
use super::work::{Harvest, Tag, Work};
use crate::error::Error;
use crate::handler::collector::Emitted;
use crate::handler::describe_row;
use crate::size::batch_bytes;

/// Fewer rows than this are not worth waking a thread for.
pub(super) const FEW_ROWS: usize = 4096;

/// Numbers the rows of each stream within a step, for ids.
pub(super) struct Counters {
    /// The number of the round's first step among all steps ever.
    pub first_step: u64,
    /// By stream: a step, and how many rows it has had.
    pub rows: Vec<(usize, u32)>,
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

/// The rows that will make one chunk, each with its number for ids.
struct Draft {
    output: usize,
    rows: Vec<(Place, u32)>,
}

pub(super) fn merge(
    work: &Arc<Work>,
    harvests: &mut [Harvest],
    counters: &mut Counters,
    pool: &Pool,
) -> Result<Vec<Run>, Error> {
    let node = &work.plan.nodes[work.node];
    let (emitted, places) = sorted(harvests, node.outputs.len());
    let sizes: Vec<_> = (emitted.iter())
        .map(|batches| {
            let bytes = batches.iter().map(|it| batch_bytes(&it.batch)).sum();
            rows_per_batch(bytes, batches.iter().map(|it| it.marks.len()).sum())
        })
        .collect();
    let first_seq = work.deliveries.first().map_or(0, |delivery| delivery.seq);
    let is_swift = node.spec.kind == Kind::SwiftMap;
    let mut children = vec![0; if is_swift { (work.next_seq - first_seq) as usize * sizes.len() } else { 0 }];

    let mut drafts: Vec<Draft> = Vec::new();
    let mut open: Vec<Option<usize>> = vec![None; sizes.len()];
    // Each is a step, a draft and a range of its rows.
    let mut spans: Vec<(usize, usize, std::ops::Range<u32>)> = Vec::new();
    for &place in &places {
        let (output, step) = (place.output as usize, usize::from(place.tag.step));
        let draft =
            open[output].filter(|&draft| drafts[draft].rows.len() < sizes[output]).unwrap_or_else(|| {
                drafts.push(Draft { output, rows: Vec::with_capacity(sizes[output].min(places.len())) });
                drafts.len() - 1
            });
        open[output] = Some(draft);
        let count = if is_swift {
            &mut children[(place.tag.seq - first_seq) as usize * sizes.len() + output]
        } else {
            let counter = &mut counters.rows[node.outputs[output]];
            *counter = if counter.0 == step { *counter } else { (step, 0) };
            &mut counter.1
        };
        let row = drafts[draft].rows.len() as u32;
        drafts[draft].rows.push((place, *count));
        *count += 1;
        match spans.last_mut() {
            Some((last_step, last_draft, rows)) if (*last_step, *last_draft) == (step, draft) => {
                rows.end += 1
            }
            _ => spans.push((step, draft, row..row + 1)),
        }
    }

    let streams: Vec<_> = drafts.iter().map(|draft| node.outputs[draft.output]).collect();
    let (shared, first_step) = (work.clone(), counters.first_step);
    let build = move |draft: Draft| build(&shared, &emitted[draft.output], &draft, first_step);
    let chunks = pool.map(drafts, places.len() < FEW_ROWS, build)?;
    let run = |(step, draft, rows): (usize, usize, _)| Run {
        step,
        stream: streams[draft],
        chunk: chunks[draft].clone(),
        rows,
    };
    Ok(spans.into_iter().map(run).collect())
}

fn sorted(harvests: &mut [Harvest], outputs: usize) -> (Vec<Vec<Emitted>>, Vec<Place>) {
    let mut emitted: Vec<Vec<Emitted>> = (0..outputs).map(|_| Vec::new()).collect();
    let rows = harvests.iter().flat_map(|harvest| harvest.emitted.iter().flatten()).map(|it| it.marks.len());
    let mut places = Vec::with_capacity(rows.sum());
    for harvest in harvests.iter_mut() {
        let start = places.len();
        for (output, batches) in harvest.emitted.drain(..).enumerate() {
            for batch in batches {
                let number = emitted[output].len() as u32;
                places.extend((0..).zip(&batch.marks).map(|(row, mark)| Place {
                    tag: harvest.tags[mark.cause as usize],
                    output: output as u32,
                    batch: number,
                    row,
                    order: mark.order,
                }));
                emitted[output].push(batch);
            }
        }
        if outputs > 1 {
            places[start..].sort_by_key(|place| place.order);
        }
    }
    // The sort is stable and finds each shard's run. Equal tags have one key, and so come from one shard.
    if harvests.len() > 1 {
        places.sort_by_key(|place| place.tag);
    }
    (emitted, places)
}

fn build(work: &Work, emitted: &[Emitted], draft: &Draft, first_step: u64) -> Result<Arc<Chunk>, Error> {
    let node = &work.plan.nodes[work.node];
    let stream = &work.plan.streams[node.outputs[draft.output]];
    let picks: Vec<_> =
        draft.rows.iter().map(|(place, _)| (place.batch as usize, place.row as usize)).collect();
    let batch = interleave(&emitted.iter().map(|it| &it.batch).collect::<Vec<_>>(), &picks)?;
    let inherited =
        || picks.iter().map(|&(batch, row)| u64::from(emitted[batch].marks[row].event_time)).collect();
    let assigned = assign(&node.spec, &batch, inherited, work.now)?;
    bad_time(node, draft.output, &batch, &assigned)?;
    let lineage = if node.spec.kind == Kind::SwiftMap {
        swift_lineage(work, emitted, draft, stream.id.clone())
    } else {
        let rows = draft
            .rows
            .iter()
            .map(|&(place, count)| (first_step + u64::from(place.tag.step), count))
            .collect();
        Lineage::Transform { stream: stream.id.clone(), rows, now: work.now }
    };
    Chunk::new(batch, assigned.event_times, lineage).routed(&work.plan, &stream.consumers)
}

fn swift_lineage(work: &Work, emitted: &[Emitted], draft: &Draft, stream: Arc<str>) -> Lineage {
    let mut parents: Vec<Arc<Chunk>> = Vec::new();
    let mut suffixes = BTreeMap::new();
    let mut rows = Vec::with_capacity(draft.rows.len());
    for &(place, count) in &draft.rows {
        let delivery = &work.deliveries[work.deliveries.partition_point(|it| it.seq <= place.tag.seq) - 1];
        if !parents.last().is_some_and(|last| Arc::ptr_eq(last, &delivery.run.chunk)) {
            parents.push(delivery.run.chunk.clone());
        }
        if let Some(suffix) = emitted[place.batch as usize].suffix(place.row) {
            suffixes.insert(rows.len() as u32, suffix.clone());
        }
        let row = delivery.run.rows.start + (place.tag.seq - delivery.seq) as u32;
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
