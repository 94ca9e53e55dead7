//! How many records a round may take.
//!
//! Signals, reports and checkpoints wait for a round to end, and what it emits stays in memory until then. So rounds are
//! made smaller when handlers are slow or emit much, down to a part of a step.

use std::mem;
use std::time::Duration;

use super::dataflow::Dataflow;
use crate::engine::ids::{ByNode, NodeId};
use crate::engine::pace::Pace;

const ROUND_TIME: Duration = Duration::from_millis(400);
const ROUND_EMITTED_BYTES: usize = 16 << 20;

pub(super) struct RoundBudget {
    /// Each source has a pace of its own, since its rows may go to other handlers.
    sources: ByNode<SourceBudget>,
    /// The share of the budget that the round has taken.
    used: f64,
}

struct SourceBudget {
    pace: Pace,
    may_cut: bool,
    taken: usize,
}

impl RoundBudget {
    pub(super) fn new(dataflow: &Dataflow, workers: usize) -> Self {
        let plan = &dataflow.plan;
        let sources = plan.nodes.entries().map(|(node, _)| SourceBudget {
            pace: Pace::new(plan.parallel_rows_of(node, workers)),
            may_cut: !dataflow.is_stepwise() && plan.may_cut_steps_of(node),
            taken: 0,
        });
        Self { sources: sources.collect(), used: 0.0 }
    }

    /// For a run that nobody stops or watches.
    pub(super) fn keep_steps_whole(&mut self) {
        self.sources.iter_mut().for_each(|source| source.may_cut = false);
    }

    pub(super) fn is_spent(&self) -> bool {
        self.used >= 1.0
    }

    /// After how many records the source's next step is to be cut.
    pub(super) fn cut_after(&self, source: NodeId) -> usize {
        let source = &self.sources[source];
        if source.may_cut { source.pace.records_in(1.0 - self.used) } else { usize::MAX }
    }

    pub(super) fn spend(&mut self, source: NodeId, records: usize) {
        let source = &mut self.sources[source];
        source.taken += records;
        self.used += records as f64 / source.pace.records() as f64;
    }

    /// Sizes the next round by what this one took.
    pub(super) fn end_round(&mut self, elapsed: Duration, emitted_bytes: usize) {
        let load =
            elapsed.div_duration_f64(ROUND_TIME).max(emitted_bytes as f64 / ROUND_EMITTED_BYTES as f64);
        let used = mem::take(&mut self.used);
        for source in self.sources.iter_mut().filter(|source| source.taken > 0) {
            source.pace.observe(mem::take(&mut source.taken), load / used);
        }
    }
}
