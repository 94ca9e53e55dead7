//! Where a spec names the queues and tables of a cluster.

use flow_core::spec::{Computation, Joiner, RichPath, Sink, Spec, is_class};
use flow_core::yson::{Node, Span};

/// How the paths begin that a spec from the code has in place of real ones.
pub(crate) const PLACEHOLDER: &str = "//path/to/";

/// What a path is for.
#[derive(Clone, Copy)]
pub(crate) enum PathRole<'a> {
    Input,
    Consumer,
    Output(&'a Sink),
    Producer,
    /// It has the table as the model knows it.
    State(&'a str),
    Lookup(&'a Joiner),
}

/// A key of the spec that must hold a path.
pub(crate) struct PathKey<'a> {
    pub computation: &'a Computation,
    section: &'static str,
    /// The name of the source, sink, state or joiner.
    pub owner: &'a str,
    pub key: &'static str,
    pub role: PathRole<'a>,
}

/// Whether a sink writes to a YTsaurus queue.
pub(crate) fn is_queue_sink(sink: &Sink) -> bool {
    has_producer(sink) || is_class(&sink.class, "TSyncQueueSink")
}

fn has_producer(sink: &Sink) -> bool {
    ["TAsyncQueueSink", "TAsyncMultiClusterQueueSink"].iter().any(|class| is_class(&sink.class, class))
}

impl<'a> PathKey<'a> {
    /// Those of upstream's queue and table classes, each queue before its consumer or producer. Other classes have
    /// parameters of their own.
    pub(crate) fn all(spec: &'a Spec) -> Vec<Self> {
        let mut all = Vec::new();
        for computation in &spec.computations {
            let mut add =
                |section, owner, key, role| all.push(Self { computation, section, owner, key, role });
            for source in computation.sources.iter().filter(|source| is_class(&source.class, "TQueueSource"))
            {
                add("source_streams", &source.id, "queue_path", PathRole::Input);
                add("source_streams", &source.id, "consumer_path", PathRole::Consumer);
            }
            for sink in computation.sinks.iter().filter(|sink| is_queue_sink(sink)) {
                add("sinks", &sink.id, "queue_path", PathRole::Output(sink));
                if has_producer(sink) {
                    add("sinks", &sink.id, "producer_path", PathRole::Producer);
                }
            }
            for state in &computation.states {
                if let Some(table) = &state.path {
                    add("external_state_managers", &state.name, "path", PathRole::State(table));
                }
            }
            for joiner in &computation.joiners {
                let keys = ["spec", "computations", &computation.id, "external_state_joiners", &joiner.name];
                let class = ["external_state_joiner_class_name", "class_name"]
                    .iter()
                    .find_map(|key| spec.document.at(&keys)?.get(key)?.as_str());
                if class.is_none_or(|class| is_class(class, "TSimpleExternalStateJoiner")) {
                    add("external_state_joiners", &joiner.name, "path", PathRole::Lookup(joiner));
                }
            }
        }
        all
    }

    fn keys(&self) -> [&str; 7] {
        ["spec", "computations", &self.computation.id, self.section, self.owner, "parameters", self.key]
    }

    pub(crate) fn read<'n>(&self, config: &'n Node) -> Option<RichPath<'n>> {
        RichPath::of(config.at(&self.keys())?)
    }

    /// Another path of the same source or sink.
    pub(super) fn beside(&self, key: &'static str) -> Self {
        Self { key, ..*self }
    }

    pub(crate) fn write(&self, config: &mut Node, path: &str) {
        *self.keys().iter().fold(config, |node, key| node.entry(key)) = path.into();
    }

    pub(super) fn span(&self) -> Span {
        self.computation.locate(&self.keys()[3..])
    }
}
