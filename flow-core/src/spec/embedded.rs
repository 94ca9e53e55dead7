//! What a cluster can do and the embedded engine cannot.

use super::class::short;
use super::{Computation, Diagnostic, Diagnostics, KeySchema, Spec};
use crate::yson::{Node, Span, Value};

/// When a key's value changes results.
type InEffect = fn(&Node) -> bool;

/// Paths within a computation, where `*` is any key, each with the way to do without it.
const STATIC: &[(&str, InEffect, &str)] = &[
    ("processing_function", is_set, "write the function as a handler, with a companion class"),
    ("process_function_graph", is_set, "write the functions as handlers, with a companion class"),
    ("parameters.function_ids", is_set, "give each function a computation of its own"),
    ("state_joiners", is_set, "make the state external and read it through `external_state_joiners`"),
    (
        "watermark_strategy.watermark_generator.use_source_watermark",
        is_true,
        "use `event_timestamp_assigner`",
    ),
    (
        "watermark_strategy.watermark_generator.late_data_partitions",
        |_| true,
        "use `idle_partitions` or a larger bound",
    ),
    ("watermark_strategy.watermark_percentile", is_inexact, "remove it, for exact watermarks"),
    ("timer_streams.*.swift", is_true, "remove it, for ordinary timers"),
    ("timer_streams.*.delay", is_delay, "use `streams_with_delays`"),
    ("key_visitor_streams.*.weak_external_names", is_set, "use `external_names`"),
    ("key_visitor_streams.*.upstream_streams", is_set, "remove it, so that the visitor follows all inputs"),
    ("external_state_managers.*.external_state_manager_class_name", is_custom_manager, DEFAULT_CLASS),
    ("external_state_managers.*.class_name", is_custom_manager, DEFAULT_CLASS),
    ("external_state_joiners.*.external_state_joiner_class_name", is_custom_joiner, DEFAULT_CLASS),
    ("external_state_joiners.*.class_name", is_custom_joiner, DEFAULT_CLASS),
    ("sinks.*.parameters.column_filter", |_| true, "emit a stream that has only those columns"),
];

const DYNAMIC: &[(&str, InEffect, &str)] = &[
    ("skip_if_expression", is_set, "return early from the handler"),
    ("max_keys_per_batch", is_set, "use `max_rows_per_batch`"),
    ("draining", is_true, "remove it; Ctrl-C stops a run without firing timers"),
];

const STREAM: &[(&str, InEffect, &str)] = &[(
    "migration_function",
    |node| !is_class(node, "DefaultMigrationFunction"),
    "remove it; rows bind by column name",
)];

const DEFAULT_CLASS: &str = "remove it, for the default class";

fn is_set(node: &Node) -> bool {
    match &node.value {
        Value::String(bytes) => !bytes.is_empty(),
        Value::List(items) => !items.is_empty(),
        Value::Map(map) => !map.is_empty(),
        _ => true,
    }
}

fn is_true(node: &Node) -> bool {
    node.as_bool() == Some(true)
}

fn is_inexact(node: &Node) -> bool {
    node.get("value").and_then(Node::as_f64).is_some_and(|value| value < 100.0)
}

fn is_delay(node: &Node) -> bool {
    crate::yson::from_node(node) != Ok(std::time::Duration::ZERO)
}

fn is_class(node: &Node, class: &str) -> bool {
    node.as_str().map(short) == Some(class)
}

fn is_custom_manager(node: &Node) -> bool {
    !is_class(node, "TSimpleExternalStateManager")
}

fn is_custom_joiner(node: &Node) -> bool {
    !is_class(node, "TSimpleExternalStateJoiner")
}

impl Spec {
    /// An error for each feature in use that changes results and that the embedded engine lacks.
    pub fn refusals_when_embedded(&self) -> Diagnostics {
        let mut refusals = Vec::new();
        for (section, features) in
            [("spec.computations", STATIC), ("dynamic_spec.computations", DYNAMIC), ("spec.streams", STREAM)]
        {
            for (path, in_effect, help) in features {
                let path: Vec<_> = section.split('.').chain(["*"]).chain(path.split('.')).collect();
                let feature = format!("`{}`", path[path.len() - 1]);
                let uses = find(&self.document, Span::default(), &path)
                    .into_iter()
                    .filter(|(node, _)| in_effect(node));
                refusals.extend(uses.map(|(_, span)| refusal(&feature, span, help)));
            }
        }
        for computation in &self.computations {
            refuse_in_model(computation, &mut refusals);
        }
        Diagnostics::sorted(refusals)
    }
}

fn refusal(feature: &str, span: Span, help: &str) -> Diagnostic {
    Diagnostic::error(format!("the embedded engine does not implement {feature}, which changes results"))
        .at(span)
        .help(help)
}

/// The values at `path` other than `#`, each with the span of its key.
fn find<'a>(node: &'a Node, span: Span, path: &[&str]) -> Vec<(&'a Node, Span)> {
    let Some((&step, rest)) = path.split_first() else {
        return if node.is_entity() { Vec::new() } else { vec![(node, span)] };
    };
    node.entries()
        .iter()
        .filter(|entry| step == "*" || entry.key == step.as_bytes())
        .flat_map(|entry| find(&entry.node, entry.key_span, rest))
        .collect()
}

fn refuse_in_model(computation: &Computation, refusals: &mut Vec<Diagnostic>) {
    let mut refuse = |feature: &str, path: &[&str], help: &str| {
        refusals.push(refusal(feature, computation.locate(path), help))
    };
    let mut refuse_expressions = |path: &[&str], key: &KeySchema| {
        for column in &key.columns {
            let Some(feature) = column.expression.as_ref().and_then(|it| it.unsupported(key)) else {
                continue;
            };
            let path = [path, &[&column.column.name, "expression"]].concat();
            let help = "use `farm_hash`, constants and integer arithmetic";
            refuse(&format!("{feature} in a key expression"), &path, help);
        }
    };
    refuse_expressions(&["group_by_schema"], &computation.key);
    for joiner in &computation.joiners {
        let path = ["external_state_joiners", &joiner.name, "join_on", "key_schema_override"];
        joiner.key_override.iter().for_each(|key| refuse_expressions(&path, key));
    }
    // Kafka's partitions are read as the spec says. Files, which stand in for the other sources, have no numbers.
    for source in computation.sources.iter().filter(|source| short(&source.class) != "TKafkaSource") {
        if source.parameters.at(&["partition_filter"]).is_some() {
            let path = ["source_streams", &source.id, "parameters", "partition_filter"];
            refuse("`partition_filter`", &path, "remove it, and pass only the files that you want");
        }
    }
    for timer in &computation.timers {
        let is_own = |id: &str| {
            computation.local_streams().any(|(section, own)| own == id && section != "output_stream_ids")
        };
        if let Some((stream, _)) = timer.watches.iter().find(|(stream, _)| !is_own(stream)) {
            let feature =
                format!("a timer that watches `{stream}`, a stream that `{}` does not read", computation.id);
            refuse(&feature, &["timer_streams", &timer.id], "watch inputs only");
        }
    }
    let is_joined = |name: &String| computation.joiners.iter().any(|joiner| joiner.name == *name);
    for visitor in &computation.visitors {
        if visitor.names.iter().flatten().any(is_joined) {
            let path = ["key_visitor_streams", &visitor.id, "external_names"];
            refuse("visiting the keys of a joined table", &path, "visit the computation's own states");
        }
    }
}
