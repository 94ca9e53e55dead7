//! Decoded records, ready to be cut into steps.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::buffer::ScalarBuffer;

use super::context::ReadContext;
use super::output::SourceOutput;
use crate::connector::input::{BadRow, Decoded, Origin};
use crate::engine::exchange::{Chunk, Lineage, RecordLineage};

pub(super) struct DecodedBatch {
    pub records: Arc<Chunk>,
    pub origin: Arc<dyn Origin>,
    /// They are in reverse order, so that the next is popped off the end.
    pub rejects: Vec<BadRow>,
    /// What its first so many records gave, in order. It stays empty if the handler must wait for the step.
    handled: Vec<HandledRecords>,
}

struct HandledRecords {
    records: Range<u32>,
    /// It may hold the records of neighbouring batches too.
    output: Arc<SourceOutput>,
    /// The position of the first of `records` among those of `output`.
    offset: u32,
}

impl DecodedBatch {
    /// `partition` and `before` are as in [`RecordLineage`].
    pub(super) fn new(
        context: &ReadContext,
        Decoded { batch, mut rejects, origin }: Decoded,
        partition: u64,
        before: (Arc<OnceLock<u64>>, u64),
    ) -> Self {
        let (spec, rows, read_at) = (&context.node().spec, batch.num_rows(), context.clock.now());
        let event_times = if context.node().program.is_none() && spec.assigner.is_some() {
            ScalarBuffer::from(Vec::new())
        } else if origin.keeps_write_times() {
            (0..rows).map(|row| origin.write_time(row).unwrap_or(context.started_at)).collect()
        } else {
            vec![context.started_at; rows].into()
        };
        let stream = spec.sources.first().map_or("", |source| &source.id).into();
        let lineage = RecordLineage { stream, partition, before, origin: origin.clone(), read_at };
        let records = Arc::new(Chunk::new(batch, event_times, Lineage::Records(lineage)));
        rejects.reverse();
        Self { records, origin, rejects, handled: Vec::new() }
    }

    pub(super) fn len(&self) -> u32 {
        self.records.len()
    }

    /// The first record that has not been handled.
    pub(super) fn unhandled(&self) -> u32 {
        self.handled.last().map_or(0, |part| part.records.end)
    }

    /// Takes note that its next `count` records are those of `output` from `offset` on.
    pub(super) fn add_output(&mut self, output: Arc<SourceOutput>, offset: u32, count: u32) {
        let start = self.unhandled();
        self.handled.push(HandledRecords { records: start..start + count, output, offset });
    }

    /// What those of these records gave that have been handled: outputs, each with a range of its own records.
    pub(super) fn outputs(&self, records: Range<u32>) -> impl Iterator<Item = (&SourceOutput, Range<u32>)> {
        let first = self.handled.partition_point(|part| part.records.end <= records.start);
        self.handled[first..].iter().map_while(move |part| {
            let (start, end) = (records.start.max(part.records.start), records.end.min(part.records.end));
            let in_output = |record| record - part.records.start + part.offset;
            (start < end).then(|| (&*part.output, in_output(start)..in_output(end)))
        })
    }

    /// Those of these handled records that are bad, or that the handler rejected.
    pub(super) fn handler_rejects(&self, records: Range<u32>) -> Vec<BadRow> {
        let (mut rejects, mut next) = (Vec::new(), records.start as usize);
        for (output, own) in self.outputs(records) {
            let in_batch =
                |row: BadRow| BadRow { before_row: row.before_row - own.start as usize + next, ..row };
            rejects.extend(output.rejects(own.clone()).map(in_batch));
            next += own.len();
        }
        rejects
    }
}
