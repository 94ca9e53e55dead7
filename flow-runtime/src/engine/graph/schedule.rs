//! The order in which computations run within a step.
//!
//! A valid spec's graph of streams has no cycle, even when its graph of computations has. So one fixed order
//! serves every step, and nothing ever waits on a queue: a computation in a cycle just has several passes.

use super::plan::{Node, Plan};
use crate::engine::ids::{ByNode, ByWatermark, NodeId, StreamId, WatermarkId};
use crate::error::Error;

pub(crate) struct Schedule {
    pub passes: Vec<Pass>,
    /// Whether a step must end everywhere before the next begins anywhere, so that a round has only one.
    pub is_stepwise: bool,
}

impl Schedule {
    pub(crate) fn new(plan: &Plan) -> Result<Self, Error> {
        let passes = passes(plan)?;
        let comes_again = |pass: &Pass| passes.iter().filter(|other| other.node == pass.node).count() > 1;
        let has_delays = plan.nodes.iter().any(|node| !node.spec.read_delays.is_empty());
        Ok(Self { is_stepwise: has_delays || passes.iter().any(comes_again), passes })
    }
}

/// In a pass, one computation takes in some inputs, fires some timer streams, and runs some visitors.
pub(crate) struct Pass {
    pub node: NodeId,
    pub inputs: Vec<StreamId>,
    /// Positions among the computation's timer streams.
    pub timers: Vec<usize>,
    /// Positions among its visitors, each with the inputs whose end it waits for.
    pub visitors: Vec<(usize, Vec<StreamId>)>,
    /// The watermarks that are final after this pass, parents first.
    pub settled: Vec<SettledWatermark>,
}

pub(crate) struct SettledWatermark {
    pub id: WatermarkId,
    /// It advances to the least of these.
    pub parents: Vec<WatermarkId>,
    /// The timer stream whose pending timers hold it back.
    pub held_by: Option<usize>,
}

fn passes(plan: &Plan) -> Result<Vec<Pass>, Error> {
    let mut scheduler = Scheduler {
        plan,
        settled: plan.watermark_names.map(|_| false),
        delivered: plan.nodes.map(|_| Vec::new()),
    };
    for node in plan.nodes.iter().filter(|node| node.spec.kind.is_source()) {
        node.outputs.iter().for_each(|&stream| scheduler.settled[stream.into()] = true);
    }
    let mut passes = Vec::new();
    loop {
        let open: Vec<_> =
            plan.nodes.entries().map(|(node, _)| node).filter(|&node| !scheduler.is_done(node)).collect();
        let Some(&first) = open.first() else { return Ok(passes) };
        let next =
            |eager| open.iter().filter_map(|&node| scheduler.after_pass(node, eager)).collect::<Vec<_>>();
        let mut ready = Some(next(false)).filter(|ready| !ready.is_empty()).unwrap_or_else(|| next(true));
        if ready.is_empty() {
            return Err(Error::Failed(format!(
                "the timer streams of `{}` wait for each other's watermarks; let them watch inputs only",
                plan.nodes[first].spec.id
            )));
        }
        let whole = ready.iter().position(|(after, pass)| after.is_done(pass.node));
        let (after, pass) = ready.swap_remove(whole.unwrap_or(0));
        scheduler = after;
        passes.push(pass);
    }
}

#[derive(Clone)]
struct Scheduler<'a> {
    plan: &'a Plan,
    /// Whether the passes so far make each watermark final.
    settled: ByWatermark<bool>,
    /// The inputs that each computation has taken in.
    delivered: ByNode<Vec<StreamId>>,
}

impl Scheduler<'_> {
    fn is_done(&self, number: NodeId) -> bool {
        let node = &self.plan.nodes[number];
        let outputs = node.outputs.iter().map(|&stream| stream.into());
        self.delivered[number].len() == node.inputs.len()
            && outputs.chain(node.own_watermarks.iter().copied()).all(|id| self.settled[id])
    }

    /// The pass that the node could take now, if it would do anything. When `eager`, a visitor does not wait for
    /// the inputs that have not come, since they may descend from it.
    fn after_pass(&self, number: NodeId, eager: bool) -> Option<(Self, Pass)> {
        let node = &self.plan.nodes[number];
        // Rows can be put in order only when every input has brought its rows and its watermark.
        if node.is_ordered && node.inputs.iter().any(|&input| !self.settled[input.into()]) {
            return None;
        }
        let mut after = self.clone();
        let is_new =
            |&input: &StreamId| self.settled[input.into()] && !self.delivered[number].contains(&input);
        let inputs: Vec<_> = node.inputs.iter().copied().filter(is_new).collect();
        after.delivered[number].extend(&inputs);
        let mut pass =
            Pass { node: number, inputs, timers: Vec::new(), visitors: Vec::new(), settled: Vec::new() };

        for visitor in 0..node.spec.visitors.len() {
            let id = node.own_watermarks[node.spec.timers.len() + visitor];
            let parents = after.delivered[number].clone();
            if !self.settled[id] && (eager || parents.len() == node.inputs.len()) {
                pass.visitors.push((visitor, parents.clone()));
                let parents = parents.into_iter().map(Into::into).collect();
                after.settle(&mut pass, SettledWatermark { id, parents, held_by: None });
            }
        }
        while let Some(timer) = (0..node.spec.timers.len()).find(|&timer| after.can_fire(self, node, timer)) {
            let parents = after.parents(node, &node.spec.timers[timer].id);
            pass.timers.push(timer);
            after.settle(
                &mut pass,
                SettledWatermark { id: node.own_watermarks[timer], parents, held_by: Some(timer) },
            );
        }
        pass.timers.sort_unstable();
        for (&stream, name) in node.outputs.iter().zip(&node.spec.outputs) {
            let (id, parents) = (stream.into(), after.parents(node, name));
            if !self.settled[id] && parents.iter().all(|&parent| after.settled[parent]) {
                after.settle(&mut pass, SettledWatermark { id, parents, held_by: None });
            }
        }
        (!pass.inputs.is_empty() || !pass.settled.is_empty()).then_some((after, pass))
    }

    /// A watched watermark must be known before the pass starts, as all shards have a part in it.
    fn can_fire(&self, before: &Self, node: &Node, timer: usize) -> bool {
        let stream = &node.spec.timers[timer];
        let mut watched = stream.watches.iter().filter_map(|(id, _)| self.plan.watermark(node, id));
        !self.settled[node.own_watermarks[timer]]
            && self.parents(node, &stream.id).iter().all(|&parent| self.settled[parent])
            && (node.has_wall_clock(timer) || watched.all(|id| before.settled[id]))
    }

    fn parents(&self, node: &Node, id: &str) -> Vec<WatermarkId> {
        let parents = node.spec.dependencies.get(id).into_iter().flatten().filter(|parent| *parent != id);
        parents.filter_map(|parent| self.plan.watermark(node, parent)).collect()
    }

    fn settle(&mut self, pass: &mut Pass, settled: SettledWatermark) {
        self.settled[settled.id] = true;
        pass.settled.push(settled);
    }
}
