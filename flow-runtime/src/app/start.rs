//! From an app and its options to a run.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flow_core::spec::{Diagnostics, MAX_SPEC_BYTES, SpecSource};

use super::App;
use super::error::RunError;
use super::handle::RunHandle;
use super::options::RunOptions;
use super::plan::RunPlan;
use super::wait::{block_on, on_a_thread};
use crate::error::Error;

impl App {
    /// Starts a run on threads of its own. It blocks until the inputs and outputs are open, any joined table is read and
    /// any checkpoint is loaded. A [`Source`](crate::connector::Source) is opened later, on its own thread, so its
    /// failure comes from the handle.
    ///
    /// It installs no signal handler, logger or panic hook, and prints nothing: warnings are `tracing` events. Several
    /// runs may go on in one process.
    ///
    /// # Errors
    /// Whatever is wrong with the options, the spec, the row types, the places or the state directory.
    pub fn start(&self, options: RunOptions) -> Result<RunHandle, RunError> {
        block_on(self.clone().spawn(options)?.started())
    }

    /// As [`start`](Self::start), for a task. Dropping the future stops the run.
    pub async fn start_async(&self, options: RunOptions) -> Result<RunHandle, RunError> {
        let app = self.clone();
        on_a_thread(move || app.spawn(options)).await?.started().await
    }

    fn spawn(mut self, mut options: RunOptions) -> Result<RunHandle, Error> {
        options.check()?;
        if let Some(path) = &options.config {
            self.use_config(path)?;
        }
        self.definition.settings.clone_from(&options.settings);
        let (pipeline, diagnostics) = self.definition.link()?;
        let pipeline = accepted(pipeline, &diagnostics, &self.definition.source())?;
        accepted(Some(()), &pipeline.spec.refusals_when_embedded(), &pipeline.source)?;
        let plan = RunPlan::new(&pipeline.spec, options, &self.schemes)?;
        RunHandle::spawn(pipeline, plan)
    }

    pub(crate) fn use_config(&mut self, path: &Path) -> Result<(), Error> {
        let source = read_spec(path)?;
        match source.cluster_settings() {
            Some(settings) => self.definition.cluster_settings = Some(settings),
            None => self.definition.file = Some(source),
        }
        Ok(())
    }
}

/// The value, unless any of the diagnostics is an error.
fn accepted<T>(value: Option<T>, diagnostics: &Diagnostics, source: &SpecSource) -> Result<T, Error> {
    let rendered = || diagnostics.render(source, false);
    let value = value.filter(|_| !diagnostics.has_errors());
    let value = value.ok_or_else(|| Error::Spec(format!("cannot use {}\n{}", source.name, rendered())))?;
    if !diagnostics.is_empty() {
        tracing::warn!("{}", rendered());
    }
    Ok(value)
}

pub(crate) fn read_spec(path: &Path) -> Result<SpecSource, Error> {
    let mut bytes = Vec::new();
    // One byte too many is enough for the parser to refuse it.
    File::open(path)
        .and_then(|file| file.take(MAX_SPEC_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::Usage(format!("cannot read the config {}: {error}", path.display())))?;
    Ok(SpecSource::new(path.display().to_string(), bytes))
}
