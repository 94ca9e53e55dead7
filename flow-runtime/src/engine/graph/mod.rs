//! What does not change during a run: the pipeline's graph, and the order in which its computations run.

mod cuts;
mod plan;
mod schedule;

pub(super) use plan::{Node, Plan};
pub(super) use schedule::{Pass, Schedule};
