//! All that must exist on a cluster before a launch.

use flow_core::schema::ColumnType;
use flow_core::spec::{schema_from_yson, schema_to_yson};
use flow_core::yson::{Node, Value};

use super::paths::{PathKey, PathRole};
use crate::companion::tables;
use crate::operator::Pipeline;

/// A list with one map for each object of a completed config: its `type`, `cluster` and `path`, and a `schema` or a
/// consumer's `queues`.
pub(crate) fn list(pipeline: &Pipeline, config: &Node) -> Node {
    let setting = |key| config.get(key).cloned().unwrap_or_default();
    let object =
        |ty: &str, cluster, path| Node::map([("type", ty.into()), ("cluster", cluster), ("path", path)]);
    let mut objects = vec![object("pipeline", setting("cluster_url"), setting("path"))];
    let mut written = Vec::new();
    for key in PathKey::all(&pipeline.spec) {
        let Some(path) = key.read(config) else { continue };
        let cluster = path.cluster().map_or_else(|| setting("cluster_url"), Node::from);
        let (ty, field, items) = match key.role {
            PathRole::Input => ("queue", "schema", tables::source(pipeline, key.computation).map(queue)),
            PathRole::Output(sink) => {
                let schema = sink.inputs.first().and_then(|id| tables::stream(pipeline, key.computation, id));
                ("queue", "schema", schema.map(queue))
            }
            PathRole::State(_) | PathRole::Lookup(_) => {
                ("table", "schema", tables::table(pipeline, key.computation, key.owner))
            }
            PathRole::Consumer => {
                let queue = key.beside("queue_path").read(config).zip(cluster.as_str());
                ("consumer", "queues", queue.map(|(queue, cluster)| Node::list([queue.or_on(cluster)])))
            }
            PathRole::Producer => ("producer", "", None),
        };
        let new = object(ty, cluster, path.path.into());
        let is_same =
            |known: &Node| ["type", "cluster", "path"].iter().all(|key| known.get(key) == new.get(key));
        let position = objects.iter().position(is_same).unwrap_or(objects.len());
        objects.extend((position == objects.len()).then_some(new));
        if let Some(items) = items {
            written.extend(matches!(key.role, PathRole::Output(_)).then(|| (position, items.clone())));
            unite(objects[position].entry(field), items);
        }
    }
    for (position, columns) in written {
        allow_missing(objects[position].entry("schema"), &columns);
    }
    Node::list(objects)
}

/// Makes the columns that a sink does not write nullable, or a queue that several streams share would refuse its rows.
fn allow_missing(queue: &mut Node, written: &Node) {
    let (Ok(mut schema), Ok(written)) = (schema_from_yson(queue), schema_from_yson(written)) else { return };
    let mut is_changed = false;
    for column in
        schema.columns.iter_mut().filter(|it| !it.is_nullable() && written.column(&it.name).is_none())
    {
        column.ty = ColumnType::Optional(Box::new(column.ty.clone()));
        is_changed = true;
    }
    if is_changed {
        *queue = schema_to_yson(&schema);
    }
}

/// A source refuses a queue without `$timestamp`, and the cluster measures a consumer's lag by both columns.
fn queue(mut schema: Node) -> Node {
    let column = |(name, ty): (&str, &str)| Node::map([("name", name.into()), ("type", ty.into())]);
    let columns = [("$timestamp", "uint64"), ("$cumulative_data_weight", "int64")].map(column);
    unite(&mut schema, Node::list(columns));
    schema
}

/// Adds the columns or the queues that a list lacks, since an object may have several users.
fn unite(list: &mut Node, more: Node) {
    let name = |item: &Node| item.get("name").unwrap_or(item).clone();
    let Value::List(items) = &mut list.value else { return *list = more };
    for item in more.as_list().unwrap_or_default() {
        if items.iter().all(|known| name(known) != name(item)) {
            items.push(item.clone());
        }
    }
}
