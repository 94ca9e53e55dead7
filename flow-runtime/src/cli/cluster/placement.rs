//! Where a pipeline goes on a cluster, from flags or from the `inputs` and `outputs` of a config.

use std::ffi::OsString;

use flow_core::names::list;
use flow_core::spec::Spec;
use flow_core::yson::{Entry, Node};

use crate::app::{InputTarget, Names};
use crate::companion::launch::paths::{PLACEHOLDER, PathKey, PathRole, is_queue_sink};
use crate::engine::Content;
use crate::error::Error;
use crate::operator::Pipeline;

const CLUSTER_PLACEHOLDER: &str = "my_cluster";

#[derive(clap::Args)]
pub(in crate::cli) struct Placement {
    /// The cluster's name, or the address of its HTTP proxy
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// The pipeline's node; its consumers, producer and state tables get paths that begin the same
    #[arg(long, value_name = "//PATH")]
    path: Option<String>,

    /// The pool in which to start the controller and the workers
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,

    /// How many workers to start [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..))]
    workers: Option<i64>,

    /// Read an input from this queue, or look rows up in this table
    #[arg(long, short, value_name = "NAME=//PATH")]
    input: Vec<OsString>,

    /// Write a stream to this queue, or keep an external state in this table
    #[arg(long, short, value_name = "NAME=//PATH")]
    output: Vec<OsString>,
}

/// What a path is given for.
#[derive(PartialEq)]
enum PathTarget {
    Input(InputTarget),
    Stream(String),
}

struct NamedPath {
    name: String,
    target: PathTarget,
    path: String,
}

impl Placement {
    pub(in crate::cli) fn is_given(&self) -> bool {
        let Self { cluster, path, pool, workers, input, output } = self;
        cluster.is_some()
            || path.is_some()
            || pool.is_some()
            || workers.is_some()
            || input.len() + output.len() > 0
    }

    /// `check --cluster` needs no name.
    pub(super) fn cluster(&self) -> Option<&str> {
        self.cluster.as_deref().filter(|name| !name.is_empty())
    }

    /// Writes the places into the spec, which must then have no placeholder left. If none are given, the spec stays as
    /// it is, but one from the code cannot be launched so.
    pub(super) fn apply(&self, mut pipeline: Pipeline, is_launch: bool) -> Result<Pipeline, Error> {
        let (spec, mut config) = (&pipeline.spec, pipeline.spec.document.clone());
        let mut named = self.named_paths(spec, &mut config)?;
        let names_cluster = config.get("cluster_url").and_then(Node::as_str) != Some(CLUSTER_PLACEHOLDER);
        let has_flags = self.cluster().or(self.path.as_deref()).or(self.pool.as_deref()).is_some();
        let is_wanted = pipeline.is_generated() && (is_launch || names_cluster);
        if !is_wanted && !has_flags && self.workers.is_none() && named.is_empty() {
            return Ok(pipeline);
        }
        let mut missing = self.write_settings(&mut config)?;
        add_sinks(spec, &named, &mut config);
        let spec = reread(config)?;
        let (mut config, keys) = (spec.document.clone(), PathKey::all(&spec));
        if let Some(unused) =
            named.iter().find(|it| keys.iter().all(|key| target(key).as_ref() != Some(&it.target)))
        {
            return Err(not_stored(&unused.name));
        }

        let root = config.get("path").and_then(Node::as_str).unwrap_or_default().to_owned();
        let is_open =
            |key: &PathKey<'_>| key.read(&spec.document).is_none_or(|it| it.path.starts_with(PLACEHOLDER));
        for key in keys.iter().filter(|key| matches!(key.role, PathRole::State(_)) && is_open(key)) {
            // As a named path, it also reaches the joiners of that table.
            let path = format!("{root}{}", escape(&key.owner.replace('/', "_")));
            named.splice(..0, target(key).map(|target| NamedPath { name: String::new(), target, path }));
        }
        for key in &keys {
            match (named.iter().rfind(|it| target(key).as_ref() == Some(&it.target)), key.role) {
                (Some(named), _) => key.write(&mut config, &named.path),
                _ if !is_open(key) => {}
                // Two sources of one queue that shared a consumer would move each other's offsets.
                (_, PathRole::Consumer) => {
                    key.write(&mut config, &format!("{root}_{}_consumer", key.computation.id))
                }
                (_, PathRole::Producer) => key.write(&mut config, &format!("{root}_producer")),
                _ => missing.extend(flag_for(&spec, key).filter(|flag| !missing.contains(flag))),
            }
        }
        if !missing.is_empty() {
            return Err(Error::Usage(format!(
                "on a cluster the pipeline also needs {}\n  A --config can say the same, with `cluster_url`, `path`, \
                 `vanilla`, `inputs` and `outputs`; `spec > pipeline.yson` writes a whole one to edit",
                list(missing)
            )));
        }
        pipeline.spec = reread(config)?;
        Ok(pipeline)
    }

    /// Returns the flags that are still needed.
    fn write_settings(&self, config: &mut Node) -> Result<Vec<String>, Error> {
        let mut missing = Vec::new();
        let text = |keys: &[&str]| config.at(keys).and_then(Node::as_str).map(str::to_owned);
        let (cluster, path, pool) = (text(&["cluster_url"]), text(&["path"]), text(&["vanilla", "pool"]));
        match self.cluster() {
            Some(cluster) => *config.entry("cluster_url") = cluster.into(),
            None if cluster.is_none_or(|it| it == CLUSTER_PLACEHOLDER) => {
                missing.push("--cluster NAME".to_owned())
            }
            None => {}
        }
        match &self.path {
            Some(path) => *config.entry("path") = literal_path("--path", path)?.into(),
            None if path.is_none_or(|it| it.starts_with(PLACEHOLDER)) => {
                missing.push("--path //PATH".to_owned())
            }
            None => {}
        }
        match &self.pool {
            Some(pool) => {
                *config.entry("vanilla").entry("enable") = true.into();
                *config.entry("vanilla").entry("pool") = pool.as_str().into();
            }
            None if pool.is_some_and(|it| it == "my_pool") => missing.push("--pool NAME".to_owned()),
            None => {}
        }
        if let Some(count) = self.workers {
            *config.entry("vanilla").entry("worker").entry("count") = count.into();
        }
        Ok(missing)
    }

    /// Takes `inputs` and `outputs` out of the config. The flags come after them, and a later path wins.
    fn named_paths(&self, spec: &Spec, config: &mut Node) -> Result<Vec<NamedPath>, Error> {
        let (inputs, outputs, mut named) = (Names::inputs(spec), Names::outputs(spec), Vec::new());
        let mut add = |name: &str, target, path: &std::ffi::OsStr| {
            let path =
                path.to_str().ok_or_else(|| Error::Usage(format!("the path of `{name}` is not UTF-8")))?;
            named.push(NamedPath { name: name.to_owned(), target, path: literal_path(name, path)? });
            Ok::<_, Error>(())
        };
        for argument in take_arguments(config, "inputs")?.iter().chain(&self.input) {
            let (entry, path) = inputs.split(argument)?;
            add(entry.name(), PathTarget::Input(entry.target.clone()), path)?;
        }
        for argument in take_arguments(config, "outputs")?.iter().chain(&self.output) {
            let (entry, path) = outputs.split(argument)?;
            let target = match &entry.target {
                Content::Stream(stream) => Some(PathTarget::Stream(stream.clone())),
                Content::Rejects => None,
                Content::State { computation, state } => {
                    let mut states = spec.computation(computation).into_iter().flat_map(|it| &it.states);
                    let table = states.find(|it| it.name == *state).and_then(|it| it.path.clone());
                    table.map(|table| PathTarget::Input(InputTarget::Table(table)))
                }
            };
            add(entry.name(), target.ok_or_else(|| not_stored(entry.name()))?, path)?;
        }
        Ok(named)
    }
}

fn not_stored(name: &str) -> Error {
    Error::Usage(format!("`{name}` takes no path: only a queue, a joined table or an external state has one"))
}

fn take_arguments(config: &mut Node, key: &str) -> Result<Vec<OsString>, Error> {
    let Some(node) = config.as_map_mut().and_then(|map| map.remove(key)) else { return Ok(Vec::new()) };
    let argument = |it: &Entry| Some(OsString::from(format!("{}={}", it.name(), it.node.as_str()?)));
    let arguments = node.as_map().and_then(|map| map.entries.iter().map(argument).collect());
    arguments.ok_or_else(|| {
        Error::Usage(format!("`{key}` must map names to paths, as in `{{request = \"//home/queue\"}}`"))
    })
}

/// The path that means just this text to a cluster.
fn literal_path(what: &str, text: &str) -> Result<String, Error> {
    let path = text.trim_end_matches('/');
    path.starts_with("//").then(|| escape(path)).ok_or_else(|| {
        Error::Usage(format!(
            "{what}: `{text}` is not a path on a cluster, which starts with `//`; to use files on this machine, use `run`"
        ))
    })
}

/// Unescaped, these characters would select attributes, links, children, rows or columns.
fn escape(text: &str) -> String {
    text.chars().flat_map(|it| "\\@&*[{".contains(it).then_some('\\').into_iter().chain([it])).collect()
}

fn target(key: &PathKey<'_>) -> Option<PathTarget> {
    Some(match key.role {
        PathRole::Input => PathTarget::Input(InputTarget::Source(key.computation.id.clone())),
        PathRole::State(table) => PathTarget::Input(InputTarget::Table(table.to_owned())),
        PathRole::Lookup(joiner) => PathTarget::Input(InputTarget::Table(joiner.path.clone())),
        PathRole::Output(sink) => PathTarget::Stream(sink.inputs.first()?.clone()),
        PathRole::Consumer | PathRole::Producer => return None,
    })
}

fn flag_for(spec: &Spec, key: &PathKey<'_>) -> Option<String> {
    Some(match target(key)? {
        PathTarget::Stream(stream) => format!("--output {stream}=//PATH"),
        PathTarget::Input(input) => {
            format!("--input {}=//PATH", Names::inputs(spec).entries().find(|it| it.target == input)?.name())
        }
    })
}

/// Gives a queue sink to each named stream that has none.
fn add_sinks(spec: &Spec, named: &[NamedPath], config: &mut Node) {
    for NamedPath { target, .. } in named {
        let PathTarget::Stream(stream) = target else { continue };
        let Some(producer) = spec.producer(stream) else { continue };
        if producer.sinks.iter().any(|sink| is_queue_sink(sink) && sink.inputs.contains(stream)) {
            continue;
        }
        let mut id = stream.clone();
        while producer.sinks.iter().any(|sink| sink.id == id) {
            id.push('_');
        }
        *config.entry("spec").entry("computations").entry(&producer.id).entry("sinks").entry(&id) =
            Node::map([
                ("sink_class_name", "NYT::NFlow::TAsyncQueueSink".into()),
                ("input_stream_ids", Node::list([stream.as_str()])),
            ]);
    }
}

fn reread(config: Node) -> Result<Spec, Error> {
    let (spec, diagnostics) = Spec::from_document(config);
    let errors: Vec<_> = diagnostics.errors().map(ToString::to_string).collect();
    spec.ok_or_else(|| Error::Usage(errors.join("\n")))
}
