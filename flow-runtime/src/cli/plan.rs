//! From the arguments of `run` to the engine's job. Every wrong call is caught here, before anything is read.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::num::NonZero;
use std::path::Path;
use std::thread;

use flow_core::spec::Spec;

use super::args::RunArguments;
use super::console;
use super::names::{Feed, Names};
use crate::connector::source::Mode;
use crate::connector::{self, FileOptions, KafkaOptions, Place, Topic};
use crate::engine::{Content, Input, Job, OpenSink, Output};
use crate::error::Error;

/// Where a run reads and writes.
pub(super) struct Plan {
    inputs: BTreeMap<Feed, Vec<Place>>,
    outputs: Vec<(Content, Place)>,
    input_names: Names<Feed>,
    output_names: Names<Content>,
}

impl Plan {
    pub(super) fn new(spec: &Spec, arguments: &RunArguments, config: Option<&Path>) -> Result<Self, Error> {
        let mut plan = Self::from_flags(spec, arguments)?;
        plan.add_declared_topics(spec)?;
        plan.prepare_topics(&arguments.kafka)?;
        plan.require_inputs()?;
        plan.check_places(arguments, config)?;
        Ok(plan)
    }

    fn from_flags(spec: &Spec, arguments: &RunArguments) -> Result<Self, Error> {
        let (input_names, output_names) = (Names::inputs(spec), Names::outputs(spec));
        let mut inputs = BTreeMap::<_, Vec<_>>::new();
        for argument in &arguments.input {
            let (entry, place) = input_names.resolve(argument)?;
            inputs.entry(entry.target.clone()).or_default().push(place);
        }
        let mut outputs = Vec::new();
        for argument in &arguments.output {
            let (entry, place) = output_names.resolve(argument)?;
            outputs.push((entry.target.clone(), place));
        }
        outputs.extend(arguments.rejects.clone().map(|place| (Content::Rejects, place)));
        Ok(Self { inputs, outputs, input_names, output_names })
    }

    /// The spec's own Kafka sources and sinks, where no flag stands in for them.
    fn add_declared_topics(&mut self, spec: &Spec) -> Result<(), Error> {
        let flagged: Vec<_> = self.outputs.iter().map(|(content, _)| content.clone()).collect();
        for computation in &spec.computations {
            if let Entry::Vacant(input) = self.inputs.entry(Feed::Source(computation.id.clone()))
                && let Some(topic) =
                    computation.sources.first().and_then(|source| Topic::of_source(spec, source))
            {
                input.insert(vec![Place::Kafka(topic?.into())]);
            }
            for (sink, stream) in
                computation.sinks.iter().flat_map(|sink| sink.inputs.iter().map(move |it| (sink, it)))
            {
                let content = Content::Stream(stream.clone());
                if let Some(topic) = Topic::of_sink(spec, sink).filter(|_| !flagged.contains(&content)) {
                    let topic = topic?;
                    console::note(&format!("`{stream}` goes to {topic}, as the spec says"));
                    self.outputs.push((content, Place::Kafka(topic.into())));
                }
            }
        }
        Ok(())
    }

    fn prepare_topics(&mut self, options: &KafkaOptions) -> Result<(), Error> {
        let inputs = self.inputs.values_mut().flatten().map(|place| (place, true));
        inputs.chain(self.outputs.iter_mut().map(|(_, place)| (place, false))).try_for_each(
            |(place, is_input)| match place {
                Place::Kafka(topic) => topic.prepare(options, is_input),
                _ => Ok(()),
            },
        )
    }

    fn require_inputs(&self) -> Result<(), Error> {
        let missing = self.input_names.expected().filter(|entry| !self.inputs.contains_key(&entry.target));
        let flags: Vec<_> = missing.map(|entry| format!("--input {}=PLACE", entry.name())).collect();
        if flags.is_empty() {
            return Ok(());
        }
        Err(self.input_names.mistake(&format!(
            "the pipeline needs `{}`, where a PLACE is a file, a directory, a glob, or - for standard input",
            flags.join(" ")
        )))
    }

    fn check_places(&self, arguments: &RunArguments, config: Option<&Path>) -> Result<(), Error> {
        let inputs: Vec<_> = self.inputs.values().flatten().collect();
        let outputs: Vec<_> = self.outputs.iter().map(|(_, place)| place).chain(&arguments.summary).collect();
        connector::check_places(&inputs, &outputs)?;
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
        let streamed =
            |(content, place): &&(_, Place)| place.is_stream() && !matches!(content, Content::State { .. });
        for (content, place) in self.outputs.iter().filter(streamed).filter(|_| arguments.state.is_some()) {
            let place =
                if matches!(place, Place::Standard(_)) { "standard output" } else { &place.to_string() };
            console::warning(&format!(
                "{place} cannot be exactly once: after a crash, the rows of `{}` since the last checkpoint are \
                 written again; a directory gets each row once",
                content.name()
            ));
        }
    }

    /// Whether rows may show on the terminal, typed there or printed by us or by the rest of a shell's pipeline.
    pub(super) fn shares_the_terminal(&self) -> bool {
        use std::io::IsTerminal;
        let is_standard = |place: &Place| matches!(place, Place::Standard(_));
        let redirected = |place: &Place| is_standard(place) && Path::new("/dev/stdout").is_file();
        self.outputs.iter().any(|(_, place)| place.is_stream() && !redirected(place) && !is_null(place))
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
            ..arguments.files.clone()
        };
        for entry in self.input_names.entries() {
            let Some(places) = self.inputs.get(&entry.target) else { continue };
            let input = || input(entry.name(), places.clone(), files.clone());
            match &entry.target {
                Feed::Source(id) => job.sources.extend([(id.clone(), input())]),
                Feed::Table(path) => {
                    let joiners = spec.computations.iter().flat_map(|computation| &computation.joiners);
                    let joiners = joiners.filter(|joiner| joiner.path == *path);
                    job.tables.extend(joiners.map(|joiner| (joiner.name.clone(), input())));
                }
            }
        }
        job.outputs.extend(self.outputs.iter().map(|(content, place)| Output {
            content: content.clone(),
            place: place.to_string(),
            open: sink(place.clone(), arguments.files.clone()),
        }));
        job
    }
}

fn is_null(place: &Place) -> bool {
    matches!(place, Place::Files(files) if files.path == Path::new("/dev/null"))
}

pub(super) fn input(name: &str, places: Vec<Place>, options: FileOptions) -> Input {
    Input {
        name: name.to_owned(),
        open: Box::new(move |context| connector::open_source(&places, &options, context)),
    }
}

pub(super) fn sink(place: Place, options: FileOptions) -> OpenSink {
    Box::new(move |context| connector::open_sink(&place, &options, context))
}
