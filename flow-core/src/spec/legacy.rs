//! Forms that upstream's documentation shows and a cluster does not accept, rewritten into those that it does.

use super::class::Class;
use super::{Diagnostic, Diagnostics};
use crate::yson::{Entry, Map, Node, Span, Value};

/// The resource through which a worker reaches its companion.
pub const MANAGER: &str = "CompanionManager";

pub(super) fn normalize(document: &mut Node, diagnostics: &mut Diagnostics) {
    let Some(spec) = document.get_mut("spec") else { return };
    let mut needs_manager = false;
    for computation in values_of(spec.get_mut("computations")) {
        let mut warn = |span, message: &str, fix: &str| {
            let help = format!("{fix}; `spec` prints the config that way");
            diagnostics.push(Diagnostic::warning(message).at(span).help(help));
        };
        needs_manager |= normalize_class(computation, &mut warn);
        let Some(keys) = computation.as_map_mut() else { continue };
        normalize_timers(keys, &mut warn);
        normalize_computed_columns(keys, &mut warn);
        normalize_parameters(keys, &mut warn);
    }
    if needs_manager {
        let class = Node::from("NYT::NFlow::NCompanion::TCompanionManager");
        add_if_absent(spec, "resources", MANAGER, Node::map([("resource_class_name", class)]));
    }
}

type Warn<'a> = dyn FnMut(Span, &str, &str) + 'a;

pub(super) fn values_of(map: Option<&mut Node>) -> impl Iterator<Item = &mut Node> {
    map.and_then(Node::as_map_mut).into_iter().flat_map(|map| &mut map.entries).map(|entry| &mut entry.node)
}

/// Adds `key` to the map `section`. A section of another type is left for the reader to report.
fn add_if_absent(parent: &mut Node, section: &str, key: &str, value: Node) {
    let section = parent.entry(section);
    if section.is_entity() || section.as_map().is_some_and(|map| map.get(key).is_none()) {
        *section.entry(key) = value;
    }
}

/// Returns whether a user's class became a companion class.
fn normalize_class(computation: &mut Node, warn: &mut Warn<'_>) -> bool {
    let inferred = Class::infer(computation);
    let Some(node) = computation.get_mut("computation_class_name") else { return false };
    let Some(name) = node.as_str() else { return false };
    let (class, is_users) = match Class::find(name) {
        Some(class) if class.name != name => (class, false),
        None if Class::misspelled(name).is_none() => (inferred, true),
        _ => return false,
    };
    let message = if is_users {
        format!(
            "`{name}` is not a built-in class, so this runs as a {} whose handlers are matched by id",
            class.kind.noun()
        )
    } else {
        format!("a cluster knows `{name}` only by its full name")
    };
    warn(node.span, &message, &format!("write \"{}\"", class.name));
    node.value = Node::from(class.name).value;
    if is_users {
        let sides = Node::map([("worker", true.into()), ("controller", false.into())]);
        add_if_absent(computation, "required_resource_ids", MANAGER, sides);
    }
    is_users
}

fn normalize_timers(keys: &mut Map, warn: &mut Warn<'_>) {
    if keys.get("timer_streams").is_none()
        && let Some(entry) = keys.entries.iter_mut().find(|entry| entry.key == b"timers")
    {
        warn(entry.key_span, "a cluster ignores `timers`", "write `timer_streams`");
        entry.key = b"timer_streams".to_vec();
    }
    for time_type in values_of(keys.get_mut("timer_streams")).filter_map(|timer| timer.get_mut("time_type")) {
        if time_type.as_str() == Some("real_time") {
            warn(time_type.span, "a cluster refuses `real_time`", "write `current_time`");
            time_type.value = Node::from("current_time").value;
        }
    }
}

fn normalize_computed_columns(keys: &mut Map, warn: &mut Warn<'_>) {
    let Some(Value::List(columns)) = keys.get_mut("group_by_schema").map(|schema| &mut schema.value) else {
        return;
    };
    for column in columns {
        let has = |key| column.get(key).is_some();
        if has("expression") && has("type") && !has("required") && !has("type_v3") {
            let message = "a cluster refuses a computed column that is not required";
            warn(column.span, message, "add `required = %true`");
            *column.entry("required") = true.into();
        }
    }
}

fn normalize_parameters(keys: &mut Map, warn: &mut Warn<'_>) {
    for key in ["processing_mode", "allow_batching_with_relaxed_guarantees"] {
        let has_room =
            keys.get("parameters").is_none_or(|node| node.as_map().is_some() && node.get(key).is_none());
        let Some(Entry { key_span, .. }) = keys.find(key).filter(|_| has_room) else { continue };
        warn(*key_span, &format!("a cluster ignores `{key}` here"), "move it into `parameters`");
        *keys.entry("parameters").entry(key) = keys.remove(key).unwrap_or_default();
    }
}
