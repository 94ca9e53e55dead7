//! The commands that concern a YTsaurus cluster.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use flow_core::spec::{Diagnostics, Severity};
use flow_core::yson::{self, Node};

use super::console::{self, accept};
use crate::companion::{launch, tables};
use crate::error::Error;
use crate::operator::Pipeline;

#[derive(clap::Args)]
#[command(next_help_heading = "To launch on a YTsaurus cluster, give no command")]
pub(super) struct LaunchArguments {
    /// The `flow_server` program, which takes over [default: $YT_FLOW_BIN]
    #[arg(long, value_name = "FILE")]
    flow_bin: Option<PathBuf>,

    /// Have `flow_server` check the config, and start nothing
    #[arg(long)]
    validate_only: bool,

    /// Leave the pipeline's target version of `flow_server` as it is
    #[arg(long)]
    skip_set_flow_core_target: bool,
}

impl LaunchArguments {
    /// Whether the call is a launch. `YT_FLOW_BIN` alone never makes one, since Flow's images all set it.
    pub(super) fn are_meant(&self, has_command: bool, has_config: bool) -> Result<bool, Error> {
        match (has_command, self.flow_bin.is_some() || !self.flags().is_empty()) {
            (true, true) => Err(Error::Usage(
                "a launch takes no command; leave out the command or the launch's flags".into(),
            )),
            (_, has_flags) => Ok(!has_command && (has_flags || has_config)),
        }
    }

    /// `pipeline` is asked for only once the call is known to be complete.
    pub(super) fn launch(
        &self,
        pipeline: impl FnOnce() -> Result<Pipeline, Error>,
    ) -> Result<ExitCode, Error> {
        let from_environment =
            || env::var_os("YT_FLOW_BIN").filter(|path| !path.is_empty()).map(PathBuf::from);
        let flow_server = self.flow_bin.clone().or_else(from_environment).ok_or_else(|| {
            Error::Usage("to launch on a cluster, give `--flow-bin` or set YT_FLOW_BIN; to run on this machine, use `run`".into())
        })?;
        let pipeline = pipeline()?;
        if pipeline.is_generated() {
            let fix = "write it out with `spec > pipeline.yson`, fill in its paths, and give it as --config";
            return Err(Error::Usage(format!("a spec that comes from the code names no cluster; {fix}")));
        }
        let (config, diagnostics) = launch::config(&pipeline)?;
        launch::hand_over(&accept(Some(config), &diagnostics, &pipeline.source)?, &flow_server, &self.flags())
    }

    fn flags(&self) -> Vec<&'static str> {
        let flags = [
            (self.validate_only, "--validate-only"),
            (self.skip_set_flow_core_target, "--skip-set-flow-core-target"),
        ];
        flags.into_iter().filter_map(|(is_given, flag)| is_given.then_some(flag)).collect()
    }
}

/// What a launch would send. Whatever would stop it is shown as a warning, since a local run can use the spec.
pub(super) fn config(pipeline: &Pipeline) -> Result<Node, Error> {
    let (config, problems) = launch::config(pipeline)?;
    let mut warnings = Diagnostics::default();
    warnings.extend(problems.errors().cloned().map(|mut problem| {
        problem.severity = Severity::Warning;
        problem.note("a launch on a cluster refuses this spec")
    }));
    console::diagnostics(&warnings, &pipeline.source);
    Ok(config)
}

pub(super) fn schema(pipeline: &Pipeline, name: &str) -> Result<(), Error> {
    console::data(&yson::to_pretty(&tables::schema(pipeline, name)?))
}
