//! What a cluster needs in a config and a launch can work out by itself. What the user wrote is kept.

use flow_core::check::ParamKind;
use flow_core::spec::{Computation, MANAGER, Resource, ResourceRef, Spec, TimeType, is_class};
use flow_core::yson::{Node, Value};

use super::paths::{PathKey, PathRole};
use crate::operator::Pipeline;

pub(super) const MANAGER_CLASS: &str = "NYT::NFlow::NCompanion::TCompanionManager";

/// Upstream's classes other than those of computations, which reading a spec has already spelled out.
const CLASSES: [&str; 12] = [
    MANAGER_CLASS,
    "NYT::NFlow::NCompanion::TCompanionResource",
    "NYT::NFlow::TQueueSource",
    "NYT::NFlow::TSyncQueueSink",
    "NYT::NFlow::TAsyncQueueSink",
    "NYT::NFlow::TAsyncMultiClusterQueueSink",
    "NYT::NFlow::TKafkaClient",
    "NYT::NFlow::TKafkaSource",
    "NYT::NFlow::TKafkaSink",
    "NYT::NFlow::TAtLeastOnceKafkaSink",
    "NYT::NFlow::TSimpleExternalStateManager",
    "NYT::NFlow::TSimpleExternalStateJoiner",
];

pub(super) fn config(pipeline: &Pipeline) -> Node {
    let spec = &pipeline.spec;
    let mut config = pipeline.linked.filled(spec);
    // `flow_server` requires the key, and takes `#` for the cluster's default role.
    config.entry("proxy_role");
    full_class_names(config.entry("spec"));
    queue_clusters(spec, &mut config);
    resources(pipeline, config.entry("spec"));
    for computation in &spec.computations {
        timer_watches(computation, config.entry("spec").entry("computations").entry(&computation.id));
    }
    config
}

pub(super) fn is_manager(resource: &Resource) -> bool {
    is_class(&resource.class, "TCompanionManager")
}

/// Whether a resource lives in the companion, which only workers have.
pub(super) fn needs_companion(spec: &Spec, used: &ResourceRef) -> bool {
    spec.resource(&used.id).is_some_and(|resource| is_manager(resource) || resource.is_companion())
}

fn set_default(node: &mut Node, key: &str, value: impl Into<Node>) {
    let node = node.entry(key);
    if node.is_entity() {
        *node = value.into();
    }
}

fn full_class_names(node: &mut Node) {
    let Value::Map(map) = &mut node.value else { return };
    for entry in map.entries.iter_mut().filter(|entry| entry.key != b"parameters") {
        let name =
            entry.node.as_str().filter(|name| entry.key.ends_with(b"class_name") && !name.contains("::"));
        match name.and_then(|name| CLASSES.into_iter().find(|class| is_class(class, name))) {
            Some(class) => entry.node = class.into(),
            None => full_class_names(&mut entry.node),
        }
    }
}

/// A table is on the pipeline's cluster by default, but a queue must name its own.
fn queue_clusters(spec: &Spec, config: &mut Node) {
    let Some(cluster) = spec.document.get("cluster_url").and_then(Node::as_str) else { return };
    for key in
        PathKey::all(spec).iter().filter(|key| !matches!(key.role, PathRole::State(_) | PathRole::Lookup(_)))
    {
        if let Some(path) = key.read(&spec.document).filter(|path| path.cluster().is_none()) {
            key.write(config, &path.or_on(cluster));
        }
    }
}

fn resources(pipeline: &Pipeline, node: &mut Node) {
    let spec = &pipeline.spec;
    let manager = spec.resources.iter().find(|it| is_manager(it)).map_or(MANAGER, |it| &it.id);
    let mut needs_manager = false;
    for computation in spec.computations.iter().filter(|it| it.has_handlers() || spec.reads_in_companion(it))
    {
        let used = node.entry("computations").entry(&computation.id).entry("required_resource_ids");
        needs_manager |= references(spec, &computation.resources, manager, used);
    }
    for resource in spec.resources.iter().filter(|resource| resource.is_companion()) {
        let node = node.entry("resources").entry(&resource.id);
        let class = resource_class(pipeline, resource).unwrap_or(&resource.id);
        set_default(node.entry("parameters"), "companion_resource_class", class);
        needs_manager |= references(spec, &resource.dependencies, manager, node.entry("dependencies"));
    }
    if needs_manager {
        set_default(node.entry("resources").entry(manager), "resource_class_name", MANAGER_CLASS);
    }
    if let Some(name) = pipeline.name.filter(|_| needs_manager || spec.resource(manager).is_some()) {
        choose_pipeline(name, node.entry("resources").entry(manager));
    }
}

/// A program that has several pipelines must be told which to serve. A wrapper's arguments may already say so.
fn choose_pipeline(name: &str, manager: &mut Node) {
    let entrypoint = manager.entry("parameters").entry("entrypoint");
    set_default(entrypoint, "args", Node::list([name]));
    if let Value::List(args) = &mut entrypoint.entry("args").value
        && !args.contains(&name.into())
    {
        args.insert(0, name.into());
    }
}

/// Adds the manager under the alias that a worker looks for, and keeps the controller from loading what lives in the
/// companion. Returns whether the manager was missing.
fn references(spec: &Spec, written: &[ResourceRef], manager: &str, node: &mut Node) -> bool {
    let is_missing = written.iter().all(|used| used.alias != MANAGER);
    if is_missing && manager != MANAGER {
        set_default(node.entry(manager), "alias", MANAGER);
    }
    let in_companion = written.iter().filter(|used| needs_companion(spec, used)).map(|used| used.id.as_str());
    for id in in_companion.chain(is_missing.then_some(manager)) {
        set_default(node.entry(id), "worker", true);
        set_default(node.entry(id), "controller", false);
    }
    is_missing
}

/// The `CLASS` of the type that handlers take a resource as.
fn resource_class(pipeline: &Pipeline, resource: &Resource) -> Option<&'static str> {
    pipeline.handlers.0.iter().zip(&pipeline.linked.names).find_map(|(handler, names)| {
        let computation = pipeline.spec.computation(handler.info.computation)?;
        let alias = &computation.resources.iter().find(|used| used.id == resource.id)?.alias;
        let mut params = handler.info.params.iter().zip(names);
        let (param, _) =
            params.find(|(param, names)| param.ty.kind == ParamKind::Resource && names.contains(alias))?;
        param.ty.resource_class
    })
}

/// By default a timer stream watches all that it depends on. One that depends on itself would then wait for a
/// watermark that its own timers hold back.
fn timer_watches(computation: &Computation, node: &mut Node) {
    for timer in computation.timers.iter().filter(|it| it.time_type == TimeType::Event) {
        if computation.may_derive(&timer.id, &timer.id) {
            let node = node.entry("timer_streams").entry(&timer.id);
            if node.at(&["streams_with_delays"]).is_none() {
                set_default(node, "streams", Node::list(timer.watches.iter().map(|(id, _)| id.as_str())));
            }
        }
    }
}
