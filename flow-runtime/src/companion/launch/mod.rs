//! Starting the pipeline on a cluster. All talk with the cluster is `flow_server`'s.

mod complete;
pub(crate) mod objects;
pub(crate) mod paths;
mod rules;
#[cfg(test)]
mod tests;
mod vanilla;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use flow_core::spec::Diagnostics;
use flow_core::yson::{self, Node};

pub(crate) use self::rules::job_refusals;
use crate::error::Error;
use crate::operator::Pipeline;

/// The config that a launch sends, and what would keep a cluster from running it.
pub(crate) fn config(pipeline: &Pipeline) -> Result<(Node, Diagnostics), Error> {
    let program = std::env::current_exe().map_err(Error::io("find", Path::new("this program")))?;
    Ok(config_for(pipeline, &program))
}

fn config_for(pipeline: &Pipeline, program: &Path) -> (Node, Diagnostics) {
    let (mut config, mut diagnostics) = (complete::config(pipeline), Diagnostics::default());
    diagnostics.extend(vanilla::edit(&pipeline.spec, &mut config, program).err().map(|refusal| *refusal));
    rules::RULES.iter().for_each(|rule| rule(pipeline, &config, &mut diagnostics));
    (config, diagnostics)
}

/// Replaces this process with `flow_server`, with the config in a private file and these further flags.
pub(crate) fn hand_over(config: &Node, flow_server: &Path, flags: &[&str]) -> Result<ExitCode, Error> {
    // Were it relative, a bare name would be searched for on `PATH`.
    let flow_server = std::path::absolute(flow_server).map_err(Error::io("find", flow_server))?;
    let (_directory, path) =
        write_private(config).map_err(Error::io("write a config in", &std::env::temp_dir()))?;
    run(Command::new(&flow_server).arg("--config").arg(path).args(flags))
        .map_err(Error::io("run", &flow_server))
}

/// A config can hold secrets. The directory outlives a successful `exec`, which runs no destructors.
fn write_private(config: &Node) -> io::Result<(tempfile::TempDir, PathBuf)> {
    let (mut directory, mut file) = (tempfile::Builder::new(), std::fs::File::options());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
        directory.permissions(PermissionsExt::from_mode(0o700));
        file.mode(0o600);
    }
    let directory = directory.prefix("flow_runner_").tempdir()?;
    let path = directory.path().join("extended-pipeline.yson");
    file.write(true).create_new(true).open(&path)?.write_all(yson::to_pretty(config).as_bytes())?;
    Ok((directory, path))
}

#[cfg(unix)]
fn run(command: &mut Command) -> io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

#[cfg(not(unix))]
fn run(command: &mut Command) -> io::Result<ExitCode> {
    Ok(if command.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
