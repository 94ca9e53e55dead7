//! Passes on what a stateless map emitted, in order and without copying a row.
//!
//! Each shard of a map handles whole stretches of messages, so its batches are in order already. They become chunks as
//! they are, and only the stretches are sorted.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, Lineage, NumberedSpan, StepRows};
use super::order::ShardOutput;
use super::round::Round;
use crate::engine::graph::Plan;
use crate::engine::ids::NodeId;
use crate::engine::pool::{FEW_ROWS, Pool};
use crate::engine::time::assign_emitted;
use crate::error::Error;
use crate::operator::{EmittedBatch, RowMeta};

/// Rows of one batch and one step, with no other emitted row between them.
struct Stretch {
    /// The number of the first row's message, and that row's place among those that its shard emitted.
    first: (u64, u32),
    step: usize,
    batch: usize,
    rows: Range<u32>,
}

pub(super) fn forward(
    plan: &Arc<Plan>,
    node: NodeId,
    shards: Vec<ShardOutput>,
    round: &mut Round,
    pool: &Pool,
) -> Result<(), Error> {
    let (mut batches, mut stretches) = (Vec::new(), Vec::new());
    for ShardOutput { emitted, order_keys, .. } in shards {
        let key = |meta: &RowMeta| order_keys[meta.cause as usize];
        // Message numbers run ahead of a shard's own count exactly where another shard had the messages between.
        let adjoin = |left: &RowMeta, right: &RowMeta| {
            (key(left).step, key(right).seq - key(left).seq)
                == (key(right).step, u64::from(right.cause - left.cause))
                && right.order == left.order.wrapping_add(1)
        };
        for (output, emitted) in
            emitted.into_iter().enumerate().flat_map(|(at, all)| all.into_iter().map(move |it| (at, it)))
        {
            let mut start = 0;
            for metas in emitted.marks.chunk_by(adjoin) {
                let (first, rows) = (key(&metas[0]), start..start + metas.len() as u32);
                start = rows.end;
                stretches.push(Stretch {
                    first: (first.seq, metas[0].order),
                    step: first.step.into(),
                    batch: batches.len(),
                    rows,
                });
            }
            batches.push((output, Vec::new(), emitted));
        }
    }
    stretches.sort_unstable_by_key(|stretch| stretch.first);

    let outputs = &plan.nodes[node].outputs;
    let streams: Vec<_> = batches.iter().map(|&(output, ..)| outputs[output]).collect();
    for Stretch { step, batch, rows, .. } in &stretches {
        let count = &mut round.row_counts[streams[*batch]];
        let before = if count.0 == *step { count.1 } else { 0 };
        *count = (*step, before + rows.len() as u32);
        let step = round.first_step + *step as u64;
        batches[*batch].1.push(NumberedSpan { first_row: rows.start, step, first_number: before });
    }

    let (plan, now) = (plan.clone(), round.now);
    let inline = stretches.iter().map(|stretch| stretch.rows.len()).sum::<usize>() < FEW_ROWS;
    let chunks = pool.map(batches, inline, move |(output, spans, EmittedBatch { batch, marks, .. })| {
        let (node, inherited) =
            (&plan.nodes[node], || marks.iter().map(|meta| u64::from(meta.event_time)).collect());
        let stream = &plan.streams[node.outputs[output]];
        let event_times = assign_emitted(&node.spec, output, &batch, inherited, now)?;
        let lineage = Lineage::Transform { stream: stream.id.clone(), spans, now };
        Chunk::new(batch, event_times, lineage).routed(&plan, &stream.consumers)
    })?;
    round.rows.extend(stretches.into_iter().map(|Stretch { step, batch, rows, .. }| StepRows {
        step,
        stream: streams[batch],
        chunk: chunks[batch].clone(),
        rows,
    }));
    Ok(())
}
