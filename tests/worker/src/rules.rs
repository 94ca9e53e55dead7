//! What makes `flow_server` refuse a config, or a job fail as it starts.

use std::collections::{BTreeMap, BTreeSet};

use flow_runtime::__private::core::schema::ColumnType;

use crate::Node;
use crate::computation::{Computation, Kind, flag, names, text};

pub fn check(config: &Node, computations: &[Computation]) {
    for key in ["cluster_url", "path", "proxy_role"] {
        assert!(config.get(key).is_some(), "the config lacks `{key}`");
    }
    for computation in computations {
        check_kind(computation);
        check_streams(computation, computations);
        check_key(computation);
        check_resources(computation, config);
    }
    check_graph(computations);
}

fn check_kind(computation: &Computation) {
    let Computation { id, spec, inputs, sources, timers, visitors, .. } = computation;
    let has = |path: &[&str]| !names(spec, path).is_empty();
    if computation.is_source() {
        let is_keyed = !(inputs.is_empty() && timers.is_empty() && visitors.is_empty());
        assert!(sources.len() == 1 && !is_keyed, "`{id}` must read one source, and nothing else");
        assert!(!has(&["external_state_managers"]), "the source `{id}` has an external state");
    } else {
        let generator = spec.at(&["watermark_strategy", "watermark_generator"]);
        assert!(sources.is_empty() && generator.is_none(), "`{id}` is no source");
    }
    if computation.kind == Kind::SwiftMap {
        assert!(!has(&["sinks"]), "the Swift map `{id}` has a sink");
        let mut parents = computation.outputs.iter().flat_map(|output| &computation.parents[output]);
        assert!(parents.all(|parent| inputs.contains(parent)), "the Swift map `{id}` emits from timers");
    }
    assert!(!computation.is_passthrough || computation.outputs.len() == 1, "`{id}` needs one output");
    for visitor in visitors {
        let states = names(spec, &["key_visitor_streams", visitor, "names"]);
        assert!(states.iter().all(|name| name.starts_with('/')), "`{visitor}` names a state with no slash");
    }
}

fn check_streams(computation: &Computation, all: &[Computation]) {
    let Computation { id, spec, inputs, outputs, sources, timers, visitors, .. } = computation;
    let local = [&inputs[..], outputs, sources, timers, visitors].concat();
    assert_eq!(local.len(), BTreeSet::from_iter(&local).len(), "`{id}` uses a stream's id twice");
    for stream in &local {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
        assert!(stream.chars().all(is_allowed), "`{stream}` is not a valid id");
    }
    for stream in computation.streams.keys() {
        let producers = all.iter().filter(|other| other.outputs.contains(stream));
        assert_eq!(producers.count(), 1, "`{stream}` needs one producer");
    }
    for (stream, parents) in &computation.parents {
        assert!(outputs.contains(stream) || timers.contains(stream), "`{id}` does not produce `{stream}`");
        assert!(parents.iter().all(|parent| local.contains(parent)), "`{stream}` has an unknown parent");
        let may_loop = timers.contains(stream) && flag(spec, &["allow_timer_self_dependency"], false);
        assert!(may_loop || !parents.contains(stream), "`{stream}` of `{id}` depends on itself");
    }
}

fn check_key(computation: &Computation) {
    let Computation { id, key, .. } = computation;
    for input in &computation.inputs {
        let first = key.columns.all.first().map(|column| &column.ty);
        assert_eq!(first, Some(&ColumnType::Uint64), "the key of `{id}` must start with a required uint64");
        for column in &key.plain {
            let found = computation.streams[input].all.iter().find(|it| it.name == column.name);
            let fits = found.is_some_and(|found| found.ty == column.ty || found.ty == *column.ty.required());
            assert!(fits, "`{input}` cannot be grouped by `{}`", column.name);
            assert_ne!(*column.ty.required(), ColumnType::Double, "the key of `{id}` has a double");
        }
    }
}

fn check_resources(computation: &Computation, config: &Node) {
    let Computation { id, spec, .. } = computation;
    let required = names(spec, &["required_resource_ids"]);
    let has_manager = required.iter().any(|resource| resource == "CompanionManager");
    assert!(has_manager || computation.is_passthrough, "`{id}` does not require `CompanionManager`");
    for name in &required {
        let resource = config.at(&["spec", "resources", name]).expect("a required resource is declared");
        let on = |role| flag(spec, &["required_resource_ids", name, role], true);
        assert!(on("worker") && !on("controller"), "only workers have a companion to load `{name}` in");
        if text(resource, &["resource_class_name"]).unwrap().ends_with("::TCompanionResource") {
            let class = resource.at(&["parameters", "companion_resource_class"]);
            let manager = resource.at(&["dependencies", "CompanionManager"]);
            assert!(
                class.and(manager).is_some(),
                "`{name}` lacks its class, or its dependency on the manager"
            );
        }
    }
}

/// The graph of streams has no cycle, though that of computations may.
fn check_graph(computations: &[Computation]) {
    let mut waiting = BTreeMap::new();
    for computation in computations {
        for (stream, parents) in &computation.parents {
            let parents = parents.iter().filter(|parent| *parent != stream).map(|it| computation.global(it));
            waiting.insert(computation.global(stream), parents.collect::<Vec<_>>());
        }
    }
    while !waiting.is_empty() {
        let ready = waiting.iter().find(|(_, parents)| parents.iter().all(|it| !waiting.contains_key(it)));
        let ready = ready.unwrap_or_else(|| panic!("streams form a cycle: {waiting:?}")).0.clone();
        waiting.remove(&ready);
    }
}
