//! A computation of a config, with upstream's defaults filled in.

use std::collections::BTreeMap;

use crate::rows::{Columns, Key};
use crate::{Node, yson};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Transform,
    TransformSource,
    SwiftMap,
    SwiftSource,
}

pub struct Computation {
    pub id: String,
    /// As a worker sends it to the companion.
    pub spec: Node,
    pub kind: Kind,
    /// A passthrough runs in the worker, and copies columns by name.
    pub is_passthrough: bool,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub sources: Vec<String>,
    pub timers: Vec<String>,
    pub visitors: Vec<String>,
    /// For each output and timer stream, these are the streams that it may derive from.
    pub parents: BTreeMap<String, Vec<String>>,
    /// The columns of each input and output.
    pub streams: BTreeMap<String, Columns>,
    pub key: Key,
}

/// The items of the list at `path`, or the keys of the map.
pub fn names(node: &Node, path: &[&str]) -> Vec<String> {
    let Some(node) = node.at(path) else { return Vec::new() };
    match node.as_map() {
        Some(map) => map.entries.iter().map(|entry| entry.name().into_owned()).collect(),
        None => node.as_list().unwrap().iter().map(|item| item.as_str().unwrap().to_owned()).collect(),
    }
}

pub fn text<'a>(node: &'a Node, path: &[&str]) -> Option<&'a str> {
    node.at(path).map(|node| node.as_str().unwrap())
}

pub fn flag(node: &Node, path: &[&str], default: bool) -> bool {
    node.at(path).map_or(default, |node| node.as_bool().unwrap())
}

/// A duration, whose fraction of a second a worker drops.
pub fn seconds(node: &Node, path: &[&str]) -> u64 {
    node.at(path).map_or(0, |node| match node.as_str() {
        Some(text) => yson::duration::parse(text).unwrap().as_secs(),
        None => node.as_u64().unwrap() / 1000,
    })
}

impl Computation {
    pub fn read(config: &Node, id: &str) -> Self {
        let mut spec = config.at(&["spec", "computations", id]).unwrap().clone();
        let class = text(&spec, &["computation_class_name"]).unwrap();
        let kind = match class.strip_prefix("NYT::NFlow::").unwrap_or_default() {
            "NCompanion::TTransformCompanionComputation" | "TPassthroughComputation" => Kind::Transform,
            "NCompanion::TTransformOrderedSourceCompanionComputation" => Kind::TransformSource,
            "NCompanion::TSwiftMapCompanionComputation" | "TSwiftPassthroughComputation" => Kind::SwiftMap,
            "NCompanion::TSwiftOrderedSourceCompanionComputation"
            | "TSwiftPassthroughOrderedSourceComputation" => Kind::SwiftSource,
            _ => panic!("no class is registered as `{class}`"),
        };
        let is_passthrough = class.contains("Passthrough");
        let [inputs, outputs, sources, timers, visitors] = [
            "input_stream_ids",
            "output_stream_ids",
            "source_streams",
            "timer_streams",
            "key_visitor_streams",
        ]
        .map(|key| names(&spec, &[key]));

        let entering = [&inputs[..], &sources].concat();
        for (streams, default) in [(&timers, entering.clone()), (&outputs, [&entering[..], &timers].concat())]
        {
            for stream in streams {
                let parents = spec.entry("streams_dependency").entry(stream);
                if parents.is_entity() {
                    *parents = Node::list(default.clone());
                }
            }
        }
        let parents = |stream: String| (stream.clone(), names(&spec, &["streams_dependency", &stream]));
        let columns = |stream: &String| {
            let schema = config.at(&["spec", "streams", stream, "schema"]);
            (stream.clone(), Columns::new(schema.unwrap_or_else(|| panic!("`{stream}` has no schema"))))
        };
        Self {
            id: id.to_owned(),
            parents: names(&spec, &["streams_dependency"]).into_iter().map(parents).collect(),
            streams: inputs.iter().chain(&outputs).map(columns).collect(),
            key: Key::new(spec.at(&["group_by_schema"])),
            spec,
            kind,
            is_passthrough,
            inputs,
            outputs,
            sources,
            timers,
            visitors,
        }
    }

    pub fn is_swift(&self) -> bool {
        matches!(self.kind, Kind::SwiftMap | Kind::SwiftSource)
    }

    pub fn is_source(&self) -> bool {
        matches!(self.kind, Kind::TransformSource | Kind::SwiftSource)
    }

    /// Sources, timers and visitors are named only within their computation.
    pub fn global(&self, stream: &str) -> String {
        if self.streams.contains_key(stream) { stream.to_owned() } else { format!("{}/{stream}", self.id) }
    }
}
