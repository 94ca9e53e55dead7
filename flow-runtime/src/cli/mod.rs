//! The command line of every app.
//!
//! Data goes to standard output and all else to standard error, through `console`.

mod advice;
mod args;
#[cfg(feature = "companion")]
mod cluster;
mod console;
mod describe;
mod names;
mod progress;
mod run;
mod signals;
mod state;
mod summary;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

pub(crate) use self::args::options::spell_settings_as_flags;
use self::args::{Arguments, Command};
use self::console::accept;
use crate::app::{App, ErrorKind, RunError, read_spec};
use crate::connector::write_document;
use crate::error::Error;
use crate::operator::Pipeline;
use crate::panics;

impl App {
    /// Does what the process's arguments ask. The status is 0 when done, 1 after a failure, and 2 for a wrong call.
    ///
    /// Started by a YTsaurus Flow worker, it serves that worker instead, and never returns.
    ///
    /// It installs a panic hook, a `tracing` subscriber unless there is one, and for `run` handlers of SIGINT and
    /// SIGTERM, so call it once, from `main`.
    #[must_use = "return the status from `main`"]
    pub fn main(self) -> ExitCode {
        panics::install_hook();
        spell_settings_as_flags();
        self.dispatch().unwrap_or_else(|error| {
            if matches!(error.inner(), Error::OutputClosed) {
                return ExitCode::SUCCESS;
            }
            console::error(&error.to_string());
            ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { 1 })
        })
    }

    fn dispatch(mut self) -> Result<ExitCode, RunError> {
        if !self.pipelines.is_empty() && !self.choose_pipeline()? {
            return Ok(ExitCode::SUCCESS);
        }
        #[cfg(feature = "companion")]
        if let Some(config) = crate::companion::CompanionConfig::of_process()? {
            console::start_logging(false);
            crate::companion::serve(config, self.definition.handlers)?;
            return Ok(ExitCode::SUCCESS);
        }
        let built_in = || self.definition.spec().0;
        let arguments = match Arguments::of_process(&built_in) {
            Ok(arguments) => arguments,
            Err(status) => return Ok(status),
        };
        console::start_logging(arguments.quiet);
        if let Some(path) = &arguments.config {
            self.use_config(path)?;
        }
        self.definition.settings.clone_from(&arguments.set);
        self.definition.is_draft =
            self.definition.file.is_none() && matches!(arguments.command, Some(Command::Spec { .. }));
        #[cfg(feature = "companion")]
        if arguments.launch.are_meant(arguments.command.is_some(), arguments.config.is_some())? {
            return Ok(arguments.launch.launch(|| self.pipeline())?);
        }
        let Some(command) = &arguments.command else {
            return Ok(Arguments::ask_for_command(&|| self.definition.spec().0));
        };
        match command {
            Command::Run(run) => run::run(self.pipeline()?, &self.schemes, run, &arguments)?,
            #[cfg(feature = "companion")]
            Command::Check { placement } => cluster::check(self.pipeline()?, placement)?,
            #[cfg(feature = "companion")]
            Command::Spec { format, placement } => cluster::spec(self.pipeline()?, placement, *format)?,
            #[cfg(feature = "companion")]
            Command::Schema { name, placement } => {
                cluster::schema(self.pipeline()?, placement, name.as_deref())?
            }
            #[cfg(not(feature = "companion"))]
            Command::Check {} => describe::check(&self.pipeline()?)?,
            #[cfg(not(feature = "companion"))]
            Command::Spec { format } => {
                self.pipeline().and_then(|it| describe::spec(&it.linked.filled(&it.spec), *format))?
            }
            Command::Graph => describe::graph(&self.definition)?,
            Command::State(state) => state::state(state, &self.schemes, || self.pipeline())?,
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Keeps the handlers of the pipeline that the first argument names. It says `false` if that asked for help.
    fn choose_pipeline(&mut self) -> Result<bool, Error> {
        let first = std::env::args_os().nth(1).unwrap_or_default();
        if let Some((name, module)) = self.pipelines.iter().find(|(name, _)| first == *name) {
            args::PIPELINE.get_or_init(|| name);
            self.definition.handlers.keep_module(module);
            self.definition.name = Some(name);
            return Ok(true);
        }
        let names: Vec<_> = self.pipelines.iter().map(|&(name, _)| name).collect();
        let (example, names) = (format!("{} {} --help", args::program_name(), names[0]), names.join(", "));
        let help =
            format!("the first argument chooses a pipeline, as in `{example}`\n  the pipelines are {names}");
        if first != "--help" && first != "-h" {
            return Err(Error::Usage(help));
        }
        write_document(None, format!("{help}\n").as_bytes(), Default::default()).map(|()| false)
    }

    /// Checks the handlers against the spec, and shows every problem.
    fn pipeline(&self) -> Result<Pipeline, Error> {
        self.warn_of_unused_files();
        let (pipeline, diagnostics) = self.definition.link()?;
        accept(pipeline, &diagnostics, &self.definition.source())
    }

    /// Cargo does not build again when a file appears, so only the running program can notice one.
    fn warn_of_unused_files(&self) {
        let Some(package) = self.package.filter(|_| self.definition.file.is_none()) else { return };
        let files = fs::read_dir(package).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_spec = |file: &PathBuf| {
            file.extension().is_some_and(|it| it == "yson")
                && read_spec(file).is_ok_and(|it| !it.bytes.is_empty() && it.cluster_settings().is_none())
        };
        for file in files.filter(is_spec).filter(|file| !self.definition.names_file(file)) {
            let fix = match file.ends_with("pipeline.yson") {
                true => "it was not there when this program was built: touch src/main.rs and build again",
                false => "to use it, rename it to pipeline.yson or give it as --config",
            };
            console::warning(&format!(
                "{} is not used, and the spec comes from the code\n  {fix}",
                file.display()
            ));
        }
    }
}
