//! The commands that concern a YTsaurus cluster.

mod placement;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use flow_core::yson;

pub(super) use self::placement::Placement;
use super::console::{self, accept};
use super::describe::{self, SpecFormat};
use crate::companion::{launch, tables};
use crate::error::Error;
use crate::operator::Pipeline;

const REFUSED: &str = "a launch on a cluster refuses this spec";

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

    #[command(flatten)]
    placement: Placement,
}

impl LaunchArguments {
    /// Whether the call is a launch. `YT_FLOW_BIN` alone never makes one, since Flow's images all set it.
    pub(super) fn are_meant(&self, has_command: bool, has_config: bool) -> Result<bool, Error> {
        let has_flags =
            self.flow_bin.is_some() || !self.flags().is_empty() || self.placement.cluster().is_some();
        if has_command && (has_flags || self.placement.is_given()) {
            let fix = "leave out the command, or put its flags after it";
            return Err(Error::Usage(format!("a launch takes no command; {fix}")));
        }
        Ok(!has_command && (has_flags || has_config))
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
        let pipeline = self.placement.apply(pipeline()?, true)?;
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

/// With none of the placement's flags, only what a cluster would not report itself is shown, as warnings.
pub(super) fn check(pipeline: Pipeline, placement: &Placement) -> Result<(), Error> {
    if !placement.is_given() {
        let problems = pipeline.spec.computations.iter().flat_map(launch::job_refusals);
        describe::warn(&pipeline, problems, REFUSED);
        return describe::check(&pipeline);
    }
    let pipeline = placement.apply(pipeline, false)?;
    accept(Some(()), &launch::config(&pipeline)?.1, &pipeline.source)?;
    describe::check(&pipeline)?;
    console::success("Checked", "the config that a launch would send against a cluster's rules");
    Ok(())
}

/// Whatever would stop a launch is shown as a warning, since a local run can use the spec.
pub(super) fn spec(pipeline: Pipeline, placement: &Placement, format: SpecFormat) -> Result<(), Error> {
    let pipeline = placement.apply(pipeline, false)?;
    let (config, problems) = launch::config(&pipeline)?;
    describe::warn(&pipeline, problems.errors().cloned(), REFUSED);
    describe::spec(&config, format)
}

pub(super) fn schema(pipeline: Pipeline, placement: &Placement, name: Option<&str>) -> Result<(), Error> {
    let pipeline = placement.apply(pipeline, false)?;
    console::data(&yson::to_pretty(&match name {
        Some(name) => tables::schema(&pipeline, name)?,
        None => {
            let (config, problems) = launch::config(&pipeline)?;
            launch::objects::list(&pipeline, &accept(Some(config), &problems, &pipeline.source)?)
        }
    }))
}
