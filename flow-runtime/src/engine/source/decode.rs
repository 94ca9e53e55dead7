//! Decoded records, ready to be cut into steps.

use std::sync::{Arc, OnceLock};

use arrow::buffer::ScalarBuffer;

use super::output::SourceOutput;
use crate::connector::source::{BadRow, Decoded, Origin};
use crate::engine::exchange::{Chunk, Lineage, RecordLineage};
use crate::engine::graph::{Node, Plan};
use crate::engine::ids::NodeId;
use crate::engine::job::Clock;
use crate::engine::stage::Shard;
use crate::error::Error;

/// What all partitions of one source need in order to prepare their decoded records.
pub(super) struct BatchDecoder {
    pub plan: Arc<Plan>,
    pub node: NodeId,
    pub clock: Clock,
    /// The event time of a record that has no other.
    pub started_at: u64,
    /// Whether bad rows are set aside, so that it is worth finding those that a handler would fail on.
    pub keep_going: bool,
}

pub(super) struct DecodedBatch {
    pub records: Arc<Chunk>,
    pub origin: Arc<dyn Origin>,
    /// They are in reverse order, so that the next is popped off the end.
    pub rejects: Vec<BadRow>,
    /// `None` if the handler must wait for the step.
    pub output: Option<SourceOutput>,
}

impl BatchDecoder {
    pub(super) fn node(&self) -> &Node {
        &self.plan.nodes[self.node]
    }

    /// Whether what records give depends on nothing but themselves.
    pub(super) fn runs_ahead(&self) -> bool {
        let node = self.node();
        !node.is_keyed()
            && node.joins.is_empty()
            && !node.program.as_ref().is_some_and(|it| it.has_batch_handler())
    }

    /// A shard whose state nobody keeps, if there is a handler.
    pub(super) fn scratch_shard(&self) -> Option<Shard> {
        self.node().program.as_ref().map(|program| Shard::new(&self.plan, self.node, program, false))
    }

    /// `partition` is an id and a number, and `before` is as in [`RecordLineage`].
    pub(super) fn load(
        &self,
        Decoded { batch, mut rejects, origin }: Decoded,
        partition: (&str, u64),
        before: (Arc<OnceLock<u64>>, u64),
    ) -> Result<DecodedBatch, Error> {
        let (spec, rows, read_at) = (&self.node().spec, batch.num_rows(), self.clock.now());
        let event_times = if self.node().program.is_none() && spec.assigner.is_some() {
            ScalarBuffer::from(Vec::new())
        } else if rows > 0 && origin.write_time(0).is_some() {
            (0..rows).map(|row| origin.write_time(row).unwrap_or(self.started_at)).collect()
        } else {
            vec![self.started_at; rows].into()
        };
        let stream = spec.sources.first().map_or("", |source| &source.id).into();
        let lineage =
            RecordLineage { stream, partition: partition.1, before, origin: origin.clone(), read_at };
        let records = Arc::new(Chunk::new(batch, event_times, Lineage::Records(lineage)));
        let output = (self.runs_ahead())
            .then(|| SourceOutput::new(self, &records, self.scratch_shard().as_mut(), partition.0))
            .transpose()?;
        rejects.reverse();
        Ok(DecodedBatch { records, origin, rejects, output })
    }
}

impl DecodedBatch {
    pub(super) fn len(&self) -> u32 {
        self.records.len()
    }
}
