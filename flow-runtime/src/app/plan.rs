//! From the options of a run to the engine's job. Every wrong call is caught here, before anything is read.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::OsStr;
use std::num::NonZero;
use std::sync::Arc;
use std::{mem, thread};

use flow_core::names::nearest;
use flow_core::spec::Spec;

use super::channel::{self, ReceiveQueue, SendQueue};
use super::names::{InputTarget, Names};
use super::options::{InputPlace, OutputPlace, RunOptions};
use crate::connector::input::Mode;
use crate::connector::{self, FileOptions, Location, Schemes, Topic, without_password};
use crate::engine::{Content, Input, Job, JobOutput, Monitor, OpenSink};
use crate::error::Error;
use crate::setting::{Setting, method_call};

/// Where a run reads and writes.
pub(crate) struct RunPlan {
    /// What is left of them once the places have been taken out.
    pub(super) options: RunOptions,
    pub monitor: Arc<Monitor>,
    pub inputs: BTreeMap<InputTarget, Vec<Location>>,
    pub outputs: Vec<(Content, Location)>,
    /// How many of the outputs the options have asked for. The spec names the others.
    pub chosen_outputs: usize,
    /// Each under the id of its source computation.
    senders: BTreeMap<String, Arc<SendQueue>>,
    receivers: Vec<(Content, Arc<ReceiveQueue>)>,
    /// The partition columns of streams.
    partitions: BTreeMap<String, Vec<String>>,
    input_names: Names<InputTarget>,
    output_names: Names<Content>,
}

impl RunPlan {
    pub(crate) fn new(spec: &Spec, options: RunOptions, schemes: &Schemes) -> Result<Self, Error> {
        let mut plan = Self {
            options,
            monitor: Arc::default(),
            inputs: BTreeMap::new(),
            outputs: Vec::new(),
            chosen_outputs: 0,
            senders: BTreeMap::new(),
            receivers: Vec::new(),
            partitions: BTreeMap::new(),
            input_names: Names::inputs(spec),
            output_names: Names::outputs(spec),
        };
        for (name, place) in mem::take(&mut plan.options.inputs) {
            plan.add_input(&name, place, schemes)?;
        }
        for (name, place) in mem::take(&mut plan.options.outputs) {
            plan.add_output(name.as_deref(), place, schemes)?;
        }
        for (name, columns) in mem::take(&mut plan.options.partitions) {
            plan.add_partitions(&name, columns)?;
        }
        plan.chosen_outputs = plan.outputs.len();
        plan.add_declared_topics(spec)?;
        plan.prepare_topics()?;
        plan.require_inputs(spec)?;
        plan.check_overlaps()?;
        Ok(plan)
    }

    fn add_input(&mut self, name: &str, place: InputPlace, schemes: &Schemes) -> Result<(), Error> {
        let call = match &place {
            InputPlace::Address(address) => with_address(Setting::Input, name, address),
            InputPlace::Value(_) => method_call("source", &[name]),
            InputPlace::Sender(_) => method_call("sender", &[name]),
        };
        let refuse = |reason| Err(Error::name(name, format!("{call}: {reason}")));
        let entry = self.input_names.named(name, &call)?;
        let is_sender = matches!(place, InputPlace::Sender(_));
        if self.is_sent(&entry.target) || is_sender && self.inputs.contains_key(&entry.target) {
            return refuse("a sender must be its input's only place; clone it to send from several threads");
        }
        let earlier = self.inputs.get(&entry.target).into_iter().flatten();
        let location = match (place, &entry.target) {
            (InputPlace::Address(address), _) => Location::parse_with(&address, schemes)?,
            (InputPlace::Value(attach), _) => {
                Location::Custom(match earlier.filter(|it| matches!(it, Location::Custom(_))).count() {
                    0 => attach(entry.name()),
                    count => attach(&format!("{} ({})", entry.name(), count + 1)),
                })
            }
            (InputPlace::Sender(_), InputTarget::Table(_)) => {
                return refuse("a joined table is read whole before the run starts; give it with .rows()");
            }
            (InputPlace::Sender(queue), InputTarget::Source(id)) => {
                self.senders.insert(id.clone(), queue);
                return Ok(());
            }
        };
        self.inputs.entry(entry.target.clone()).or_default().push(location);
        Ok(())
    }

    fn add_output(&mut self, name: Option<&str>, place: OutputPlace, schemes: &Schemes) -> Result<(), Error> {
        let call = |name| match &place {
            OutputPlace::Address(address) => with_address(Setting::Output, name, address),
            OutputPlace::Value(_) => method_call("sink", &[name]),
            OutputPlace::Receiver(_) => method_call("receiver", &[name]),
        };
        let entry = name.map(|name| self.output_names.named(name, &call(name))).transpose()?;
        let content = entry.map_or(Content::Rejects, |entry| entry.target.clone());
        match place {
            OutputPlace::Address(address) => {
                self.outputs.push((content, Location::parse_with(&address, schemes)?))
            }
            OutputPlace::Value(attach) => {
                let location = Location::Custom(attach(&format!("the sink of `{}`", content.name())));
                self.outputs.push((content, location));
            }
            OutputPlace::Receiver(queue) if self.receivers.iter().any(|(other, _)| *other == content) => {
                return Err(Error::name(&queue.name, format!("`{}` can have only one receiver", queue.name)));
            }
            OutputPlace::Receiver(queue) => self.receivers.push((content, queue)),
        }
        Ok(())
    }

    fn add_partitions(&mut self, name: &str, columns: Vec<String>) -> Result<(), Error> {
        let call = Setting::PartitionBy.given(&[name, &columns.join(",")]);
        let refuse = |reason: &str| Err(Error::name(name, format!("{call}: {reason}")));
        let content = &self.output_names.named(name, &call)?.target;
        let Content::Stream(stream) = content else { return refuse("only a stream can be partitioned") };
        if self.outputs.iter().all(|(written, _)| written != content) {
            return refuse(&format!("the stream has no {}", Setting::Output));
        }
        match self.partitions.insert(stream.clone(), columns) {
            Some(_) => refuse("it is given twice; list all the columns at once"),
            None => Ok(()),
        }
    }

    fn is_sent(&self, target: &InputTarget) -> bool {
        matches!(target, InputTarget::Source(id) if self.senders.contains_key(id))
    }

    /// The spec's own Kafka sources and sinks, where the options have nothing to stand in for them.
    fn add_declared_topics(&mut self, spec: &Spec) -> Result<(), Error> {
        let received = self.receivers.iter().map(|(content, _)| content);
        let chosen: Vec<_> =
            self.outputs.iter().map(|(content, _)| content).chain(received).cloned().collect();
        for computation in &spec.computations {
            if !self.senders.contains_key(&computation.id)
                && let Entry::Vacant(input) = self.inputs.entry(InputTarget::Source(computation.id.clone()))
                && let Some(topic) =
                    computation.sources.first().and_then(|source| Topic::of_source(spec, source))
            {
                input.insert(vec![Location::Kafka(topic?.into())]);
            }
            for (sink, stream) in
                computation.sinks.iter().flat_map(|sink| sink.inputs.iter().map(move |it| (sink, it)))
            {
                let content = Content::Stream(stream.clone());
                if let Some(topic) = Topic::of_sink(spec, sink).filter(|_| !chosen.contains(&content)) {
                    self.outputs.push((content, Location::Kafka(topic?.into())));
                }
            }
        }
        Ok(())
    }

    fn prepare_topics(&mut self) -> Result<(), Error> {
        let inputs = self.inputs.values_mut().flatten().map(|location| (location, true));
        inputs.chain(self.outputs.iter_mut().map(|(_, location)| (location, false))).try_for_each(
            |(location, is_input)| match location {
                Location::Kafka(topic) => topic.prepare(&self.options.kafka, is_input),
                _ => Ok(()),
            },
        )
    }

    fn require_inputs(&self, spec: &Spec) -> Result<(), Error> {
        let is_given = |target| self.inputs.contains_key(target) || self.is_sent(target);
        let missing: Vec<_> = self.input_names.expected().filter(|entry| !is_given(&entry.target)).collect();
        let Some(first) = missing.first() else { return Ok(()) };
        let hints: String = missing.iter().filter_map(|entry| misspelt_stream(spec, entry.name())).collect();
        let needed: Vec<_> =
            missing.iter().map(|entry| Setting::Input.given(&[entry.name(), "PLACE"])).collect();
        Err(Error::name(first.name(), self.input_names.with_choices(&format!(
            "the pipeline needs `{}`, where a PLACE is a file, a directory, a glob, or - for standard input{hints}",
            needed.join(" ")
        ))))
    }

    fn check_overlaps(&self) -> Result<(), Error> {
        let inputs: Vec<_> = self.inputs.values().flatten().collect();
        let outputs: Vec<_> =
            self.outputs.iter().map(|(_, location)| location).chain(&self.options.reserved).collect();
        connector::check_overlaps(&inputs, &outputs)?;
        for (content, location) in &self.outputs {
            let partition = self.partitions.get(content.name()).and_then(|it| location.sample_partition(it));
            connector::check_overlaps(&inputs, &Vec::from_iter(&partition))?;
        }
        let is_state = |content: &Content| matches!(content, Content::State { .. });
        connector::check_shared_tables(
            self.outputs.iter().map(|(it, place)| (it.name(), is_state(it), place)),
        )?;
        if let Some(config) = &self.options.config {
            connector::check_apart("config", config, &[], &outputs)?;
        }
        if let Some(state) = &self.options.state {
            connector::check_apart("state directory", state, &inputs, &outputs)?;
            let streams = self.outputs.iter().filter(|(content, _)| !is_state(content));
            connector::check_shared_topics(streams.map(|(content, place)| (content.name(), place)))?;
        }
        Ok(())
    }

    pub(crate) fn mode(&self) -> Mode {
        match self.options {
            RunOptions { follow: true, .. } => Mode::Follow,
            RunOptions { keep_open: true, .. } => Mode::KeepOpen,
            _ => Mode::Finite,
        }
    }

    /// Whether it follows an input that is no sender.
    pub(super) fn is_endless(&self) -> bool {
        self.options.follow && self.inputs.keys().any(|target| matches!(target, InputTarget::Source(_)))
    }

    pub(super) fn into_job(self, spec: &Spec) -> Job {
        let (options, cores) = (&self.options, || thread::available_parallelism().map_or(1, NonZero::get));
        let has_queues = !self.senders.is_empty() || !self.receivers.is_empty();
        let mut job = Job {
            workers: options.workers.unwrap_or_else(cores),
            mode: self.mode(),
            state: options.state.clone(),
            checkpoint_interval: options.checkpoint_interval,
            dropped: options.files.given_up.clone(),
            fail_on_late: options.fail_on_late,
            is_unsorted: options.unsorted,
            may_stop_early: has_queues && self.outputs.is_empty(),
            ..Job::default()
        };
        for entry in self.input_names.entries() {
            let of_locations =
                || Some(input(entry.name(), self.inputs.get(&entry.target)?.clone(), options.files.clone()));
            match &entry.target {
                InputTarget::Source(id) if let Some(queue) = self.senders.get(id).cloned() => {
                    job.senders.insert(id.clone(), queue.clone());
                    let open = Box::new(|context| channel::open_input(queue, context));
                    job.sources.insert(id.clone(), Input { name: entry.name().to_owned(), open });
                }
                InputTarget::Source(id) => {
                    job.sources.extend(of_locations().map(|input| (id.clone(), input)))
                }
                InputTarget::Table(path) => {
                    let joiners = spec.computations.iter().flat_map(|computation| &computation.joiners);
                    let joiners = joiners.filter(|joiner| joiner.path == *path);
                    job.tables
                        .extend(joiners.filter_map(|joiner| Some((joiner.name.clone(), of_locations()?))));
                }
            }
        }
        for (content, location) in self.outputs {
            let stream = if let Content::Stream(stream) = &content { Some(stream) } else { None };
            let partition_by =
                stream.and_then(|stream| self.partitions.get(stream)).cloned().unwrap_or_default();
            let (place, files) =
                (location.to_string(), FileOptions { partition_by, ..options.files.clone() });
            job.outputs.push(JobOutput { content, place, open: sink(location, files) });
        }
        for (content, queue) in self.receivers {
            let open = Box::new(|context| queue.open_output(context));
            job.outputs.push(JobOutput { content, place: "a receiver".to_owned(), open });
        }
        job
    }
}

/// How a message repeats the call that has given a name its place.
fn with_address(setting: Setting, name: &str, address: &OsStr) -> String {
    setting.given(&[name, &without_password(&address.to_string_lossy())])
}

/// A stream that a handler reads under a wrong name has no producer, and so becomes an input.
fn misspelt_stream(spec: &Spec, input: &str) -> Option<String> {
    let others = spec.streams.iter().map(|stream| stream.id.as_str()).filter(|stream| *stream != input);
    let near = nearest(input, &others.collect::<Vec<_>>())?;
    Some(format!("\n`{input}` is an input because no handler emits it; did you mean the stream `{near}`?"))
}

pub(crate) fn input(name: &str, locations: Vec<Location>, options: FileOptions) -> Input {
    Input {
        name: name.to_owned(),
        open: Box::new(move |context| connector::open_source(&locations, &options, context)),
    }
}

pub(crate) fn sink(location: Location, options: FileOptions) -> OpenSink {
    Box::new(move |context| connector::open_sink(&location, &options, context))
}
