//! Where a cluster's form of a spec differs from ours.
//!
//! A cluster finds a key's columns in every input stream by name, and its assigner counts nothing finer than
//! milliseconds. So where streams have their own names for a key, their producers add a copy of each such column under
//! the key's name. A source that must add copies, or read a finer time, runs in the companion in place of the built-in
//! passthrough. A cluster also stores the internal state `count` as `/count`, and its visitors call it that, while here
//! a leading slash marks an external state.
//!
//! [`Spec::for_cluster`] makes these changes, and `undo` takes them back when such a config is read, so that the
//! compiler and the embedded engine see one form.

use std::collections::BTreeMap;

use super::class::PASSTHROUGH_SOURCE;
use super::legacy::values_of;
use super::{Computation, EXTENSIONS, Kind, Spec, TimeFormat, schema_to_yson};
use crate::schema::{Column, Schema};
use crate::yson::{Node, Value};

const ASSIGNER: &str = "event_timestamp_assigner";

impl Spec {
    /// The copies that the readers of a stream need: each field, with the key column that is filled from it.
    pub fn key_copies<'a>(&'a self, stream: &'a str) -> Vec<(&'a str, Column)> {
        let mut copies = Vec::new();
        for reader in self.consumers(stream) {
            for (field, column) in
                reader.key_fields.get(stream).into_iter().flatten().zip(reader.key.plain().columns)
            {
                let is_known = |(known, copy): &(&str, Column)| known == field && copy.name == column.name;
                if *field != column.name && !copies.iter().any(is_known) {
                    copies.push((field.as_str(), column));
                }
            }
        }
        copies
    }

    /// Whether a passthrough source has to run in the companion.
    pub fn reads_in_companion(&self, source: &Computation) -> bool {
        let has_copies = source.outputs.iter().any(|stream| !self.key_copies(stream).is_empty());
        source.passthrough && source.kind.is_source() && (has_copies || has_fine_time(source))
    }

    /// Changes a config of this spec, whose streams have these schemas, into one that a cluster can run.
    pub fn for_cluster(&self, document: &mut Node, schemas: &BTreeMap<String, Schema>) {
        for computation in &self.computations {
            for (stream, schema) in computation.outputs.iter().filter_map(|id| Some((id, schemas.get(id)?))) {
                for (field, key) in self.key_copies(stream) {
                    let ty = schema.column(field).map_or(key.ty, |column| column.ty.clone());
                    let copy = schema_to_yson(&Schema::new(vec![Column::new(&key.name, ty)]));
                    let columns = document.entry("spec").entry("streams").entry(stream).entry("schema");
                    if let (Value::List(columns), Value::List(copy)) = (&mut columns.value, copy.value) {
                        columns.extend(copy);
                    }
                    let node = document.entry("spec").entry("computations").entry(&computation.id);
                    *extensions(node).entry("copies").entry(stream).entry(&key.name) = field.into();
                }
            }
            let node = document.entry("spec").entry("computations").entry(&computation.id);
            for (id, names) in computation.visitors.iter().filter_map(|it| Some((&it.id, it.names.as_ref()?)))
            {
                let (external, internal): (Vec<_>, Vec<_>) = names.iter().partition(|it| it.starts_with('/'));
                let visitor = node.entry("key_visitor_streams").entry(id);
                *visitor.entry("names") = Node::list(internal.iter().map(|name| format!("/{name}")));
                *visitor.entry("external_names") = Node::list(external.into_iter().map(String::as_str));
            }
            if !self.reads_in_companion(computation) {
                continue;
            }
            *node.entry("computation_class_name") = Kind::SwiftSource.companion_class().into();
            *extensions(node).entry("is_reader") = true.into();
            if has_fine_time(computation)
                && let Some(assigner) = take(node.entry("watermark_strategy"), ASSIGNER)
            {
                *extensions(node).entry(ASSIGNER) = assigner;
            }
        }
    }
}

fn has_fine_time(computation: &Computation) -> bool {
    let format = computation.assigner.as_ref().map(|assigner| assigner.format);
    matches!(format, Some(TimeFormat::Microseconds | TimeFormat::Nanoseconds))
}

fn extensions(computation: &mut Node) -> &mut Node {
    computation.entry("parameters").entry(EXTENSIONS)
}

fn take(map: &mut Node, key: &str) -> Option<Node> {
    map.as_map_mut()?.remove(key)
}

/// The inverse of [`Spec::for_cluster`].
pub(super) fn undo(document: &mut Node) {
    let Some(spec) = document.get_mut("spec") else { return };
    let mut copies = Vec::new();
    for node in values_of(spec.get_mut("computations")) {
        undo_state_names(node);
        let Some(own) = node.get_mut("parameters").and_then(|it| it.get_mut(EXTENSIONS)) else { continue };
        copies.extend(take(own, "copies").iter().flat_map(Node::entries).cloned());
        let (is_reader, assigner) = (take(own, "is_reader"), take(own, ASSIGNER));
        if is_reader.and_then(|flag| flag.as_bool()) == Some(true) {
            *node.entry("computation_class_name") = PASSTHROUGH_SOURCE.into();
        }
        if let Some(assigner) = assigner {
            *node.entry("watermark_strategy").entry(ASSIGNER) = assigner;
        }
    }
    for copied in copies {
        let stream = spec.get_mut("streams").and_then(|streams| streams.get_mut(&copied.name()));
        if let Some(Value::List(columns)) = stream.and_then(|it| it.get_mut("schema")).map(|it| &mut it.value)
        {
            columns.retain(|column| {
                column.get("name").and_then(Node::as_str).is_none_or(|name| copied.node.get(name).is_none())
            });
        }
    }
}

fn undo_state_names(computation: &mut Node) {
    let declared = computation.get_mut("parameters").and_then(|it| it.get_mut("internal_states"));
    strip_slashes(declared, |_| true);
    let internal = computation
        .at(&["parameters", "internal_states"])
        .and_then(Node::as_list)
        .unwrap_or_default()
        .to_vec();
    for visitor in values_of(computation.get_mut("key_visitor_streams")) {
        strip_slashes(visitor.get_mut("names"), |name| internal.contains(&name.into()));
    }
}

fn strip_slashes(list: Option<&mut Node>, is_internal: impl Fn(&str) -> bool) {
    let Some(Value::List(names)) = list.map(|list| &mut list.value) else { return };
    for name in names {
        if let Some(plain) = name.as_str().and_then(|it| it.strip_prefix('/')).filter(|it| is_internal(it)) {
            name.value = Node::from(plain).value;
        }
    }
}
