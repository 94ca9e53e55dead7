//! Which steps may be cut into parts, each of which takes a round of its own.
//!
//! Watermarks, timers and visits wait for a step's last part, and the parts share its number. So a cut changes no result
//! if every computation still gets its rows in the same order, and none needs a step's rows at once.

use super::plan::{Node, Plan};
use crate::engine::ids::{NodeId, StreamId};

impl Plan {
    /// Whether the steps of this source give the same results wherever they are cut.
    pub(crate) fn may_cut_steps_of(&self, source: NodeId) -> bool {
        let reached = self.reached_from(source);
        let nodes = || reached.iter().map(|&node| &self.nodes[node]);
        // These can emit in a step of the source: from its rows, or from timers and visits.
        let timed = self.nodes.entries().filter(|(_, it)| !it.own_watermarks.is_empty());
        let active: Vec<_> =
            timed.flat_map(|(node, _)| self.reached_from(node)).chain(reached.clone()).collect();
        let takes_batches = nodes().any(Node::has_batch_handler);
        // A lookup sees all that the step has written to its table, or nothing of it.
        let shares_a_table =
            nodes().any(|node| !node.layout.mirrors.is_empty()) && nodes().any(|node| !node.joins.is_empty());
        !takes_batches && !shares_a_table && nodes().all(|node| self.has_one_sender(node, &active))
    }

    /// Within a step, a computation gets all the rows of one sender and then those of the next. Parts would mix them.
    fn has_one_sender(&self, node: &Node, active: &[NodeId]) -> bool {
        let sender = |&stream: &StreamId| {
            let producer = self.streams[stream].producer.filter(|it| active.contains(it))?;
            // A passthrough sends one stream after the other, where handlers mix them row by row.
            Some((producer, self.nodes[producer].program.is_none().then_some(stream)))
        };
        let senders: Vec<_> = node.inputs.iter().filter_map(sender).collect();
        senders.windows(2).all(|pair| pair[0] == pair[1])
    }

    /// The most rows of this source that some computation handles side by side.
    pub(crate) fn parallel_rows_of(&self, source: NodeId, workers: usize) -> usize {
        let concurrencies =
            self.reached_from(source).into_iter().filter_map(|node| self.nodes[node].concurrency());
        concurrencies.fold(workers, usize::max)
    }
}
