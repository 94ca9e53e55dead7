//! When a source's handler runs, if what a record gives depends on nothing but itself.
//!
//! The worker that decodes a piece also handles it, for a limited time. That is enough for a fast handler. What a slow one
//! leaves is handled when a round needs it, on all workers, so that a stop never waits for records that were only read ahead.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batch::DecodedBatch;
use super::context::ReadContext;
use super::output::SourceOutput;
use crate::engine::exchange::Chunk;
use crate::error::Error;
use crate::system::lock;

/// About how long a worker handles one piece ahead.
const AHEAD_TIME: Duration = Duration::from_millis(100);

/// Handles as many of a piece's first records as there is time for. The calls of an `async` handler wait for a round.
pub(super) fn handle_ahead(
    context: &ReadContext,
    piece: &mut [DecodedBatch],
    partition: &str,
) -> Result<(), Error> {
    if !context.runs_ahead() || context.node().is_async() {
        return Ok(());
    }
    let (is_copy, mut spent) = (context.node().program.is_none(), Duration::ZERO);
    for batch in piece {
        while batch.unhandled() < batch.len() && (is_copy || spent < AHEAD_TIME) {
            let (start, started) = (batch.unhandled(), Instant::now());
            let most = if is_copy { usize::MAX } else { lock(&context.pace).records() };
            let count = most.min((batch.len() - start) as usize) as u32;
            let records = match count == batch.len() {
                true => batch.records.clone(),
                false => Arc::new(Chunk::concatenate([(&batch.records, start..start + count)])?),
            };
            batch.add_output(output_of(context, &records, partition)?, 0, count);
            let (elapsed, mut pace) = (started.elapsed(), lock(&context.pace));
            let load = elapsed.div_duration_f64(AHEAD_TIME) * pace.records() as f64 / f64::from(count);
            pace.observe(count as usize, load);
            spent += elapsed;
        }
    }
    Ok(())
}

/// Handles the first `most` records that `ranges` take from the batches and that have not been handled.
pub(super) fn handle_now(
    context: &Arc<ReadContext>,
    batches: &mut VecDeque<DecodedBatch>,
    ranges: &[Range<u32>],
    most: usize,
    partition: &str,
) -> Result<(), Error> {
    let missing =
        |(batch, range): (&DecodedBatch, &Range<u32>)| range.end.saturating_sub(batch.unhandled()) as usize;
    let count = batches.iter().zip(ranges).map(missing).sum::<usize>().min(most);
    if count == 0 {
        return Ok(());
    }
    // Each share lists some ranges of records, with the position of their batch.
    let share_size = count.div_ceil(if context.node().is_async() { 1 } else { context.pool.workers() });
    let mut shares = vec![Vec::new(); count.div_ceil(share_size)];
    let mut placed = 0;
    for (position, (batch, range)) in batches.iter().zip(ranges).enumerate() {
        let mut start = batch.unhandled();
        while start < range.end && placed < count {
            let room = (share_size - placed % share_size).min(count - placed);
            let end = range.end.min(start + room as u32);
            shares[placed / share_size].push((position, start..end));
            (placed, start) = (placed + (end - start) as usize, end);
        }
    }
    let records = shares.iter().map(|share| {
        Chunk::concatenate(share.iter().map(|(position, range)| (&batches[*position].records, range.clone())))
    });
    let records = records.collect::<Result<_, _>>()?;
    let (shared, partition) = (context.clone(), partition.to_owned());
    let handle = move |records| output_of(&shared, &Arc::new(records), &partition);
    let outputs = context.pool.map(records, shares.len() == 1, handle)?;
    for (share, output) in shares.into_iter().zip(outputs) {
        let mut offset = 0;
        for (position, range) in share {
            batches[position].add_output(output.clone(), offset, range.len() as u32);
            offset += range.len() as u32;
        }
    }
    Ok(())
}

fn output_of(
    context: &ReadContext,
    records: &Arc<Chunk>,
    partition: &str,
) -> Result<Arc<SourceOutput>, Error> {
    context.with_scratch_shard(|shard| SourceOutput::new(context, records, shard, partition)).map(Arc::new)
}
