//! The engine against a naive model, through crashes, and with state that is damaged or has changed.

mod collections;
mod crashes;
mod endings;
mod evolution;
mod fragile_disk;
mod ids;
mod model;
mod partitioned;
mod pipeline;
mod properties;
mod refusals;
mod slow;
mod time;
mod upgrade;
mod windows;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flow_core::spec::SpecSource;
use serde_json::Value;
use tempfile::TempDir;

use super::{Content, Input, Job, JobOutput, Monitor, Report};
use crate::connector::{self, FileOptions, Location};
use crate::error::Error;
use crate::operator::Handlers;
use crate::operator::Pipeline;

/// A pipeline with a directory for each input and output, named after it.
struct Bench {
    root: TempDir,
    pipeline: Pipeline,
    outputs: Vec<&'static str>,
}

fn checked(computations: &str, dynamic: &str, handlers: Handlers) -> Pipeline {
    let text = format!(
        "{{spec = {{computations = {{{computations}}}; resources = {{CompanionManager = \
         {{resource_class_name = \"NYT::NFlow::NCompanion::TCompanionManager\"}}}}}}; \
         dynamic_spec = {{computations = {{{dynamic}}}}}}}"
    );
    let (pipeline, diagnostics) = Pipeline::check(SpecSource::new("test.yson", text.into_bytes()), handlers);
    pipeline.unwrap_or_else(|| panic!("{diagnostics:#?}"))
}

const MANAGED: &str = "required_resource_ids = {CompanionManager = {worker = %true}}";

/// The source of a stream whose event time is in `time`. `strategy` is the rest of its `watermark_strategy`.
fn source(stream: &str, has_handler: bool, strategy: &str) -> String {
    let (class, resources) = match has_handler {
        true => ("NCompanion::TSwiftOrderedSourceCompanionComputation", MANAGED),
        false => ("TSwiftPassthroughOrderedSourceComputation", ""),
    };
    format!(
        "{stream}_reader = {{computation_class_name = \"NYT::NFlow::{class}\"; output_stream_ids = [{stream}];
            source_streams = {{queue = {{source_class_name = \"NYT::NFlow::TQueueSource\";
                parameters = {{queue_path = \"//q\"; consumer_path = \"//c\"}}}}}};
            watermark_strategy = {{event_timestamp_assigner = {{column = time}}; {strategy}}}; {resources}}};"
    )
}

fn transform(id: &str, key: &str, rest: &str) -> String {
    format!(
        "{id} = {{computation_class_name = \"NYT::NFlow::NCompanion::TTransformCompanionComputation\";
            group_by_schema = [{{name = hash; expression = \"farm_hash({key})\"; type = uint64; required = %true}};
                {{name = {key}; type = uint64}}]; {MANAGED}; {rest}}};"
    )
}

fn place(prefix: &str, directory: &Path) -> Location {
    Location::parse(format!("{prefix}{}/", directory.display()).as_ref()).unwrap()
}

impl Bench {
    fn new(pipeline: Pipeline, outputs: &[&'static str]) -> Self {
        crate::cli::spell_settings_as_flags();
        Self { root: TempDir::new().unwrap(), pipeline, outputs: outputs.to_vec() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn job(&self) -> Job {
        let sources = self.pipeline.spec.computations.iter().filter(|it| it.kind.is_source()).map(|source| {
            let (name, directory) = (source.outputs[0].clone(), self.path(&source.outputs[0]));
            fs::create_dir_all(&directory).unwrap();
            let open = move |context| {
                connector::open_source(&[place("", &directory)], &FileOptions::default(), context)
            };
            (source.id.clone(), Input { name, open: Box::new(open) })
        });
        let outputs = self.outputs.iter().map(|&name| {
            let place = place("jsonl:", &self.path("out").join(name));
            let content = if name == "rejects" { Content::Rejects } else { Content::Stream(name.to_owned()) };
            let open = move |context| connector::open_sink(&place, &FileOptions::default(), context);
            JobOutput { content, place: name.to_owned(), open: Box::new(open) }
        });
        Job { sources: sources.collect(), outputs: outputs.collect(), ..Job::default() }
    }

    fn durable_job(&self) -> Job {
        Job { state: Some(self.path("state")), ..self.job() }
    }

    fn run(&self, job: Job) -> Result<Report, Error> {
        let monitor = Arc::new(Monitor::default());
        super::run(&self.pipeline, job, &monitor).map(|()| monitor.report())
    }

    /// The visible rows of an output, in the order of its files.
    fn rows(&self, output: &str) -> Vec<Value> {
        let files = files(&self.path("out").join(output));
        let visible = files.iter().filter(|(path, _)| !is_hidden(path));
        visible
            .flat_map(|(_, bytes)| {
                serde_json::Deserializer::from_slice(bytes).into_iter().map(Result::unwrap)
            })
            .collect()
    }

    fn forget_runs(&self) {
        ["out", "state"].iter().for_each(|name| drop(fs::remove_dir_all(self.path(name))));
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().unwrap().as_encoded_bytes().starts_with(b".")
}

/// Every file under a directory, which need not exist.
fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    let contents = |path: PathBuf| {
        if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() }
    };
    paths.flat_map(contents).collect()
}
