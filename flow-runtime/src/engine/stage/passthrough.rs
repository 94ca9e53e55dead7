//! A computation without handlers. Its output shares its input's buffers, and only gets new event times and keys.

use std::sync::Arc;

use flow_core::schema::{Absent, conform};

use crate::engine::exchange::{Chunk, Lineage, Round, StepRows};
use crate::engine::graph::{Node, Plan};
use crate::engine::ids::NodeId;
use crate::engine::pool::{FEW_ROWS, Pool};
use crate::engine::time::assign_emitted;
use crate::error::Error;

/// Adds to the round what `node` makes of `input`.
pub(super) fn pass_through(
    plan: &Arc<Plan>,
    node: NodeId,
    mut input: Vec<StepRows>,
    round: &mut Round,
    pool: &Pool,
) -> Result<(), Error> {
    let Node { spec, outputs, .. } = &plan.nodes[node];
    let Some(&stream) = outputs.first() else { return Ok(()) };
    input.retain(|it| spec.may_derive(&spec.outputs[0], &plan.streams[it.stream].id));
    // The consecutive rows of a chunk become one new chunk, however many steps they span.
    let (mut spans, mut last_span) = (Vec::<StepRows>::new(), foldhash::HashMap::<_, usize>::default());
    let span_of = |part: &StepRows| {
        let known =
            last_span.get(&Arc::as_ptr(&part.chunk)).copied().filter(|&span| spans[span].absorb(part));
        known.unwrap_or_else(|| {
            last_span.insert(Arc::as_ptr(&part.chunk), spans.len());
            spans.push(part.clone());
            spans.len() - 1
        })
    };
    let numbers: Vec<_> = input.iter().map(span_of).collect();
    let starts: Vec<_> = spans.iter().map(|span| span.rows.start).collect();
    let inline = input.iter().map(StepRows::len).sum::<usize>() < FEW_ROWS;
    let (plan, now) = (plan.clone(), round.now);
    let chunks = pool.map(spans, inline, move |span| copy(&plan, &plan.nodes[node], &span, now))?;
    round.rows.extend(input.into_iter().zip(numbers).map(|(StepRows { step, rows, .. }, span)| {
        let rows = rows.start - starts[span]..rows.end - starts[span];
        StepRows { step, stream, chunk: chunks[span].clone(), rows }
    }));
    Ok(())
}

fn copy(plan: &Plan, node: &Node, span: &StepRows, now: u64) -> Result<Arc<Chunk>, Error> {
    let stream = &plan.streams[node.outputs[0]];
    let start = span.rows.start as usize;
    let batch = match &stream.schema {
        Some(schema) => conform(&span.batch(), schema, Absent::Null).map_err(|error| Error::Data {
            location: error
                .row()
                .and_then(|row| span.chunk.locate(start + row))
                .unwrap_or_else(|| node.spec.id.clone().into())
                .in_column(error.column()),
            reason: format!("`{}` cannot hold a row: {}", stream.id, error.without_row()),
        })?,
        None => span.batch(),
    };
    let inherited = || span.chunk.event_times.slice(start, span.len());
    let event_times = assign_emitted(&node.spec, 0, &batch, inherited, now)?;
    let lineage =
        Lineage::Copied { stream: stream.id.clone(), parent: span.chunk.clone(), offset: span.rows.start };
    Chunk::new(batch, event_times, lineage).routed(plan, &stream.consumers)
}
