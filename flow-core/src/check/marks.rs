//! What Rust types add to the columns of a stream: `text`, `unix_time`, `has_default` and the doc comment.

use std::collections::BTreeMap;

use super::graph::{self, DemandPurpose};
use super::program::{StreamUsers, Usage};
use crate::schema::{Column, ColumnType, Schema};
use crate::spec::TimeFormat;

/// A `string` column is text if a handler reads it as text, or if all that is written to it is text.
pub(super) fn apply(users: &StreamUsers<'_>, schemas: &mut BTreeMap<String, Schema>) {
    let spec = users.spec;
    let schema_of = |usage: &Usage<'_>| usage.param.ty.row.map(|row| row.schema());
    for (stream, schema) in schemas.iter_mut() {
        // An untyped writer may put any bytes in any column.
        let writers: Vec<_> =
            users.writers(stream).map(|it| schema_of(it).unwrap_or_else(|| schema.clone())).collect();
        agree(schema, &writers);

        let copies = graph::copies(spec, stream, |_| false);
        let readers: Vec<_> =
            copies.iter().flat_map(|copy| users.readers(copy)).filter_map(schema_of).collect();
        readers.iter().for_each(|reader| pair(&mut schema.columns, &reader.columns, gain));

        let demands: Vec<_> = copies.iter().flat_map(|copy| graph::demands(spec, copy)).collect();
        for column in &mut schema.columns {
            let mut fields = readers.iter().filter_map(|reader| reader.column(&column.name)).peekable();
            let mut demands = demands.iter().filter(|demand| demand.column == column.name).peekable();
            column.has_default = writers.is_empty()
                && demands.peek().is_none()
                && fields.peek().is_some()
                && fields.all(|field| field.has_default);
            column.unix_time |= *column.ty.required() == ColumnType::Uint64
                && demands.any(|demand| demand.purpose == DemandPurpose::EventTime(TimeFormat::Seconds));
        }
    }

    // A copy has the marks that the streams at the head of its chains agree on.
    let marked = schemas.clone();
    for (stream, schema) in
        schemas.iter_mut().filter(|(stream, _)| !graph::copied_from(spec, stream).is_empty())
    {
        let heads = graph::originals(spec, stream, |_| false).into_iter();
        let heads = heads.filter(|head| graph::copied_from(spec, head).is_empty());
        if let Some(heads) = heads.map(|head| marked.get(head).cloned()).collect::<Option<Vec<_>>>() {
            agree(schema, &heads);
            pair(&mut schema.columns, &marked[stream].columns, gain);
        }
    }
}

/// Gives a schema the marks of the rows that are written to it; `text` only where all of them have it.
fn agree(schema: &mut Schema, written: &[Schema]) {
    written.iter().for_each(|rows| pair(&mut schema.columns, &rows.columns, gain));
    written
        .iter()
        .for_each(|rows| pair(&mut schema.columns, &rows.columns, |column, other| column.text &= other.text));
}

fn gain(column: &mut Column, other: &Column) {
    column.text |= other.text;
    column.unix_time |= other.unix_time;
    if column.doc.is_none() {
        column.doc.clone_from(&other.doc);
    }
}

/// Visits the columns, and the members of nested structs, that the two have in common.
fn pair(columns: &mut [Column], others: &[Column], visit: fn(&mut Column, &Column)) {
    for column in columns {
        if let Some(other) = others.iter().find(|other| other.name == column.name) {
            visit(column, other);
            pair_members(&mut column.ty, &other.ty, visit);
        }
    }
}

fn pair_members(ty: &mut ColumnType, other: &ColumnType, visit: fn(&mut Column, &Column)) {
    use ColumnType::{Dict, List, Optional, Struct, Tagged, Tuple, Variant};
    match (ty, other.required()) {
        (Optional(item) | Tagged(_, item), other) => pair_members(item, other, visit),
        (List(item), List(other)) | (Variant(item), Variant(other)) => pair_members(item, other, visit),
        (Dict(key, value), Dict(other_key, other_value)) => {
            pair_members(key, other_key, visit);
            pair_members(value, other_value, visit);
        }
        (Tuple(elements), Tuple(others)) => {
            elements.iter_mut().zip(others).for_each(|(element, other)| pair_members(element, other, visit));
        }
        (Struct(members), Struct(others)) => pair(members, others, visit),
        _ => {}
    }
}
