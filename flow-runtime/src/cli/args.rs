//! The arguments, and the help that explains them.

pub(super) mod options;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, value_parser};
use flow_core::spec::Spec;
use flow_core::time::{LATEST_EVENT_TIME, MICROS_PER_SECOND, parse_iso8601};
use flow_core::yson::duration;

use self::options::{KafkaArguments, TextArguments};
#[cfg(feature = "companion")]
use super::cluster::Placement;
use super::describe::SpecFormat;
use crate::app::options::{LONGEST_INTERVAL, MOST_WORKERS};
use crate::app::{InputTarget, Names};
use crate::connector::without_password;
use crate::engine::Content;
use crate::operator::Assignment;
use crate::status::{Address, program_file};

/// A stateful stream pipeline, built with Flow for Rust
#[derive(clap::Parser)]
#[command(name = "app")]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// Use this YSON config in place of the spec that is built in, or with it if it has only a cluster's settings
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,

    /// Give a parameter, as in count.limit=5, or an input's bound, as in request.out_of_order=1h
    #[arg(long, global = true, value_name = "NAME.KEY=VALUE", display_order = 100)]
    pub set: Vec<Assignment>,

    /// Show only warnings and errors
    #[arg(long, short, global = true, display_order = 101)]
    pub quiet: bool,

    #[cfg(feature = "companion")]
    #[command(flatten)]
    pub launch: super::cluster::LaunchArguments,
}

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Run the pipeline on this machine
    Run(Box<RunArguments>),
    /// Check the code against the spec, and show every problem at its line
    #[cfg_attr(feature = "companion", command(mut_arg("cluster", optional_cluster)))]
    Check {
        #[cfg(feature = "companion")]
        #[command(flatten, next_help_heading = ON_A_CLUSTER)]
        placement: Placement,
    },
    /// Print the config that a launch would send, with the schemas of the code filled in
    Spec {
        /// How to print it
        #[arg(long, value_enum, default_value_t)]
        format: SpecFormat,
        #[cfg(feature = "companion")]
        #[command(flatten, next_help_heading = ON_A_CLUSTER)]
        placement: Placement,
    },
    /// Print the tables and queues to create on a cluster, with their schemas
    #[cfg(feature = "companion")]
    Schema {
        /// Print only the schema of this external state, joined table, stream or source
        name: Option<String>,
        #[command(flatten, next_help_heading = ON_A_CLUSTER)]
        placement: Placement,
    },
    /// Print the pipeline as a Mermaid flowchart
    Graph,
    /// Show what a state directory holds, export or import a state as a table, or lower its watermarks
    State(Box<StateArguments>),
}

#[derive(clap::Args)]
pub(super) struct RunArguments {
    /// Read an input or a joined table from PLACE; repeat a name to read several places
    #[arg(long, short, value_name = "NAME=PLACE")]
    pub input: Vec<OsString>,

    /// Write a stream to PLACE, or a state as it is when the run ends
    #[arg(long, short, value_name = "NAME=PLACE")]
    pub output: Vec<OsString>,

    /// Write the stream NAME into key=value directories, by the values of these columns
    #[arg(long, value_name = "NAME=COL,COL", value_parser = parse_partitions)]
    pub partition_by: Vec<(String, String)>,

    /// How many threads do the work; the rows are the same for any number [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=MOST_WORKERS as i64))]
    pub workers: Option<u16>,

    /// Keep checkpoints in DIR, so that the same command goes on after a stop or a crash, exactly once
    #[arg(long, value_name = "DIR", help_heading = LONG_RUNS)]
    pub state: Option<PathBuf>,

    /// Keep reading new rows and new files until stopped
    #[arg(long, help_heading = LONG_RUNS)]
    pub follow: bool,

    /// Read what is there, save the open windows to --state and exit, for a later run to go on
    #[arg(long, requires = "state", conflicts_with = "follow", help_heading = LONG_RUNS)]
    pub keep_open: bool,

    /// How long a file that was written to holds the watermark [default: 10s with --follow, none with --keep-open]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = LONG_RUNS)]
    pub idle_after: Option<Duration>,

    /// The time between checkpoints, such as 500ms [default: 1s under a backlog, 10s once caught up]
    #[arg(long, value_name = "TIME", requires = "state", value_parser = parse_duration, help_heading = LONG_RUNS)]
    pub checkpoint_interval: Option<Duration>,

    /// Discard stored data that no longer fits the code: a COMPUTATION, STATE, STATE.FIELD or TIMER_STREAM; or
    /// give up the unread rows of an input FILE that is gone
    #[arg(long, value_name = "NAME", requires = "state", help_heading = LONG_RUNS)]
    pub drop: Vec<String>,

    /// Record bad rows in PLACE and go on, rather than stop at the first
    #[arg(long, value_name = "PLACE", help_heading = BAD_ROWS)]
    pub rejects: Option<OsString>,

    /// Stop at the first late row, rather than deliver and count it
    #[arg(long, help_heading = BAD_ROWS)]
    pub fail_on_late: bool,

    /// Hold the watermark until the input ends, so that no row is late however it is sorted; windows stay in memory
    #[arg(long, conflicts_with = "follow", help_heading = BAD_ROWS)]
    pub unsorted: bool,

    /// Write the closing summary to FILE as JSON, after a failure too
    #[arg(long, value_name = "FILE", help_heading = MONITORING)]
    pub summary: Option<OsString>,

    /// Serve a status page, /metrics and /healthz on HOST:PORT; a bare port means 127.0.0.1
    #[arg(long, value_name = "ADDR", help_heading = MONITORING)]
    pub listen: Option<Address>,

    #[command(flatten)]
    pub text: TextArguments,

    #[command(flatten)]
    pub kafka: KafkaArguments,
}

#[derive(clap::Args)]
pub(super) struct StateArguments {
    /// The --state directory of a run, which may still be in progress
    pub dir: PathBuf,

    /// Write a state to PLACE: its key columns, then its fields
    #[arg(long, short, value_name = "NAME=PLACE")]
    pub output: Vec<OsString>,

    /// Replace a state with the table at PLACE, and keep all else; DIR is made if need be
    #[arg(long, short, value_name = "NAME=PLACE", conflicts_with = "output", help_heading = EDITS)]
    pub input: Vec<OsString>,

    /// With --input, discard other stored data that no longer fits the code, as `run --drop` does
    #[arg(long, value_name = "NAME", requires = "input", help_heading = EDITS)]
    pub drop: Vec<String>,

    /// Lower every later watermark to TIME, in Unix seconds or ISO 8601, to undo a row from the future
    #[arg(long, value_name = "TIME", conflicts_with = "output", value_parser = parse_time, help_heading = EDITS)]
    pub set_watermark: Option<u64>,

    #[command(flatten)]
    pub text: TextArguments,
}

#[cfg(feature = "companion")]
fn optional_cluster(cluster: clap::Arg) -> clap::Arg {
    let help = "Also apply a cluster's rules, as a launch does; NAME replaces the config's cluster";
    cluster.num_args(0..=1).default_missing_value("").help(help)
}

#[cfg(feature = "companion")]
const ON_A_CLUSTER: &str = "On a YTsaurus cluster";
const EDITS: &str = "Changing the directory between runs";
const LONG_RUNS: &str = "Stopping and going on";
const BAD_ROWS: &str = "Bad and late rows";
const MONITORING: &str = "Monitoring";

const PLACES: &str = "\
A PLACE is one of:
  rows.parquet             a file; its extension gives the format (parquet, csv, tsv, jsonl, arrow, avro, yson)
  rows/                    a directory; an output directory gets Parquet files
  'logs/*.jsonl.gz'        a glob, for an input
  -                        standard input or output, as JSON Lines
  csv:-  csv:rows/         any of those, in the format that the prefix names
  kafka://HOST:PORT/TOPIC  a topic, in a program built with the feature `kafka`
  postgres://USER@HOST/DB?table=NAME  a table, with the feature `postgres`; add &key=A,B to upsert
  s3://BUCKET/PREFIX/      objects, with the feature `s3`; the AWS_* variables say where and as whom";

const CONVENTIONS: &str = "\
Data goes to standard output and all else to standard error. The exit status is 0 when done,
1 after a failure, and 2 for a wrong call. RUST_LOG chooses what is logged; NO_COLOR turns colour off.";

impl Arguments {
    /// The error is the status to exit with, after help or a complaint has been shown.
    pub(super) fn of_process(built_in: &dyn Fn() -> Option<Spec>) -> Result<Self, ExitCode> {
        let parse = |command: clap::Command| Self::from_arg_matches(&command.try_get_matches_from(words())?);
        parse(Self::command())
            .or_else(|error| match error.kind() {
                // Only help needs the spec.
                ErrorKind::DisplayHelp => parse(teaching_command(built_in)),
                _ => Err(error),
            })
            .map_err(|error| {
                let error = hide_passwords(error);
                let _ = error.print();
                ExitCode::from(if error.use_stderr() { 2 } else { 0 })
            })
    }

    /// Shows the help as the answer to a wrong call.
    pub(super) fn ask_for_command(built_in: &dyn Fn() -> Option<Spec>) -> ExitCode {
        let command = teaching_command(built_in).arg_required_else_help(true);
        if let Err(help) = command.try_get_matches_from([program_name()]) {
            let _ = help.print();
        }
        ExitCode::from(2)
    }
}

/// The command, with help that has this pipeline's own names in it.
fn teaching_command(built_in: &dyn Fn() -> Option<Spec>) -> clap::Command {
    let Some(spec) = built_in() else {
        return Arguments::command()
            .after_help(CONVENTIONS)
            .mut_subcommand("run", |run| run.after_help(PLACES));
    };
    let (inputs, outputs) = (Names::inputs(&spec), Names::outputs(&spec));
    let flag = |flag: &str, name: &str, ending: &str| {
        format!(" --{flag} {name}={}{ending}", name.trim_start_matches('/'))
    };
    let (mut once, mut service) = (program_name() + " run", program_name() + " run");
    for input in inputs.expected() {
        let is_source = matches!(input.target, InputTarget::Source(_));
        once += &flag("input", input.name(), ".csv");
        service += &flag("input", input.name(), if is_source { "/" } else { ".csv" });
    }
    for output in outputs.expected() {
        let is_stream = matches!(output.target, Content::Stream(_));
        once += &flag("output", output.name(), ".parquet");
        service += &flag("output", output.name(), if is_stream { "/" } else { ".parquet" });
    }
    let examples = format!(
        "Run it once, over files:\n  {once}\n\n\
         Run it as a service that survives restarts:\n  {service} --state checkpoints/ --follow --listen 9090"
    );
    let names = format!("Inputs:\n{}\n\nOutputs:\n{}", inputs.table(), outputs.table());
    Arguments::command().after_help(format!("{examples}\n\n{CONVENTIONS}")).mut_subcommands(|command| {
        match command.get_name() {
            "run" => command.after_help(format!("{names}\n\n{PLACES}\n\n{examples}")),
            _ => command,
        }
    })
}

/// In a program that has several pipelines, the one that its first argument has chosen.
pub(super) static PIPELINE: OnceLock<&str> = OnceLock::new();

/// What a user types before a command, which includes the chosen pipeline.
pub(super) fn program_name() -> String {
    PIPELINE.get().map_or_else(program_file, |pipeline| format!("{} {pipeline}", program_file()))
}

/// The process's arguments, after [`program_name`].
fn words() -> impl Iterator<Item = OsString> {
    let rest = std::env::args_os().skip(1 + usize::from(PIPELINE.get().is_some()));
    std::iter::once(program_name().into()).chain(rest)
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let in_range = |interval: &Duration| *interval <= LONGEST_INTERVAL;
    duration::parse(text).filter(in_range).ok_or("expected a number and a unit, such as 500ms, 10s or 5m")
}

fn parse_time(text: &str) -> Result<u64, String> {
    let seconds = match text.parse() {
        Ok(_) if parse_iso8601(format!("{text}T000000Z").as_bytes()).is_ok() => {
            return Err("it could be seconds or a date; write it as 2024-03-01".to_owned());
        }
        Ok(seconds) => seconds,
        Err(_) => parse_iso8601(text.as_bytes()).map_err(|it| it.to_string())?.div_euclid(MICROS_PER_SECOND),
    };
    let in_range = u64::try_from(seconds).ok().filter(|&seconds| seconds <= LATEST_EVENT_TIME);
    in_range.ok_or_else(|| "an event time lies between 1970 and 2100, and a number counts seconds".to_owned())
}

fn parse_partitions(text: &str) -> Result<(String, String), &'static str> {
    let (name, columns) =
        text.split_once('=').ok_or("expected a stream and its columns, as in total=day,page")?;
    Ok((name.to_owned(), columns.to_owned()))
}

/// clap repeats the argument that it refuses, which may be an address.
fn hide_passwords(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
        if let Some(ContextValue::String(text)) = error.get(kind) {
            error.insert(kind, ContextValue::String(without_password(text)));
        }
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn help_writes_a_state_to_one_file_even_for_a_service() {
        let spec = "{spec = {computations = {
            reader = {computation_class_name = TSwiftPassthroughOrderedSourceComputation; output_stream_ids = [word];
                      source_streams = {queue = {source_class_name = TQueueSource}}};
            count = {computation_class_name = TTransformCompanionComputation; input_stream_ids = [word];
                     group_by_schema = [{name = hash; expression = \"farm_hash(word)\"; type = uint64; required = %true};
                                        {name = word; type = utf8}];
                     parameters = {internal_states = [total]}}}}}";
        let help = teaching_command(&|| Spec::parse(&flow_core::spec::SpecSource::new("test", spec)).0)
            .render_help()
            .to_string();
        assert!(help.contains("run --input word=word/ --output total=total.parquet --state"), "{help}");
    }
}
