//! The schemas of the tables and queues that a pipeline needs on a cluster.

use flow_core::check::ParamKind;
use flow_core::names;
use flow_core::schema::{Column, ColumnType, Schema};
use flow_core::spec::{Computation, KeySchema, key_schema_to_yson, schema_to_yson};
use flow_core::yson::{self, Node};

use crate::error::Error;
use crate::operator::Pipeline;

/// What `yt create table` takes as the schema for an external state, a joined table, a stream or a source.
pub(crate) fn schema(pipeline: &Pipeline, name: &str) -> Result<Node, Error> {
    let mut all = Vec::new();
    for computation in &pipeline.spec.computations {
        let states = computation.states.iter().filter(|it| it.path.is_some()).map(|it| &it.name);
        let tables = states.chain(computation.joiners.iter().map(|it| &it.name));
        let tables = tables.map(|name| (name, table(pipeline, computation, name)));
        let sources = computation.sources.iter().map(|it| (&it.id, source(pipeline, computation)));
        let outputs = computation.outputs.iter().map(|id| (id, stream(pipeline, computation, id)));
        let found = tables.chain(sources).chain(outputs);
        all.extend(found.filter_map(|(name, schema)| Some((name.as_str(), computation, schema?))));
    }

    // Computations name their sources and tables as they like, so two may use one name for different things.
    let full_name =
        |name: &str, owner: &Computation| format!("{}/{}", owner.id, name.trim_start_matches('/'));
    let found: Vec<_> =
        all.iter().filter(|(own, owner, _)| *own == name || full_name(own, owner) == name).collect();
    let mut choices: Vec<_> = match &found[..] {
        [] => all.iter().map(|(name, ..)| (*name).to_owned()).collect(),
        [(.., first), rest @ ..] if rest.iter().all(|(.., other)| other == first) => return Ok(first.clone()),
        _ => found.iter().map(|(name, owner, _)| full_name(name, owner)).collect(),
    };
    choices.sort();
    choices.dedup();
    let problem =
        if found.is_empty() { "names no table or stream whose columns are known" } else { "is ambiguous" };
    Err(Error::Usage(format!("`{name}` {problem}; choose among {}", names::list(choices))))
}

/// The table of an external state or a joiner, if a type gives its columns.
pub(super) fn table(pipeline: &Pipeline, computation: &Computation, name: &str) -> Option<Node> {
    let joiner = computation.joiners.iter().find(|joiner| joiner.name == name);
    let key = joiner.and_then(|joiner| joiner.key_override.as_ref()).unwrap_or(&computation.key);
    let mut users = uses(pipeline).filter(|it| it.1 == name && it.0.id == computation.id).peekable();
    users.peek()?;
    Some(sorted_table(key, users.flat_map(|it| it.3.columns)))
}

/// The columns that a computation reads from its source.
pub(super) fn source(pipeline: &Pipeline, computation: &Computation) -> Option<Node> {
    pipeline.linked.sources.get(&computation.id).map(schema_to_yson)
}

/// The columns of an output. A sink also writes the copies of key columns that a stream gains on a cluster.
pub(super) fn stream(pipeline: &Pipeline, computation: &Computation, id: &str) -> Option<Node> {
    if computation.sinks.iter().flat_map(|sink| &sink.inputs).any(|input| input == id) {
        return pipeline.linked.filled(&pipeline.spec).at(&["spec", "streams", id, "schema"]).cloned();
    }
    pipeline.linked.schemas.get(id).map(schema_to_yson)
}

/// Each name that a parameter with a row type stands for, with the parameter's kind and columns.
pub(super) fn uses(pipeline: &Pipeline) -> impl Iterator<Item = (&Computation, &str, ParamKind, Schema)> {
    pipeline.handlers.0.iter().zip(&pipeline.linked.names).flat_map(|(handler, names)| {
        handler.info.params.iter().zip(names).filter_map(|(param, names)| {
            let computation = pipeline.spec.computation(handler.info.computation)?;
            Some((computation, names.first()?.as_str(), param.ty.kind, param.ty.row?.schema()))
        })
    })
}

/// A worker sends a row of nulls for a key that has no row, so every value column is nullable.
fn sorted_table(key: &KeySchema, fields: impl Iterator<Item = Column>) -> Node {
    let nullable = |column: &mut Column| {
        if !column.is_nullable() {
            column.ty = ColumnType::Optional(Box::new(column.ty.clone()));
        }
    };
    let mut table = key.clone();
    table.columns.iter_mut().filter(|key| key.expression.is_some()).for_each(|key| nullable(&mut key.column));
    for mut column in fields {
        if table.columns.iter().all(|known| known.column.name != column.name) {
            nullable(&mut column);
            table.columns.push(flow_core::spec::KeyColumn { column, expression: None });
        }
    }
    let mut node = key_schema_to_yson(&table);
    if let yson::Value::List(columns) = &mut node.value {
        columns[..key.columns.len()]
            .iter_mut()
            .for_each(|column| *column.entry("sort_order") = "ascending".into());
    }
    *node.attributes.entry("unique_keys") = true.into();
    node
}
