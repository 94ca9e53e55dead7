//! The order in which computations take their turns within a step.
//!
//! A valid spec's graph of streams has no cycle, even when its graph of computations has. So one fixed order
//! serves every step, and nothing ever waits on a queue: a computation in a cycle just has several turns.

use super::plan::{Node, Plan};
use crate::error::Error;

/// One turn of one computation: it takes in some inputs, fires some timer streams, and runs some visitors.
pub(super) struct Pass {
    pub node: usize,
    /// Streams.
    pub inputs: Vec<usize>,
    /// Positions among the computation's timer streams.
    pub timers: Vec<usize>,
    /// Positions among its visitors, each with the inputs whose end it waits for.
    pub visitors: Vec<(usize, Vec<usize>)>,
    /// The watermarks that are final after this turn, parents first.
    pub settled: Vec<Settled>,
}

pub(super) struct Settled {
    pub clock: usize,
    pub parents: Vec<usize>,
    /// The timer stream whose pending timers hold it back.
    pub held_by: Option<usize>,
}

pub(super) fn passes(plan: &Plan) -> Result<Vec<Pass>, Error> {
    let mut progress = Progress {
        plan,
        settled: vec![false; plan.clocks.len()],
        delivered: vec![Vec::new(); plan.nodes.len()],
    };
    for node in plan.nodes.iter().filter(|node| node.spec.kind.is_source()) {
        node.outputs.iter().for_each(|&stream| progress.settled[stream] = true);
    }
    let mut passes = Vec::new();
    loop {
        let open: Vec<_> = (0..plan.nodes.len()).filter(|&node| !progress.is_done(node)).collect();
        let Some(&first) = open.first() else { return Ok(passes) };
        let next =
            |hasty| open.iter().filter_map(|&node| progress.after_turn(node, hasty)).collect::<Vec<_>>();
        let mut turns = Some(next(false)).filter(|turns| !turns.is_empty()).unwrap_or_else(|| next(true));
        if turns.is_empty() {
            return Err(Error::Failed(format!(
                "the timer streams of `{}` wait for each other's watermarks; let them watch inputs only",
                plan.nodes[first].spec.id
            )));
        }
        let whole = turns.iter().position(|(after, pass)| after.is_done(pass.node));
        let (after, pass) = turns.swap_remove(whole.unwrap_or(0));
        progress = after;
        passes.push(pass);
    }
}

#[derive(Clone)]
struct Progress<'a> {
    plan: &'a Plan,
    /// By clock.
    settled: Vec<bool>,
    /// By node.
    delivered: Vec<Vec<usize>>,
}

impl Progress<'_> {
    fn is_done(&self, number: usize) -> bool {
        let node = &self.plan.nodes[number];
        let local = node.first_clock..node.first_clock + node.spec.timers.len() + node.spec.visitors.len();
        self.delivered[number].len() == node.inputs.len()
            && local.chain(node.outputs.iter().copied()).all(|clock| self.settled[clock])
    }

    /// The turn that the node could take now, if it would do anything. When `hasty`, a visitor does not wait for
    /// the inputs that have not come, since they may descend from it.
    fn after_turn(&self, number: usize, hasty: bool) -> Option<(Self, Pass)> {
        let node = &self.plan.nodes[number];
        let mut after = self.clone();
        let is_new = |input: &usize| self.settled[*input] && !self.delivered[number].contains(input);
        let inputs: Vec<_> = node.inputs.iter().copied().filter(is_new).collect();
        after.delivered[number].extend(&inputs);
        let mut pass =
            Pass { node: number, inputs, timers: Vec::new(), visitors: Vec::new(), settled: Vec::new() };

        for visitor in 0..node.spec.visitors.len() {
            let clock = node.first_clock + node.spec.timers.len() + visitor;
            let parents = after.delivered[number].clone();
            if !self.settled[clock] && (hasty || parents.len() == node.inputs.len()) {
                pass.visitors.push((visitor, parents.clone()));
                after.settle(&mut pass, Settled { clock, parents, held_by: None });
            }
        }
        while let Some(timer) = (0..node.spec.timers.len()).find(|&timer| after.can_fire(self, node, timer)) {
            let parents = after.parents(node, &node.spec.timers[timer].id);
            pass.timers.push(timer);
            after.settle(
                &mut pass,
                Settled { clock: node.first_clock + timer, parents, held_by: Some(timer) },
            );
        }
        pass.timers.sort_unstable();
        for (&clock, id) in node.outputs.iter().zip(&node.spec.outputs) {
            let parents = after.parents(node, id);
            if !self.settled[clock] && parents.iter().all(|&parent| after.settled[parent]) {
                after.settle(&mut pass, Settled { clock, parents, held_by: None });
            }
        }
        (!pass.inputs.is_empty() || !pass.settled.is_empty()).then_some((after, pass))
    }

    /// A watched watermark must be known before the turn starts, as all shards have a part in it.
    fn can_fire(&self, before: &Self, node: &Node, timer: usize) -> bool {
        let stream = &node.spec.timers[timer];
        let mut watched = stream.watches.iter().filter_map(|(id, _)| self.plan.clock(node, id));
        !self.settled[node.first_clock + timer]
            && self.parents(node, &stream.id).iter().all(|&parent| self.settled[parent])
            && (node.has_wall_clock(timer) || watched.all(|clock| before.settled[clock]))
    }

    fn parents(&self, node: &Node, id: &str) -> Vec<usize> {
        let parents = node.spec.dependencies.get(id).into_iter().flatten().filter(|parent| *parent != id);
        parents.filter_map(|parent| self.plan.clock(node, parent)).collect()
    }

    fn settle(&mut self, pass: &mut Pass, settled: Settled) {
        self.settled[settled.clock] = true;
        pass.settled.push(settled);
    }
}
