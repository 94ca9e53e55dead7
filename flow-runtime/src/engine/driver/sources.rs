//! All sources of a run: which of them gives the next step, and the bad rows that they have passed.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::budget::RoundBudget;
use super::dataflow::Dataflow;
use crate::connector::input::BadRow;
use crate::engine::checkpoint::Manifest;
use crate::engine::exchange::{MOST_STEPS, Round};
use crate::engine::graph::Plan;
use crate::engine::job::Input;
use crate::engine::report::{Holder, InputReport};
use crate::engine::sink::Outputs;
use crate::engine::source::{SourceDriver, SourceSetup, StepOutcome, rejects_batch};
use crate::engine::time::Watermark;
use crate::error::Error;

/// A round ends at about this much input for each worker.
const ROUND_RECORDS: usize = 16 << 10;
const ROUND_BYTES: usize = 2 << 20;
const REJECTS_PER_BATCH: usize = 1024;

pub(super) struct Sources {
    /// They are in the order of their computations' ids, which breaks ties between equal watermarks.
    pub all: Vec<SourceDriver>,
    /// The bad rows that have not been written yet, each after its step and pass, and the name of its input or stream.
    rejects: Vec<((usize, usize), String, BadRow)>,
}

/// Why a round has no more steps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RoundEnd {
    Full,
    /// Records are on their way.
    NotReady,
    NoRecords,
}

impl Sources {
    pub(super) fn open(
        how: &SourceSetup<'_>,
        mut inputs: BTreeMap<String, Input>,
        manifest: &Manifest,
    ) -> Result<Self, Error> {
        let mut nodes: Vec<_> = how.plan.nodes.entries().filter(|(_, it)| it.spec.kind.is_source()).collect();
        nodes.sort_by_key(|(_, node)| &node.spec.id);
        let sources = nodes.into_iter().map(|(node, planned)| {
            let id = &planned.spec.id;
            let input = inputs.remove(id).ok_or_else(|| Error::Usage(format!("`{id}` has no input")))?;
            let stored = manifest.computation(id).and_then(|stored| stored.source.clone());
            if stored.is_none() && manifest.finished {
                return Err(Error::Failed(format!(
                    "the state directory holds a finished run that had no input `{}`; start a new directory",
                    input.name
                )));
            }
            SourceDriver::open(how, node, input, stored.unwrap_or_default())
        });
        Ok(Self { all: sources.collect::<Result<_, _>>()?, rejects: Vec::new() })
    }

    pub(super) fn have_ended(&self) -> bool {
        self.all.iter().all(SourceDriver::has_ended)
    }

    /// Says whether a checkpoint would differ from the last, even if no step was taken.
    pub(super) fn take_has_changed(&mut self) -> bool {
        self.all.iter_mut().fold(false, |any, source| any | mem::take(&mut source.has_changed))
    }

    /// The next step that is added, whatever its source, stands as the last part of the one that was cut.
    pub(super) fn end_open_step(&mut self) {
        self.all.iter_mut().for_each(SourceDriver::end_open_step);
    }

    /// Adds steps to the round, each from the source whose watermark is lowest. The rest of one that was cut comes first.
    pub(super) fn fill(
        &mut self,
        round: &mut Round,
        budget: &mut RoundBudget,
        workers: usize,
        dataflow: &mut Dataflow,
    ) -> Result<RoundEnd, Error> {
        let mut is_surveyed = true;
        for source in self.all.iter_mut().filter(|source| !source.is_paused) {
            is_surveyed &= source.survey(round.now)?;
        }
        (0..self.all.len()).try_for_each(|number| self.take_rejects(number, 0))?;
        if !is_surveyed {
            return Ok(RoundEnd::NotReady);
        }
        let (mut all_records, mut all_bytes) = (0, 0);
        let (mut held, mut fills_a_table) = (Vec::new(), false);
        let most_steps = if dataflow.is_stepwise() { 1 } else { MOST_STEPS };
        while round.steps() < most_steps
            && !budget.is_spent()
            && all_records < ROUND_RECORDS * workers
            && all_bytes < ROUND_BYTES * workers
        {
            let open = self.all.iter().position(SourceDriver::has_open_step);
            let read = || self.all.iter().filter(|source| !source.is_paused);
            if open.is_none() && read().any(|source| is_ahead(source, &dataflow.plan, round)) {
                round.add_step(None);
                read().for_each(|source| advance_watermark(source, &dataflow.plan, round));
                continue;
            }
            let may_step =
                |number: &usize| open.map_or_else(|| !held.contains(number), |open| open == *number);
            let candidates =
                self.all.iter().enumerate().filter(|(number, it)| !it.is_paused && may_step(number));
            let lowest =
                candidates.filter_map(|(number, it)| Some((!it.goes_first, it.lowest()?, number))).min();
            let Some((goes_later, _, number)) = lowest else { return Ok(RoundEnd::NoRecords) };
            // The table's writer may have its pass after its readers', so they do not share a round.
            if fills_a_table && goes_later {
                break;
            }
            fills_a_table = !goes_later;
            let (source, steps) = (&mut self.all[number], round.steps());
            let (node, limit) = (source.node, read_limit(source, dataflow));
            let outcome =
                source.step(round, dataflow.stages[node].only_shard(), limit, budget.cut_after(node))?;
            self.take_rejects(number, steps)?;
            match outcome {
                StepOutcome::Stepped { records, bytes } => {
                    (all_records, all_bytes) = (all_records + records, all_bytes + bytes);
                    budget.spend(node, records);
                }
                StepOutcome::NotReady => return Ok(RoundEnd::NotReady),
                StepOutcome::Held => held.push(number),
            }
            if round.is_cut {
                break;
            }
            if round.steps() > steps {
                advance_watermark(&self.all[number], &dataflow.plan, round);
            }
        }
        Ok(RoundEnd::Full)
    }

    fn take_rejects(&mut self, number: usize, step: usize) -> Result<(), Error> {
        let source = &mut self.all[number];
        self.rejects.extend(
            source.take_rejects()?.into_iter().map(|reject| ((step, 0), source.name.clone(), reject)),
        );
        Ok(())
    }

    /// Writes the sources' bad rows and those that handlers rejected. It goes step by step, so that their order does
    /// not depend on where rounds end.
    pub(super) fn write_rejects(
        &mut self,
        round: Round,
        plan: &Plan,
        outputs: &Outputs,
    ) -> Result<(), Error> {
        let ended = round.ending_steps();
        for (pass, rejected) in (1..).zip(round.rejected) {
            for (step, stream, reject) in rejected {
                let stream = &plan.streams[stream];
                let input = self.all.iter().find(|source| Some(source.node) == stream.producer);
                let name = input.map_or(&*stream.id, |source| &source.name);
                self.rejects.push(((step, pass), name.to_owned(), reject));
            }
        }
        self.rejects.sort_by_key(|&(place, ..)| place);
        let is_open = self.all.iter().any(SourceDriver::has_open_step);
        let waiting =
            self.rejects.split_off(self.rejects.partition_point(|((step, _), ..)| !is_open || *step < ended));
        self.flush_rejects(outputs)?;
        self.rejects.extend(waiting.into_iter().map(|((_, pass), input, reject)| ((0, pass), input, reject)));
        Ok(())
    }

    /// Writes the bad rows that wait for the rest of their step, as a checkpoint must.
    pub(super) fn flush_rejects(&mut self, outputs: &Outputs) -> Result<(), Error> {
        mem::take(&mut self.rejects).chunks(REJECTS_PER_BATCH).try_for_each(|rejects| {
            outputs.write_rejects(&rejects_batch(rejects.iter().map(|(_, input, reject)| (&**input, reject))))
        })
    }

    /// An output with no schema takes its columns from its first rows. If none came, it takes those of the input
    /// that it copies.
    pub(super) fn name_columns_of_empty_outputs(&self, plan: &Plan, outputs: &Outputs) -> Result<(), Error> {
        for source in &self.all {
            let Some(columns) = source.connector.columns() else { continue };
            let (mut nodes, mut seen) = (vec![source.node], BTreeSet::new());
            while let Some(node) = nodes.pop().map(|node| &plan.nodes[node]) {
                let copies = node.outputs.iter().filter(|_| node.program.is_none());
                for stream in copies.map(|&it| &plan.streams[it]) {
                    outputs.of_stream(&stream.id).try_for_each(|writer| writer.open_if_empty(&columns))?;
                    nodes.extend(stream.consumers.iter().filter(|&&node| seen.insert(node)));
                }
            }
        }
        Ok(())
    }

    /// An input's rejected rows include those that the handlers of its streams rejected.
    pub(super) fn reports(&self, dataflow: &Dataflow) -> Vec<InputReport> {
        let reports = self.all.iter().map(|source| {
            let report = source.report(published(source, dataflow));
            InputReport { rejected: report.rejected + dataflow.rejected_from(source.node), ..report }
        });
        reports.collect()
    }

    pub(super) fn holding_back(&self, dataflow: &Dataflow, now: u64) -> Option<Holder> {
        let lowest = self.all.iter().filter(|it| !it.has_ended()).min_by_key(|it| published(it, dataflow))?;
        let is_passed = |watermark| self.all.iter().any(|source| published(source, dataflow) > watermark);
        Some(lowest.holding_back(now, |watermark| dataflow.has_waiting_work() && is_passed(watermark)))
    }
}

/// The watermark that a source's streams have. One without streams is never behind.
fn published(source: &SourceDriver, dataflow: &Dataflow) -> u64 {
    Watermark::least(dataflow.output_watermarks(source.node)).0
}

/// The latest event time that `read_delays` lets a source give.
fn read_limit(source: &SourceDriver, dataflow: &Dataflow) -> Watermark {
    let delays = source.spec().read_delays.iter();
    Watermark::least(delays.filter_map(|(stream, delay)| Some(dataflow.watermark(stream)?.delayed(*delay))))
}

/// Whether the source's watermark has moved past that of its streams.
fn is_ahead(source: &SourceDriver, plan: &Plan, round: &Round) -> bool {
    source.watermark(round.now)
        > round.watermarks.least_before(&plan.nodes[source.node].outputs, round.steps())
}

/// Gives a source's streams its watermark, after the round's last step.
fn advance_watermark(source: &SourceDriver, plan: &Plan, round: &mut Round) {
    let (step, watermark) = (round.steps() - 1, source.watermark(round.now));
    for &stream in &plan.nodes[source.node].outputs {
        round.watermarks.advance(stream, step, watermark);
    }
}
