//! From the arguments of `run` to the engine's job. Every wrong call is caught here, before anything is read.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::num::NonZero;
use std::path::Path;
use std::thread;

use flow_core::names::nearest;
use flow_core::spec::Spec;

use super::args::RunArguments;
use super::console;
use super::names::{FlagNames, InputTarget};
use crate::connector::input::Mode;
use crate::connector::kafka::options::KafkaOptions;
use crate::connector::{self, FileOptions, Location, Topic};
use crate::engine::{Content, Input, Job, OpenSink, Output};
use crate::error::Error;

/// Where a run reads and writes.
pub(super) struct RunPlan {
    inputs: BTreeMap<InputTarget, Vec<Location>>,
    outputs: Vec<(Content, Location)>,
    partitions: BTreeMap<String, Vec<String>>,
    input_names: FlagNames<InputTarget>,
    output_names: FlagNames<Content>,
}

impl RunPlan {
    pub(super) fn new(spec: &Spec, arguments: &RunArguments, config: Option<&Path>) -> Result<Self, Error> {
        let mut plan = Self::from_flags(spec, arguments)?;
        plan.add_declared_topics(spec)?;
        plan.prepare_topics(&arguments.kafka.options())?;
        plan.require_inputs(spec)?;
        plan.check_overlaps(arguments, config)?;
        Ok(plan)
    }

    fn from_flags(spec: &Spec, arguments: &RunArguments) -> Result<Self, Error> {
        let (input_names, output_names) = (FlagNames::inputs(spec), FlagNames::outputs(spec));
        let mut inputs = BTreeMap::<_, Vec<_>>::new();
        for argument in &arguments.input {
            let (entry, location) = input_names.resolve(argument)?;
            inputs.entry(entry.target.clone()).or_default().push(location);
        }
        let mut outputs = Vec::new();
        for argument in &arguments.output {
            let (entry, location) = output_names.resolve(argument)?;
            outputs.push((entry.target.clone(), location));
        }
        outputs.extend(arguments.rejects.clone().map(|location| (Content::Rejects, location)));
        let mut partitions = BTreeMap::new();
        for argument in &arguments.partition_by {
            let (entry, columns) = output_names.split(argument)?;
            let refuse = |reason| Err(Error::Usage(format!("--partition-by {}: {reason}", entry.name())));
            let Content::Stream(stream) = &entry.target else {
                return refuse("only a stream can be partitioned");
            };
            if outputs.iter().all(|(content, _)| *content != entry.target) {
                return refuse("the stream has no --output");
            }
            let columns = columns.to_string_lossy().split(',').map(str::to_owned).collect();
            if partitions.insert(stream.clone(), columns).is_some() {
                return refuse("it is given twice; list all the columns at once");
            }
        }
        Ok(Self { inputs, outputs, partitions, input_names, output_names })
    }

    /// The spec's own Kafka sources and sinks, where no flag stands in for them.
    fn add_declared_topics(&mut self, spec: &Spec) -> Result<(), Error> {
        let flagged: Vec<_> = self.outputs.iter().map(|(content, _)| content.clone()).collect();
        for computation in &spec.computations {
            if let Entry::Vacant(input) = self.inputs.entry(InputTarget::Source(computation.id.clone()))
                && let Some(topic) =
                    computation.sources.first().and_then(|source| Topic::of_source(spec, source))
            {
                input.insert(vec![Location::Kafka(topic?.into())]);
            }
            for (sink, stream) in
                computation.sinks.iter().flat_map(|sink| sink.inputs.iter().map(move |it| (sink, it)))
            {
                let content = Content::Stream(stream.clone());
                if let Some(topic) = Topic::of_sink(spec, sink).filter(|_| !flagged.contains(&content)) {
                    let topic = topic?;
                    console::note(&format!("`{stream}` goes to {topic}, as the spec says"));
                    self.outputs.push((content, Location::Kafka(topic.into())));
                }
            }
        }
        Ok(())
    }

    fn prepare_topics(&mut self, options: &KafkaOptions) -> Result<(), Error> {
        let inputs = self.inputs.values_mut().flatten().map(|location| (location, true));
        inputs.chain(self.outputs.iter_mut().map(|(_, location)| (location, false))).try_for_each(
            |(location, is_input)| match location {
                Location::Kafka(topic) => topic.prepare(options, is_input),
                _ => Ok(()),
            },
        )
    }

    fn require_inputs(&self, spec: &Spec) -> Result<(), Error> {
        let missing = || self.input_names.expected().filter(|entry| !self.inputs.contains_key(&entry.target));
        let hints: String = missing().filter_map(|entry| misspelt_stream(spec, entry.name())).collect();
        let flags: Vec<_> = missing().map(|entry| format!("--input {}=PLACE", entry.name())).collect();
        if flags.is_empty() {
            return Ok(());
        }
        Err(self.input_names.mistake(&format!(
            "the pipeline needs `{}`, where a PLACE is a file, a directory, a glob, or - for standard input{hints}",
            flags.join(" ")
        )))
    }

    fn check_overlaps(&self, arguments: &RunArguments, config: Option<&Path>) -> Result<(), Error> {
        let inputs: Vec<_> = self.inputs.values().flatten().collect();
        let outputs: Vec<_> =
            self.outputs.iter().map(|(_, location)| location).chain(&arguments.summary).collect();
        connector::check_overlaps(&inputs, &outputs)?;
        if let Some(config) = config {
            connector::check_apart("config", config, &[], &outputs)?;
        }
        if let Some(state) = &arguments.state {
            connector::check_apart("state directory", state, &inputs, &outputs)?;
        }
        Ok(())
    }

    /// Says what the user may not expect of this run.
    pub(super) fn advise(&self, arguments: &RunArguments) {
        if self.outputs.iter().all(|(content, _)| *content == Content::Rejects)
            && let Some(first) = self.output_names.entries().next()
        {
            let name = first.name();
            console::note(&format!(
                "there is no --output, so results are only counted: add `--output {name}=-` to print them, \
                 or `--output {name}=rows.parquet` to keep them"
            ));
        }
        let streamed = |(content, location): &&(_, Location)| {
            location.is_stream() && !matches!(content, Content::State { .. })
        };
        for (content, location) in self.outputs.iter().filter(streamed).filter(|_| arguments.state.is_some())
        {
            let location = if matches!(location, Location::Standard(_)) {
                "standard output"
            } else {
                &location.to_string()
            };
            console::warning(&format!(
                "{location} cannot be exactly once: after a crash, the rows of `{}` since the last checkpoint are \
                 written again; a directory gets each row once",
                content.name()
            ));
        }
    }

    /// Whether rows may show on the terminal, typed there or printed by us or by the rest of a shell's pipeline.
    pub(super) fn shares_the_terminal(&self) -> bool {
        use std::io::IsTerminal;
        let is_standard = |location: &Location| matches!(location, Location::Standard(_));
        let redirected = |location: &Location| is_standard(location) && Path::new("/dev/stdout").is_file();
        self.outputs
            .iter()
            .any(|(_, location)| location.is_stream() && !redirected(location) && !is_null(location))
            || (self.inputs.values().flatten().any(is_standard) && std::io::stdin().is_terminal())
    }

    pub(super) fn job(&self, spec: &Spec, arguments: &RunArguments) -> Job {
        let cores = || thread::available_parallelism().map_or(1, NonZero::get);
        let mut job = Job {
            workers: arguments.workers.map_or_else(cores, usize::from),
            mode: match arguments {
                RunArguments { follow: true, .. } => Mode::Follow,
                RunArguments { keep_open: true, .. } => Mode::KeepOpen,
                _ => Mode::Finite,
            },
            state: arguments.state.clone(),
            checkpoint_interval: arguments.checkpoint_interval,
            dropped: arguments.drop.clone(),
            fail_on_late: arguments.fail_on_late,
            is_unsorted: arguments.unsorted,
            ..Job::default()
        };
        let files = FileOptions {
            idle_after: arguments.idle_after,
            given_up: arguments.drop.clone(),
            ..arguments.text.options()
        };
        for entry in self.input_names.entries() {
            let Some(locations) = self.inputs.get(&entry.target) else { continue };
            let input = || input(entry.name(), locations.clone(), files.clone());
            match &entry.target {
                InputTarget::Source(id) => job.sources.extend([(id.clone(), input())]),
                InputTarget::Table(path) => {
                    let joiners = spec.computations.iter().flat_map(|computation| &computation.joiners);
                    let joiners = joiners.filter(|joiner| joiner.path == *path);
                    job.tables.extend(joiners.map(|joiner| (joiner.name.clone(), input())));
                }
            }
        }
        job.outputs.extend(self.outputs.iter().map(|(content, location)| Output {
            content: content.clone(),
            place: location.to_string(),
            open: sink(
                location.clone(),
                FileOptions {
                    partition_by: match content {
                        Content::Stream(stream) => self.partitions.get(stream).cloned().unwrap_or_default(),
                        _ => Vec::new(),
                    },
                    ..arguments.text.options()
                },
            ),
        }));
        job
    }
}

/// A stream that a handler reads under a wrong name has no producer, and so becomes an input.
fn misspelt_stream(spec: &Spec, input: &str) -> Option<String> {
    let others = spec.streams.iter().map(|stream| stream.id.as_str()).filter(|stream| *stream != input);
    let near = nearest(input, &others.collect::<Vec<_>>())?;
    Some(format!("\n`{input}` is an input because no handler emits it; did you mean the stream `{near}`?"))
}

fn is_null(location: &Location) -> bool {
    matches!(location, Location::Files(files) if files.path == Path::new("/dev/null"))
}

pub(super) fn input(name: &str, locations: Vec<Location>, options: FileOptions) -> Input {
    Input {
        name: name.to_owned(),
        open: Box::new(move |context| connector::open_source(&locations, &options, context)),
    }
}

pub(super) fn sink(location: Location, options: FileOptions) -> OpenSink {
    Box::new(move |context| connector::open_sink(&location, &options, context))
}
