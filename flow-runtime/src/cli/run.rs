//! `run`: a run of the library's, and all that watches it.

use std::time::Instant;

use flow_core::spec::Spec;

use super::args::{Arguments, RunArguments, program_name};
use super::console::accept;
use super::progress::ProgressDisplay;
use super::summary::{Summary, SummaryFile};
use super::{advice, signals};
use crate::app::plan::RunPlan;
use crate::app::{Names, RunError, RunHandle, RunOptions};
use crate::connector::{Location, Schemes};
use crate::error::Error;
use crate::operator::Pipeline;

/// It takes the steps of `App::start` one by one, since it has things to show between them.
pub(super) fn run(
    pipeline: Pipeline,
    schemes: &Schemes,
    arguments: &RunArguments,
    common: &Arguments,
) -> Result<(), RunError> {
    let (started, spec) = (Instant::now(), pipeline.spec.clone());
    accept(Some(()), &spec.refusals_when_embedded(), &pipeline.source)?;
    let summary_place = arguments.summary.as_ref().map(|it| Location::parse_with(it, schemes)).transpose()?;
    let mut options = options(&spec, arguments)?;
    (options.config, options.reserved) = (common.config.clone(), summary_place.clone());
    let plan = RunPlan::new(&spec, options, schemes)?;
    let summary_file = summary_place.as_ref().map(SummaryFile::new).transpose()?;
    advice::advise(&spec, &plan, arguments.state.is_some());

    let (monitor, outputs) = (plan.monitor.clone(), plan.outputs.len());
    let may_draw = !common.quiet && !advice::shares_the_terminal(&plan);
    let progress = ProgressDisplay::start(monitor.clone(), plan.mode(), may_draw)?;
    let (to_stop, announce) = (monitor.clone(), progress.stop_announcer());
    signals::on_stop(move || {
        announce();
        to_stop.stop();
    })?;
    let outcome = RunHandle::run_here(pipeline, plan)?.wait();
    drop(progress);

    let failure = outcome.as_ref().err().map(RunError::inner);
    let summary = Summary::new(monitor.report(), started.elapsed(), failure);
    if outcome.is_ok() {
        summary.show(&spec, arguments);
    }
    let written = summary_file.map_or(Ok(()), |file| file.write(&summary, monitor.stopping.clone()));
    // That is a success, which must not hide a summary that is missing.
    if matches!(failure, Some(Error::OutputClosed)) {
        return Ok(written?);
    }
    outcome?;
    Ok(written.map_err(|error| error.among_outputs(outputs + 1))?)
}

fn options(spec: &Spec, arguments: &RunArguments) -> Result<RunOptions, Error> {
    let (mut options, inputs, outputs) = (RunOptions::new(), Names::inputs(spec), Names::outputs(spec));
    for argument in &arguments.input {
        let (entry, place) = inputs.split(argument)?;
        options = options.input(entry.name(), place);
    }
    for argument in &arguments.output {
        let (entry, place) = outputs.split(argument)?;
        options = options.output(entry.name(), place);
    }
    for (name, columns) in &arguments.partition_by {
        options = options.partition_by(name, columns.split(','));
    }
    options = arguments.rejects.iter().fold(options, RunOptions::rejects);
    // clap has checked these already.
    options.workers = arguments.workers.map(usize::from);
    options.state.clone_from(&arguments.state);
    (options.follow, options.keep_open) = (arguments.follow, arguments.keep_open);
    options.checkpoint_interval = arguments.checkpoint_interval;
    (options.fail_on_late, options.unsorted) = (arguments.fail_on_late, arguments.unsorted);
    (options.listen, options.title) = (arguments.listen.clone(), Some(program_name()));
    (options.files, options.kafka) = (arguments.text.options(), arguments.kafka.options());
    (options.files.idle_after, options.files.given_up) = (arguments.idle_after, arguments.drop.clone());
    Ok(options)
}
