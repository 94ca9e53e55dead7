//! Decoded records, ready to be cut into steps.

use std::sync::{Arc, OnceLock};

use arrow::buffer::ScalarBuffer;

use super::decode::BatchDecoder;
use super::output::SourceOutput;
use crate::connector::input::{BadRow, Decoded, Origin};
use crate::engine::exchange::{Chunk, Lineage, RecordLineage};
use crate::error::Error;

pub(super) struct DecodedBatch {
    pub records: Arc<Chunk>,
    pub origin: Arc<dyn Origin>,
    /// They are in reverse order, so that the next is popped off the end.
    pub rejects: Vec<BadRow>,
    /// `None` if the handler must wait for the step.
    pub output: Option<SourceOutput>,
}

impl DecodedBatch {
    /// `partition` is an id and a number, and `before` is as in [`RecordLineage`].
    pub(super) fn new(
        decoder: &BatchDecoder,
        Decoded { batch, mut rejects, origin }: Decoded,
        partition: (&str, u64),
        before: (Arc<OnceLock<u64>>, u64),
    ) -> Result<Self, Error> {
        let (spec, rows, read_at) = (&decoder.node().spec, batch.num_rows(), decoder.clock.now());
        let event_times = if decoder.node().program.is_none() && spec.assigner.is_some() {
            ScalarBuffer::from(Vec::new())
        } else if origin.keeps_write_times() {
            (0..rows).map(|row| origin.write_time(row).unwrap_or(decoder.started_at)).collect()
        } else {
            vec![decoder.started_at; rows].into()
        };
        let stream = spec.sources.first().map_or("", |source| &source.id).into();
        let lineage =
            RecordLineage { stream, partition: partition.1, before, origin: origin.clone(), read_at };
        let records = Arc::new(Chunk::new(batch, event_times, Lineage::Records(lineage)));
        let output = (decoder.runs_ahead())
            .then(|| {
                decoder.with_scratch_shard(|shard| SourceOutput::new(decoder, &records, shard, partition.0))
            })
            .transpose()?;
        rejects.reverse();
        Ok(Self { records, origin, rejects, output })
    }

    pub(super) fn len(&self) -> u32 {
        self.records.len()
    }
}
