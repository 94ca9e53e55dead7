//! The schemas that the spec leaves to the code.
//!
//! Inference never fails: where types disagree, the first wins. Every type is then checked against the result by
//! the rule that checks it against a declared schema.

use std::collections::BTreeMap;

use super::build_view::ViewArena;
use super::graph::{self, Demand, DemandPurpose};
use super::program::{BoundHandler, ProblemList, StreamUsers, Usage, describe, problems, usages};
use super::{ParamKind, columns, marks};
use crate::schema::{Access, Column, ColumnType, RowInfo, Schema};
use crate::spec::{Computation, Diagnostics, Spec, TimeFormat, check_schemas};

type Schemas = BTreeMap<String, Schema>;

impl<'a> StreamUsers<'a> {
    /// `origin`, and its copies up to and including the first that have a schema of their own.
    fn copies(&self, origin: &'a str) -> Vec<&'a str> {
        graph::copies(self.spec, origin, |copy| self.spec.schema(copy).is_some())
    }

    /// The types whose columns a stream gets, if it has no schema and is no copy: its writers, or else its readers.
    fn authors(&self, origin: &'a str) -> Vec<&Usage<'a>> {
        let mut authors: Vec<_> = self.writers(origin).collect();
        if authors.is_empty() {
            let copies = self.copies(origin).into_iter().filter(|copy| self.spec.schema(copy).is_none());
            authors.extend(copies.flat_map(|copy| self.readers(copy)));
        }
        authors.retain(|usage| usage.param.ty.row.is_some());
        // An exact type has a say in the order of the columns.
        authors.sort_by_key(|usage| usage.param.ty.row.is_some_and(|row| !row.exact));
        authors
    }

    /// The columns of a stream that is no copy of another, or has a schema.
    fn origin_schema(&self, origin: &'a str) -> Option<Schema> {
        if let Some(declared) = self.spec.schema(origin) {
            return Some(declared.clone());
        }
        let mut parts: Vec<_> =
            self.authors(origin).iter().filter_map(|it| it.param.ty.row).map(RowInfo::schema).collect();
        if self.writers(origin).next().is_some() {
            return parts.into_iter().reduce(unite);
        }
        let (declared, open): (Vec<_>, Vec<_>) =
            self.copies(origin).into_iter().partition(|copy| self.spec.schema(copy).is_some());
        parts.extend(declared.into_iter().filter_map(|copy| self.spec.schema(copy).cloned()));
        let mut schema = parts.into_iter().reduce(unite)?;
        open.into_iter()
            .flat_map(|copy| graph::demands(self.spec, copy))
            .for_each(|demand| meet(&mut schema, &demand));
        Some(schema)
    }

    fn schema(&self, stream: &'a str) -> Option<Schema> {
        let origins = graph::origins(self.spec, stream).into_iter();
        let parts: Vec<_> = origins.map(|origin| self.origin_schema(origin)).collect::<Option<_>>()?;
        let mut schema = parts.iter().cloned().reduce(unite)?;
        // A passthrough of several streams fills with nulls what one of them lacks.
        for column in &mut schema.columns {
            if !column.is_nullable() && parts.iter().any(|part| part.column(&column.name).is_none()) {
                column.ty = ColumnType::Optional(Box::new(column.ty.clone()));
            }
        }
        Some(schema)
    }

    /// Checks the types that use a stream against the schema that they gave it.
    fn verify(&self, stream: &'a str, schema: &Schema, report: &mut ProblemList) {
        let origins = graph::origins(self.spec, stream);
        if matches!(origins[..], [origin] if self.spec.schema(origin).is_some()) {
            return;
        }
        let undeclared = origins.into_iter().filter(|origin| self.spec.schema(origin).is_none());
        let authors: Vec<_> = undeclared.flat_map(|origin| self.authors(origin)).collect();
        let arena = ViewArena::default();
        let readers = self.readers(stream).map(|usage| (usage, Access::Read));
        for (usage, access) in readers.chain(self.writers(stream).map(|usage| (usage, Access::Write))) {
            let Some(row) = usage.param.ty.row else { continue };
            let table =
                arena.table(&format!("stream `{stream}`"), schema.columns.iter(), |_| usage.entry.span);
            let others = authors.iter().filter(|author| !std::ptr::eq(author.param, usage.param));
            let others: Vec<_> = others.map(|author| describe(author)).collect();
            for mut problem in problems(|findings| columns::check_table(row, &table, access, findings)) {
                let from =
                    if others.is_empty() { "the rest of the spec".to_owned() } else { others.join(", ") };
                problem = problem
                    .note(format!("the stream has no schema in the spec, so it gets columns from {from}"));
                report.about(problem, usage.handler, Some(usage.param));
            }
        }
    }
}

/// The schemas of the streams, and by computation those of the sources.
pub(super) fn schemas<'a>(
    spec: &'a Spec,
    bindings: &[BoundHandler<'a>],
    report: &mut ProblemList,
) -> (Schemas, Schemas) {
    let is_source =
        |usage: &Usage<'_>| spec.computation(usage.handler.computation).is_some_and(|it| it.kind.is_source());
    let (records, readers): (Vec<_>, Vec<_>) =
        usages(bindings, &[ParamKind::Message, ParamKind::Batch, ParamKind::Record, ParamKind::Late])
            .into_iter()
            .partition(is_source);
    let users = StreamUsers { spec, readers, writers: usages(bindings, &[ParamKind::Output]) };

    let mut schemas = Schemas::new();
    for stream in &spec.streams {
        if let Some(schema) = users.schema(&stream.id) {
            users.verify(&stream.id, &schema, report);
            schemas.insert(stream.id.clone(), schema);
        }
    }
    // After an error the schemas are a guess, and these rules would repeat it in other words.
    if !report.has_errors() {
        let mut diagnostics = Diagnostics::default();
        spec.computations
            .iter()
            .for_each(|it| check_schemas(it, &|stream| schemas.get(stream), &mut diagnostics));
        diagnostics.errors().for_each(|error| report.push(error.clone()));
    }
    marks::apply(&users, &mut schemas);

    let sources = spec.computations.iter().filter(|computation| computation.kind.is_source());
    let sources = sources
        .filter_map(|source| Some((source.id.clone(), source_schema(source, &records, &schemas)?)))
        .collect();
    (schemas, sources)
}

fn source_schema(source: &Computation, records: &[Usage<'_>], schemas: &Schemas) -> Option<Schema> {
    if source.passthrough {
        return schemas.get(source.outputs.first()?).cloned();
    }
    let record = records.iter().find(|usage| usage.handler.computation == source.id)?;
    let mut schema = record.param.ty.row?.schema();
    graph::key_demands(source, record.entry.name).iter().for_each(|demand| meet(&mut schema, demand));
    Some(schema)
}

/// Gives a schema that comes from readers what a key or an assigner needs.
fn meet(schema: &mut Schema, demand: &Demand<'_>) {
    let position = schema.position(demand.column).unwrap_or_else(|| {
        let mut column = match demand.purpose {
            DemandPurpose::Key(ty) => Column::new(demand.column, ty.clone()),
            DemandPurpose::EventTime(TimeFormat::Iso8601) => Column::new(demand.column, ColumnType::Utf8),
            DemandPurpose::EventTime(_) => Column::new(demand.column, ColumnType::Uint64),
        };
        column.unix_time = demand.purpose == DemandPurpose::EventTime(TimeFormat::Seconds);
        schema.columns.push(column);
        schema.columns.len() - 1
    });
    let column = &mut schema.columns[position];
    column.has_default = false;
    if matches!(demand.purpose, DemandPurpose::Key(key) if !key.is_nullable()) {
        column.ty = column.ty.required().clone();
    }
}

/// The columns of both. One that they share is nullable if either says so.
fn unite(mut schema: Schema, other: Schema) -> Schema {
    for column in other.columns {
        match schema.columns.iter_mut().find(|known| known.name == column.name) {
            Some(known) => {
                known.ty = unite_types(known.ty.clone(), column.ty);
                known.has_default &= column.has_default;
            }
            None => schema.columns.push(column),
        }
    }
    schema
}

fn unite_types(first: ColumnType, second: ColumnType) -> ColumnType {
    use ColumnType::{Dict, List, Optional, Struct, Tuple};
    let boxed = |first, second| Box::new(unite_types(first, second));
    match (first, second) {
        (Optional(first), Optional(second)) => Optional(boxed(*first, *second)),
        (Optional(first), second) => Optional(boxed(*first, second)),
        (first, Optional(second)) => Optional(boxed(first, *second)),
        (List(first), List(second)) => List(boxed(*first, *second)),
        (Dict(key, first), Dict(_, second)) => Dict(key, boxed(*first, *second)),
        (Struct(first), Struct(second)) => {
            Struct(unite(Schema { columns: first }, Schema { columns: second }).columns)
        }
        (Tuple(first), Tuple(second)) if first.len() == second.len() => {
            Tuple(first.into_iter().zip(second).map(|(first, second)| unite_types(first, second)).collect())
        }
        (first, _) => first,
    }
}
