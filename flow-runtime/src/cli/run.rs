//! `run`: the embedded engine, and all that watches it.

use std::sync::Arc;
use std::time::Instant;

use super::args::{Arguments, RunArguments, program_name};
use super::console::accept;
use super::plan::RunPlan;
use super::progress::{ProgressDisplay, ProgressMode};
use super::signals;
use super::summary::{Summary, SummaryFile};
use crate::engine::{self, Monitor};
use crate::error::Error;
use crate::operator::Pipeline;
use crate::status;

pub(super) fn run(pipeline: &Pipeline, arguments: &RunArguments, common: &Arguments) -> Result<(), Error> {
    let started = Instant::now();
    let spec = &pipeline.spec;
    accept(Some(()), &spec.refusals_when_embedded(), &pipeline.source)?;
    let plan = RunPlan::new(spec, arguments, common.config.as_deref())?;
    let summary_file = arguments.summary.as_ref().map(SummaryFile::new).transpose()?;
    plan.advise(arguments);

    let monitor = Arc::new(Monitor::default());
    let job = plan.job(spec, arguments);
    let display =
        if common.quiet || plan.shares_the_terminal() { ProgressMode::Log } else { ProgressMode::Best };
    let progress = ProgressDisplay::start(monitor.clone(), job.mode, display)?;
    let (to_stop, announce) = (monitor.clone(), progress.stop_announcer());
    signals::on_stop(move || {
        announce();
        to_stop.stop();
    })?;
    if let Some(address) = &arguments.listen {
        status::serve(address, program_name(), spec, monitor.clone())?;
    }

    let outputs = job.outputs.len();
    let outcome = engine::run(pipeline, job, &monitor).map_err(|error| error.among_outputs(outputs));
    drop(progress);

    let summary = Summary::new(monitor.report(), started.elapsed(), outcome.as_ref().err());
    if outcome.is_ok() {
        summary.show(spec, arguments);
    }
    let written = summary_file.map_or(Ok(()), |file| file.write(&summary, monitor.stopping.clone()));
    match outcome {
        // That is a success, which must not hide a summary that is missing.
        Err(Error::OutputClosed) => written,
        outcome => outcome.and(written.map_err(|error| error.among_outputs(outputs + 1))),
    }
}
