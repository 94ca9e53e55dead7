//! From an outline without mistakes to its YSON config.

use std::collections::BTreeSet;

use super::outline::{Declaration, Outline, READERS};
use crate::check::ParamKind;
use crate::key::{Expression, KeyColumn, KeySchema};
use crate::schema::{Column, ColumnType};
use crate::spec::{EXTENSIONS, Kind, MANAGER, PASSTHROUGH_SOURCE, key_schema_to_yson};
use crate::yson::{Node, duration};

pub(super) fn write(outline: &Outline<'_>) -> Node {
    let mut computations = Node::empty_map();
    let ids = outline.computations();
    for stream in outline.inputs() {
        let id = unused(format!("{stream}_reader"), |id| ids.contains(id));
        *computations.entry(&id) = reader(outline, stream);
    }
    for id in ids {
        *computations.entry(id) = computation(outline, id);
    }
    let vanilla = [
        ("enable", true.into()),
        ("pool", "my_pool".into()),
        ("worker", Node::map([("count", 1_i64.into())])),
    ];
    Node::map([
        ("spec", Node::map([("computations", computations), ("resources", resources(outline))])),
        ("cluster_url", "my_cluster".into()),
        ("path", "//path/to/pipeline".into()),
        ("vanilla", Node::map(vanilla)),
    ])
}

/// The name, with as many `_` after it as make it free.
fn unused(mut name: String, is_taken: impl Fn(&str) -> bool) -> String {
    while is_taken(&name) {
        name.push('_');
    }
    name
}

/// A source that copies an input to the stream of that name.
fn reader(outline: &Outline<'_>, stream: &str) -> Node {
    let mut node = Node::map([
        ("computation_class_name", PASSTHROUGH_SOURCE.into()),
        ("source_streams", source(&format!("{stream}_queue"), stream)),
        ("output_stream_ids", Node::list([stream])),
    ]);
    let readers = outline.named(stream, READERS);
    if let Some(time) = readers.iter().find_map(|reader| reader.event_time()) {
        *node.entry("watermark_strategy").entry("event_timestamp_assigner") =
            Node::map([("column", time.column.into()), ("format", time.format.name().into())]);
    }
    add_bound(&mut node, &readers);
    node
}

fn add_bound(source: &mut Node, entering: &[&Declaration<'_>]) {
    if entering.iter().any(|it| it.event_time().is_some()) {
        let bound = entering.iter().find_map(|it| it.event_time()?.out_of_order).unwrap_or_default();
        *source.entry("watermark_strategy").entry("watermark_generator").entry("out_of_orderness_bound") =
            duration::format(bound).into();
    }
}

fn source(id: &str, queue: &str) -> Node {
    let parameters = queue_paths(queue, "consumer");
    Node::map([(
        id,
        Node::map([("source_class_name", "NYT::NFlow::TQueueSource".into()), ("parameters", parameters)]),
    )])
}

/// `role` is `consumer` or `producer`.
fn queue_paths(queue: &str, role: &str) -> Node {
    let path = |name: &str| Node::from(format!("<cluster=my_cluster>//path/to/{name}"));
    Node::map([("queue_path".to_owned(), path(queue)), (format!("{role}_path"), path(role))])
}

fn computation<'a>(outline: &Outline<'a>, id: &'a str) -> Node {
    let outputs = outline.names(id, &[ParamKind::Output]);
    let mut node = Node::empty_map();
    if let Some(name) = outline.names(id, &[ParamKind::Record]).first() {
        *node.entry("computation_class_name") = Kind::SwiftSource.companion_class().into();
        let source_id = if outputs.contains(name) { format!("{name}_queue") } else { (*name).to_owned() };
        *node.entry("source_streams") = source(&source_id, &source_id);
        *node.entry("output_stream_ids") = Node::list(outputs.iter().copied());
        add_bound(&mut node, &outline.entering(id));
    } else {
        *node.entry("computation_class_name") = Kind::Transform.companion_class().into();
        *node.entry("input_stream_ids") = Node::list(outline.names(id, READERS));
        *node.entry("output_stream_ids") = Node::list(outputs.iter().copied());
        add_key(&mut node, &outline.of(id, READERS));
        add_states(&mut node, outline, id);
        add_timers(&mut node, outline, id);
    }
    for stream in outputs.into_iter().filter(|stream| outline.named(stream, READERS).is_empty()) {
        *node.entry("sinks").entry(stream) = Node::map([
            ("sink_class_name", "NYT::NFlow::TAsyncQueueSink".into()),
            ("input_stream_ids", Node::list([stream])),
            ("parameters", queue_paths(stream, "producer")),
        ]);
    }
    for resource in [MANAGER].into_iter().chain(outline.names(id, &[ParamKind::Resource])) {
        *node.entry("required_resource_ids").entry(resource) = on_workers();
    }
    node
}

fn on_workers() -> Node {
    Node::map([("worker", true.into()), ("controller", false.into())])
}

/// Where the streams have different names for a column of the key, it is called by all of them: `auction_or_id`.
fn add_key(node: &mut Node, readers: &[&Declaration<'_>]) {
    let keys: Vec<_> = readers.iter().filter_map(|reader| Some((&reader.name, reader.key()?))).collect();
    let mut plain: Vec<Column> = Vec::new();
    for position in 0..keys.first().map_or(0, |(_, key)| key.len()) {
        let fields = || keys.iter().map(|(_, key)| key[position]);
        let names = Vec::from_iter(fields().map(|field| field.name).collect::<BTreeSet<_>>());
        let name = unused(names.join("_or_"), |name| plain.iter().any(|column| column.name == name));
        let widest =
            fields().max_by_key(|field| field.ty.is_nullable()).expect("a position comes from a key");
        plain.push(Column::new(name, widest.to_column().ty));
    }
    for (stream, key) in &keys {
        if key.iter().zip(&plain).any(|(field, column)| field.name != column.name) {
            *node.entry("parameters").entry(EXTENSIONS).entry("key_fields").entry(stream) =
                Node::list(key.iter().map(|field| field.name));
        }
    }
    if keys.is_empty() {
        *node.entry("parameters").entry(EXTENSIONS).entry("is_map") = true.into();
    }

    *node.entry("group_by_schema") = with_hash(plain);
}

fn with_hash(plain: Vec<Column>) -> Node {
    // A cluster cuts partitions by the first column. Leaving a column out of it only makes them less even.
    let is_hashed = |column: &&Column| {
        !matches!(column.ty.required(), ColumnType::Decimal { .. }) && !column.name.contains(['[', ']'])
    };
    let hashed: Vec<_> = plain.iter().filter(is_hashed).map(|column| format!("[{}]", column.name)).collect();
    let expression =
        if hashed.is_empty() { "0u".to_owned() } else { format!("farm_hash({})", hashed.join(", ")) };
    let hash = unused("hash".to_owned(), |name| plain.iter().any(|column| column.name == name));
    let hash = KeyColumn {
        column: Column::new(hash, ColumnType::Uint64),
        expression: Some(Expression::parse(&expression)),
    };
    let plain = plain.into_iter().map(|column| KeyColumn { column, expression: None });

    key_schema_to_yson(&KeySchema { columns: [hash].into_iter().chain(plain).collect() })
}

fn add_states(node: &mut Node, outline: &Outline<'_>, id: &str) {
    let table =
        |name: &str| Node::map([("parameters", Node::map([("path", format!("//path/to{name}").into())]))]);
    let (external, internal): (Vec<_>, Vec<_>) =
        outline.names(id, &[ParamKind::State]).into_iter().partition(|name| name.starts_with('/'));
    if !internal.is_empty() {
        *node.entry("parameters").entry("internal_states") = Node::list(internal);
    }
    for name in external {
        *node.entry("external_state_managers").entry(name) = table(name);
    }
    for name in outline.names(id, &[ParamKind::Lookup]) {
        let users: Vec<_> =
            outline.of(id, &[ParamKind::Lookup]).into_iter().filter(|it| it.name == name).collect();
        let is_renamed = node.at(&["parameters", EXTENSIONS, "key_fields"]).is_some();
        let joiner = node.entry("external_state_joiners").entry(name);
        *joiner = table(name);
        if let Some(join_on) = own_key(outline, id, &users).filter(|_| is_renamed) {
            *joiner.entry("join_on") = join_on;
        }
    }
}

/// Lets a table call its key as the handlers that look rows up do, if they are all handlers of rows and agree.
fn own_key(outline: &Outline<'_>, id: &str, users: &[&Declaration<'_>]) -> Option<Node> {
    let all = outline.of(id, READERS);
    let readers_of = |user: &Declaration<'_>| {
        Vec::from_iter(all.iter().filter(|reader| std::ptr::addr_eq(reader.handler, user.handler)))
    };
    let readers: Vec<_> = users.iter().flat_map(|user| readers_of(user)).collect();
    let key = |reader: &Declaration<'_>| {
        Some(
            reader.key()?.iter().map(|field| Column::new(field.name, field.ty.to_type())).collect::<Vec<_>>(),
        )
    };
    let first = key(readers.first()?)?;
    let all_agree = users.iter().all(|user| !readers_of(user).is_empty())
        && readers.iter().all(|reader| key(reader).as_ref() == Some(&first));
    let streams: BTreeSet<_> = readers.iter().map(|reader| reader.name.as_str()).collect();
    all_agree.then(|| {
        Node::map([("key_schema_override", with_hash(first)), ("key_provider_streams", Node::list(streams))])
    })
}

/// Also adds the visitors, and what each stream may derive from where a cluster's default would not do.
fn add_timers<'a>(node: &mut Node, outline: &Outline<'a>, id: &'a str) {
    let (inputs, feedback) = (outline.names(id, READERS), outline.feedback(id));
    for visitor in outline.names(id, &[ParamKind::Visit]) {
        *node.entry("key_visitor_streams").entry(visitor) = Node::empty_map();
    }
    let timers = outline.names(id, &[ParamKind::Timers]);
    for setter in outline.of(id, &[ParamKind::Timers]) {
        // A timer that waited for a stream which descends from it would wait for ever.
        *node.entry("timer_streams").entry(&setter.name) = match setter.param.wall_clock {
            true => Node::map([("time_type", "current_time".into())]),
            false => Node::map([("streams", Node::list(&inputs - &feedback))]),
        };
        if outline.causes(id, &setter.name).contains(&setter.name) {
            *node.entry("allow_timer_self_dependency") = true.into();
        }
    }
    for produced in outline.names(id, &[ParamKind::Output, ParamKind::Timers]) {
        let default = if timers.contains(produced) { inputs.clone() } else { &inputs | &timers };
        let causes = outline.causes(id, produced);
        let mut parents: BTreeSet<_> = causes.iter().map(String::as_str).collect();
        // Outside a cycle, a stream's watermark also waits for the inputs whose rows reach it only through state.
        parents.extend(if feedback.is_empty() { default.clone() } else { &inputs - &feedback });
        if parents != default {
            *node.entry("streams_dependency").entry(produced) = Node::list(parents);
        }
    }
}

fn resources(outline: &Outline<'_>) -> Node {
    let class = |name: &str| ("resource_class_name", Node::from(format!("NYT::NFlow::NCompanion::{name}")));
    let mut resources = Node::map([(MANAGER, Node::map([class("TCompanionManager")]))]);
    for Declaration { param, name, .. } in outline.all(&[ParamKind::Resource]) {
        *resources.entry(name) = Node::map([
            class("TCompanionResource"),
            (
                "parameters",
                Node::map([("companion_resource_class", param.ty.resource_class.unwrap_or(name).into())]),
            ),
            ("dependencies", Node::map([(MANAGER, on_workers())])),
        ]);
    }
    resources
}
