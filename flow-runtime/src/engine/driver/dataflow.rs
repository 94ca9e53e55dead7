//! The computations and the watermarks between them: takes a round through the graph.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::lateness::Lateness;
use crate::connector::input::Mode;
use crate::engine::checkpoint::Manifest;
use crate::engine::exchange::{Round, StepRows};
use crate::engine::graph::{Pass, Plan, Schedule};
use crate::engine::ids::{ByNode, ByStream, ByWatermark, NodeId, StreamId};
use crate::engine::job::Job;
use crate::engine::pool::Pool;
use crate::engine::report::StreamReport;
use crate::engine::sink::{OutputWriter, Outputs};
use crate::engine::stage::Stage;
use crate::engine::time::Watermark;
use crate::error::Error;

pub(super) struct Dataflow {
    pub plan: Arc<Plan>,
    pub stages: ByNode<Stage>,
    schedule: Schedule,
    /// As they stand between rounds.
    watermarks: ByWatermark<Watermark>,
    /// How many steps have ever ended.
    pub steps: u64,
    /// If the last step was cut, how many rows each stream has had in it.
    step_rows: ByStream<u32>,
    lateness: Lateness,
    /// How many rows each stream has had, besides those that its stage wrote itself.
    rows: ByStream<u64>,
    /// How many rows of each stream its readers' handlers have rejected.
    rejected: ByStream<u64>,
    ordered_messages: u64,
    mode: Mode,
}

impl Dataflow {
    pub(super) fn new(plan: Plan, job: &Job) -> Result<Self, Error> {
        let (plan, now) = (Arc::new(plan), job.clock.now());
        let stages = plan.nodes.entries().map(|(node, _)| Stage::new(&plan, node, job.state.is_some(), now));
        let mut stages: ByNode<_> = stages.collect();
        stages.iter_mut().filter(|_| job.keeps_rejects()).for_each(Stage::keep_rejected);
        Ok(Self {
            stages,
            schedule: Schedule::new(&plan)?,
            watermarks: plan.watermark_names.map(|_| Watermark::START),
            steps: 0,
            step_rows: plan.streams.map(|_| 0),
            lateness: Lateness::new(job.fail_on_late),
            rows: plan.streams.map(|_| 0),
            rejected: plan.streams.map(|_| 0),
            ordered_messages: job.ordered_messages,
            mode: job.mode,
            plan,
        })
    }

    /// Goes on from a checkpoint's step and watermarks.
    pub(super) fn resume(&mut self, manifest: &Manifest) {
        self.steps = manifest.steps;
        self.step_rows = self.plan.streams.map(|it| manifest.step_rows.get(&*it.id).copied().unwrap_or(0));
        let stored = |name: &String| manifest.watermarks.get(name).copied();
        self.watermarks =
            self.plan.watermark_names.map(|name| stored(name).map_or(Watermark::START, Watermark));
    }

    pub(super) fn named_step_rows(&self) -> BTreeMap<String, u32> {
        let counts = self.step_rows.entries().filter(|&(_, &rows)| rows > 0);
        counts.map(|(stream, &rows)| (self.plan.streams[stream].id.to_string(), rows)).collect()
    }

    pub(super) fn named_watermarks(&self) -> impl Iterator<Item = (String, u64)> {
        self.plan.watermark_names.iter().cloned().zip(self.watermarks.iter().map(|it| it.0))
    }

    pub(super) fn watermark(&self, stream: &str) -> Option<Watermark> {
        Some(self.watermarks[self.plan.stream(stream)?.into()])
    }

    /// The watermark of each stream that a computation emits.
    pub(super) fn output_watermarks(&self, node: NodeId) -> impl Iterator<Item = Watermark> {
        self.plan.nodes[node].outputs.iter().map(|&stream| self.watermarks[stream.into()])
    }

    pub(super) fn is_stepwise(&self) -> bool {
        self.schedule.is_stepwise
    }

    /// Whether any timer, or any row of an ordered computation, waits.
    pub(super) fn has_waiting_work(&self) -> bool {
        self.stages.iter().any(|stage| stage.timers() > 0 || stage.waiting_rows() > 0)
    }

    /// When the next wall-clock timer is due.
    pub(super) fn next_alarm(&self) -> Option<u64> {
        self.stages.iter().flat_map(Stage::alarms).min()
    }

    /// Whether a step without rows would fire a timer or start a sweep.
    pub(super) fn has_due_work(&self, now: u64) -> bool {
        self.stages.iter().any(|stage| stage.has_due_work(&self.watermarks, now))
    }

    pub(super) fn new_round(&self, now: u64) -> Round {
        let row_counts = self.step_rows.map(|&rows| (0, rows));
        Round { row_counts, ..Round::new(&self.plan, &self.watermarks, self.steps, now) }
    }

    /// For how long `async` computations have waited with fewer calls in flight than they may have, since the last time.
    pub(super) fn take_unused_time(&self) -> Duration {
        let programs = self.plan.nodes.iter().flat_map(|node| &node.program);
        programs.flat_map(|program| &program.limit).map(|limit| limit.take_unused()).sum()
    }

    /// Takes the sources' rows through every pass, and gives each stream's rows to its outputs.
    pub(super) fn run(&mut self, round: &mut Round, outputs: &Outputs, pool: &Pool) -> Result<(), Error> {
        let plan = &*self.plan;
        // A row can be late for the outputs of a source's stream, even if no computation reads it.
        for &stream in plan.nodes.iter().filter(|it| it.spec.kind.is_source()).flat_map(|it| &it.outputs) {
            if plan.streams[stream].consumers.is_empty() {
                self.lateness.check(plan, round, None, &[stream], &round.rows_of(&[stream]))?;
            }
        }
        for pass in &self.schedule.passes {
            let input = round.rows_of(&pass.inputs);
            self.lateness.check_inputs(plan, round, pass.node, &input)?;
            let direct = self.direct_writers(pass, &input, outputs);
            self.stages[pass.node].run(pass, input, round, direct, pool)?;
            self.lateness.take_missed_windows(plan, round, pass.node)?;
        }
        round.rows.iter().for_each(|part| self.rows[part.stream] += part.len() as u64);
        round.rejected.iter().flatten().for_each(|&(_, stream, _)| self.rejected[stream] += 1);
        for (stream, planned) in
            plan.streams.entries().filter(|(_, it)| outputs.of_stream(&it.id).next().is_some())
        {
            let mut parts = round.rows_of(&[stream]);
            parts.dedup_by(|next, last| last.absorb(next));
            for part in &parts {
                let (batch, times) = (part.batch(), Some(part.event_times()));
                outputs.of_stream(&planned.id).try_for_each(|writer| writer.push_timed(&batch, times))?;
            }
        }
        self.watermarks = round.watermarks.after_last_step();
        self.steps += round.ending_steps() as u64;
        self.step_rows =
            round.row_counts.map(|&(step, rows)| if step == round.ending_steps() { rows } else { 0 });
        Ok(())
    }

    /// For each output of the pass, its writers if shards may give rows to them without merging.
    fn direct_writers(
        &self,
        pass: &Pass,
        input: &[StepRows],
        outputs: &Outputs,
    ) -> Vec<Option<Vec<Arc<OutputWriter>>>> {
        let stage = &self.stages[pass.node];
        let is_large =
            stage.next_seq + input.iter().map(StepRows::len).sum::<usize>() as u64 > self.ordered_messages;
        // Merging holds every row back until the last is ready.
        let may_wait = self.mode != Mode::Follow;
        let of_stream = |&stream: &StreamId| {
            let stream = &self.plan.streams[stream];
            let writers: Vec<_> = outputs.of_stream(&stream.id).cloned().collect();
            let needs_order = (stage.node().shards > 1 || stage.node().is_ordered)
                && writers.iter().any(|writer| !is_large || may_wait && writer.wants_order());
            // Event times are assigned in the merge.
            let needs_times = writers.iter().any(|writer| writer.takes_event_times());
            (stream.consumers.is_empty() && !needs_order && !needs_times).then_some(writers)
        };
        stage.node().outputs.iter().map(of_stream).collect()
    }

    /// How many rows that a computation emitted were rejected by the handlers that read them.
    pub(super) fn rejected_from(&self, node: NodeId) -> u64 {
        self.plan.nodes[node].outputs.iter().map(|&stream| self.rejected[stream]).sum()
    }

    pub(super) fn stream_reports(&self) -> Vec<StreamReport> {
        let mut rows = self.rows.clone();
        for stage in self.stages.iter() {
            for (&stream, count) in stage.node().outputs.iter().zip(&stage.written) {
                rows[stream] += count;
            }
        }
        let reports = self.plan.streams.entries().map(|(stream, planned)| StreamReport {
            name: planned.id.to_string(),
            rows: rows[stream],
            watermark: self.watermarks[stream.into()].0,
            late: self.lateness.of(stream),
        });
        reports.collect()
    }
}
