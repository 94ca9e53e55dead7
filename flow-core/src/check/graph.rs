//! How columns travel between streams: a passthrough copies them, and keys and assigners need them.

use crate::schema::ColumnType;
use crate::spec::{Computation, KeySchema, Spec, TimeFormat};
use crate::yson::Span;

/// A column that the spec uses.
pub(super) struct Demand<'a> {
    pub column: &'a str,
    pub by: &'a str,
    pub purpose: DemandPurpose<'a>,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum DemandPurpose<'a> {
    Key(&'a ColumnType),
    EventTime(TimeFormat),
}

/// The columns of `stream` that its reader groups by, or looks up in joined tables.
pub(super) fn key_demands<'a>(reader: &'a Computation, stream: &str) -> Vec<Demand<'a>> {
    let mut demands = Vec::new();
    let mut add = |path: &[&str], key: &'a KeySchema, fields: &'a [String]| {
        let plain = key.columns.iter().filter(|key| key.expression.is_none());
        demands.extend(plain.enumerate().map(|(position, key)| Demand {
            column: fields.get(position).unwrap_or(&key.column.name),
            by: &reader.id,
            purpose: DemandPurpose::Key(&key.column.ty),
            span: reader.locate(&[path, &[&key.column.name]].concat()),
        }));
    };
    if !reader.kind.is_source() {
        add(&["group_by_schema"], &reader.key, reader.key_fields.get(stream).map_or(&[], Vec::as_slice));
    }
    for joiner in &reader.joiners {
        if let Some(key) = joiner.key_override.as_ref().filter(|_| joiner.looks_up(stream)) {
            add(&["external_state_joiners", &joiner.name, "join_on", "key_schema_override"], key, &[]);
        }
    }
    demands
}

/// The column from which a computation takes the event time of its outputs.
pub(super) fn time_demand(producer: &Computation) -> Option<Demand<'_>> {
    producer.assigner.as_ref().map(|assigner| Demand {
        column: &assigner.column,
        by: &producer.id,
        purpose: DemandPurpose::EventTime(assigner.format),
        span: producer.locate(&["watermark_strategy", "event_timestamp_assigner", "column"]),
    })
}

/// What its producer's assigner and its readers' keys need of a stream.
pub(super) fn demands<'a>(spec: &'a Spec, stream: &'a str) -> impl Iterator<Item = Demand<'a>> {
    let keys = spec.consumers(stream).flat_map(move |reader| key_demands(reader, stream));
    keys.chain(spec.producer(stream).and_then(time_demand))
}

/// `stream` and the streams that passthroughs copy it to. The walk does not go past those that `stop` accepts.
pub(super) fn copies<'a>(spec: &'a Spec, stream: &'a str, stop: impl Fn(&str) -> bool) -> Vec<&'a str> {
    reach(stream, stop, |from| {
        spec.consumers(from).filter(|it| it.passthrough).flat_map(|it| &it.outputs).collect()
    })
}

/// `stream` and the streams that passthroughs copy it from. The walk does not go past those that `stop` accepts.
pub(super) fn originals<'a>(spec: &'a Spec, stream: &'a str, stop: impl Fn(&str) -> bool) -> Vec<&'a str> {
    reach(stream, stop, |to| copied_from(spec, to).iter().collect())
}

/// The streams that `stream` is a direct copy of.
pub(super) fn copied_from<'a>(spec: &'a Spec, stream: &str) -> &'a [String] {
    spec.producer(stream).filter(|producer| producer.passthrough).map_or(&[], |producer| &producer.inputs)
}

/// The streams that give `stream` its columns: itself, unless it is a copy with no schema of its own.
pub(super) fn origins<'a>(spec: &'a Spec, stream: &'a str) -> Vec<&'a str> {
    let is_declared = |stream: &str| spec.schema(stream).is_some();
    let mut streams = originals(spec, stream, is_declared);
    streams.retain(|stream| is_declared(stream) || copied_from(spec, stream).is_empty());
    streams
}

fn reach<'a>(
    start: &'a str,
    stop: impl Fn(&str) -> bool,
    next: impl Fn(&'a str) -> Vec<&'a String>,
) -> Vec<&'a str> {
    let mut found = vec![start];
    let mut visited = 0;
    while let Some(&stream) = found.get(visited) {
        for neighbour in if stop(stream) { Vec::new() } else { next(stream) } {
            if !found.contains(&neighbour.as_str()) {
                found.push(neighbour);
            }
        }
        visited += 1;
    }
    found
}
