//! The typed model. Defaults are filled in, and keys that only tune a cluster are left out.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{KeySchema, Kind};
use crate::event_time::TimeFormat;
use crate::schema::Schema;
use crate::yson::{Node, Span};

/// The key of a computation's `parameters` for what only this runtime reads. A cluster passes it on unread.
pub const EXTENSIONS: &str = "flow_rust";

/// A valid pipeline config.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spec {
    /// The whole config, with legacy forms rewritten as a cluster needs them.
    pub document: Node,
    /// In the spec's order.
    pub computations: Vec<Computation>,
    /// Every stream between computations, whether or not `streams` lists it.
    pub streams: Vec<Stream>,
    /// In the spec's order.
    pub resources: Vec<Resource>,
}

impl Spec {
    /// The computation of that id.
    pub fn computation(&self, id: &str) -> Option<&Computation> {
        self.computations.iter().find(|computation| computation.id == id)
    }

    /// The schema that the spec declares for a stream.
    pub fn schema(&self, stream: &str) -> Option<&Schema> {
        self.streams.iter().find(|declared| declared.id == stream)?.schema.as_ref()
    }

    /// The computation that emits a stream.
    pub fn producer(&self, stream: &str) -> Option<&Computation> {
        self.computations.iter().find(|computation| computation.outputs.iter().any(|output| output == stream))
    }

    /// The computations that read a stream.
    pub fn consumers<'a>(&'a self, stream: &'a str) -> impl Iterator<Item = &'a Computation> {
        self.computations
            .iter()
            .filter(move |computation| computation.inputs.iter().any(|input| input == stream))
    }

    /// The resource of that id.
    pub fn resource(&self, id: &str) -> Option<&Resource> {
        self.resources.iter().find(|resource| resource.id == id)
    }
}

/// A stream between computations.
#[derive(Clone, Debug)]
pub struct Stream {
    /// Its name.
    pub id: String,
    /// `None` when the spec leaves it to the code.
    pub schema: Option<Schema>,
}

/// An entry of `resources`.
#[derive(Clone, Debug)]
pub struct Resource {
    /// Its name.
    pub id: String,
    /// `resource_class_name`.
    pub class: String,
    /// A map.
    pub parameters: Node,
    /// A map.
    pub dynamic_parameters: Node,
    /// The resources that it is built from.
    pub dependencies: Vec<ResourceRef>,
}

impl Resource {
    /// Whether it is an object that the app builds.
    pub fn is_companion(&self) -> bool {
        super::class::short(&self.class) == "TCompanionResource"
    }

    /// `companion_resource_class`: which of the app's types it is.
    pub fn companion_class(&self) -> Option<&str> {
        self.parameters.get("companion_resource_class")?.as_str()
    }
}

/// A use of a resource.
#[derive(Clone, Debug)]
pub struct ResourceRef {
    /// The resource's id.
    pub id: String,
    /// What its user calls it; the id when the spec gives no alias.
    pub alias: String,
}

/// One stage of the pipeline, with its static and dynamic settings.
#[derive(Clone, Debug)]
pub struct Computation {
    /// What handlers are matched by.
    pub id: String,
    /// From its class, or from its streams when the class is not a built-in one.
    pub kind: Kind,
    /// Whether it copies rows by itself, with no handlers.
    pub passthrough: bool,
    /// Whether it runs a C++ function that only a cluster has, with no handlers.
    pub native: bool,
    /// `input_stream_ids`.
    pub inputs: Vec<String>,
    /// `output_stream_ids`.
    pub outputs: Vec<String>,
    /// `source_streams`.
    pub sources: Vec<Connector>,
    /// `sinks`.
    pub sinks: Vec<Sink>,
    /// `group_by_schema`.
    pub key: KeySchema,
    /// For each input stream that has other names for the key's plain columns: those names, in the key's order.
    pub key_fields: BTreeMap<String, Vec<String>>,
    /// Whether its key is there only because a cluster needs one, so that any worker may handle any row.
    pub is_map: bool,
    /// In a cluster's job: for each output stream, the columns to fill from others, each after its original.
    pub copies: BTreeMap<String, Vec<(String, String)>>,
    /// In a cluster's job that stands in for a passthrough source: the assigner that the cluster could not apply.
    pub own_assigner: Option<Assigner>,
    /// The window that its handlers have, as a [`WindowShape`](crate::window::WindowShape) shows itself.
    pub window: Option<String>,
    /// `timer_streams`.
    pub timers: Vec<TimerStream>,
    /// `key_visitor_streams`.
    pub visitors: Vec<Visitor>,
    /// `streams_dependency`: what each output and timer stream may derive from.
    pub dependencies: BTreeMap<String, Vec<String>>,
    /// Takes the event time of each output row from a column.
    pub assigner: Option<Assigner>,
    /// How far a source's watermark stays behind its largest event time.
    pub out_of_orderness_bound: Duration,
    /// When a quiet partition stops holding the watermark back.
    pub idle_partitions: Option<IdlePartitions>,
    /// Streams whose watermark, less the delay, a record waits for.
    pub read_delays: Vec<(String, Duration)>,
    /// Internal states, then external ones.
    pub states: Vec<StateDecl>,
    /// `external_state_joiners`.
    pub joiners: Vec<Joiner>,
    /// `required_resource_ids`.
    pub resources: Vec<ResourceRef>,
    /// Whether an output of a Swift map may have several parents.
    pub relaxed_batching: bool,
    /// A map.
    pub parameters: Node,
    /// A map.
    pub dynamic_parameters: Node,
    /// At least 1.
    pub max_rows_per_batch: usize,
    /// At least 1.
    pub max_bytes_per_batch: usize,
    /// The static spec as written, for pointing at its parts.
    pub(crate) node: Node,
    /// Where the id is written.
    pub(crate) span: Span,
}

impl Computation {
    /// Whether its work is done by the app's handlers.
    pub fn has_handlers(&self) -> bool {
        !self.passthrough && !self.native
    }

    /// Whether a state or a timer stream of this name is the one that its windows are built on.
    pub fn keeps_windows_in(&self, name: &str) -> bool {
        self.window.is_some() && name == crate::window::OPEN_WINDOWS
    }

    /// The key's plain columns, under the names that they have in an input stream.
    pub fn key_in(&self, stream: &str) -> Schema {
        let mut key = self.key.plain();
        for (column, name) in key.columns.iter_mut().zip(self.key_fields.get(stream).into_iter().flatten()) {
            column.name.clone_from(name);
        }
        key
    }

    /// The streams that `streams_dependency` lets `stream` derive from.
    pub(crate) fn parents(&self, stream: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.dependencies.get(stream).into_iter().flatten().map(String::as_str)
    }

    /// Whether `streams_dependency` lets `stream` derive from `parent`.
    pub fn may_derive(&self, stream: &str, parent: &str) -> bool {
        self.parents(stream).any(|allowed| allowed == parent)
    }

    /// Each stream that it reads, keeps or emits, after the key that declares it.
    pub(crate) fn local_streams(&self) -> impl Iterator<Item = (&'static str, &str)> + Clone {
        let inputs = self.inputs.iter().map(|id| ("input_stream_ids", id.as_str()));
        inputs
            .chain(self.sources.iter().map(|source| ("source_streams", source.id.as_str())))
            .chain(self.timers.iter().map(|timer| ("timer_streams", timer.id.as_str())))
            .chain(self.visitors.iter().map(|visitor| ("key_visitor_streams", visitor.id.as_str())))
            .chain(self.outputs.iter().map(|id| ("output_stream_ids", id.as_str())))
    }
}

/// An entry of `source_streams`.
#[derive(Clone, Debug)]
pub struct Connector {
    /// The source stream's name.
    pub id: String,
    /// `source_class_name`.
    pub class: String,
    /// A map.
    pub parameters: Node,
    /// A map.
    pub dynamic_parameters: Node,
}

/// An entry of `sinks`.
#[derive(Clone, Debug)]
pub struct Sink {
    /// Its name.
    pub id: String,
    /// `sink_class_name`.
    pub class: String,
    /// The outputs of its computation that it writes.
    pub inputs: Vec<String>,
    /// A map.
    pub parameters: Node,
    /// A map.
    pub dynamic_parameters: Node,
}

/// An entry of `timer_streams`.
#[derive(Clone, Debug)]
pub struct TimerStream {
    /// Its name.
    pub id: String,
    /// What a trigger is compared with.
    pub time_type: TimeType,
    /// Whether timers with one key and trigger are one timer.
    pub deduplicate: bool,
    /// The streams whose watermarks fire it, each less its delay. Never itself.
    pub watches: Vec<(String, Duration)>,
}

/// The clock of a timer stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeType {
    /// Event watermarks.
    Event,
    /// System watermarks.
    System,
    /// The wall clock.
    Current,
}

/// An entry of `key_visitor_streams`.
#[derive(Clone, Debug)]
pub struct Visitor {
    /// Its name.
    pub id: String,
    /// The internal and external states whose keys it sweeps; `None` for all.
    pub names: Option<Vec<String>>,
    /// How long one sweep takes.
    pub period: Duration,
    /// Whether a whole sweep follows the end of the inputs.
    pub full_final_pass: bool,
}

/// `event_timestamp_assigner`.
#[derive(Clone, Debug)]
pub struct Assigner {
    /// A column of every output stream.
    pub column: String,
    /// How the column spells a time.
    pub format: TimeFormat,
    /// Whether an event time is lowered to the row's system time.
    pub limit_by_system_timestamp: bool,
}

/// `idle_partitions`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IdlePartitions {
    /// How long a partition must have been empty.
    pub duration: Duration,
    /// The largest share of partitions that may count as idle.
    pub max_ratio: f64,
}

/// A state that a computation writes.
#[derive(Clone, Debug)]
pub struct StateDecl {
    /// Starts with `/` for an external state.
    pub name: String,
    /// An external state's table, without the `<attributes>` before it.
    pub path: Option<String>,
}

/// A table that a computation looks rows up in.
#[derive(Clone, Debug)]
pub struct Joiner {
    /// Starts with `/`.
    pub name: String,
    /// The table, without the `<attributes>` before it.
    pub path: String,
    /// The key to look up, when it is not the computation's own.
    pub key_override: Option<KeySchema>,
    /// The streams whose rows are looked up; `None` for all.
    pub key_provider_streams: Option<Vec<String>>,
}

impl Joiner {
    /// Whether the rows of this stream are looked up.
    pub fn looks_up(&self, stream: &str) -> bool {
        self.key_provider_streams.as_ref().is_none_or(|streams| streams.iter().any(|id| id == stream))
    }
}
