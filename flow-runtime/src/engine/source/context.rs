//! What a source needs in order to read records, and to prepare those that its connector decodes.

use std::sync::{Arc, Mutex};

use crate::connector::input::Mode;
use crate::engine::graph::{Node, Plan};
use crate::engine::ids::NodeId;
use crate::engine::job::Clock;
use crate::engine::pace::Pace;
use crate::engine::pool::{Notify, Pool};
use crate::engine::stage::Shard;
use crate::error::Error;
use crate::system::lock;

/// What all partitions of one source share.
pub(super) struct ReadContext {
    pub plan: Arc<Plan>,
    pub node: NodeId,
    pub pool: Pool,
    pub notify: Arc<Notify>,
    pub clock: Clock,
    pub mode: Mode,
    /// The event time of a record that has no other.
    pub started_at: u64,
    /// Whether bad rows are set aside, so that it is worth finding those that a handler would fail on.
    pub keep_going: bool,
    /// A shard is used again, because it has learned how much room its rows need.
    pub idle_shards: Mutex<Vec<Shard>>,
    /// How many records the handler is given at once, ahead of their step.
    pub pace: Mutex<Pace>,
}

impl ReadContext {
    pub(super) fn node(&self) -> &Node {
        &self.plan.nodes[self.node]
    }

    /// Whether what records give depends on nothing but themselves.
    pub(super) fn runs_ahead(&self) -> bool {
        let node = self.node();
        !node.is_keyed() && node.joins.is_empty() && !node.has_batch_handler()
    }

    /// Whether a partition's first records have anything to tell: its event time, or the input's columns.
    pub(super) fn needs_peeks(&self) -> bool {
        let node = self.node();
        node.program.is_some() || node.spec.assigner.is_some() || node.source_schema.is_none()
    }

    /// An empty shard whose state nobody keeps, if there is a handler.
    pub(super) fn new_shard(&self) -> Option<Shard> {
        self.node().program.as_ref().map(|program| Shard::new(&self.plan, self.node, program, false))
    }

    /// Lends `work` such a shard, which may have been used before.
    pub(super) fn with_scratch_shard<R>(
        &self,
        work: impl FnOnce(Option<&mut Shard>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let idle = lock(&self.idle_shards).pop();
        let mut shard = idle.or_else(|| self.new_shard());
        let result = work(shard.as_mut())?;
        lock(&self.idle_shards).extend(shard);
        Ok(result)
    }
}
