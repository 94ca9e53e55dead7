//! The rules about `key`, `event_time` and `wall_clock`: what they need of a type, and that a spec agrees with them.

use super::findings::{Findings, NOWHERE, Nearest, type_name};
use super::pick::Picks;
use super::{ComputationView, EntryView, ParamInfo, ParamKind, TableView};
use crate::const_text::{ConstText, same};
use crate::schema::{Access, ColumnInfo, RowInfo, SimpleType, TypeInfo};

/// The column of the field that a key names. A key names fields as Rust does, whatever their columns are called.
pub(super) const fn key_column<'a>(row: &RowInfo<'a>, field: &str) -> Option<&'a ColumnInfo<'a>> {
    let mut columns = row.columns();
    while let Some(column) = columns.next_column() {
        if same(column.field, field) {
            return Some(column);
        }
    }
    None
}

const fn takes_a_key(trigger: &ParamInfo<'_>) -> bool {
    matches!(trigger.ty.kind, ParamKind::Message | ParamKind::Batch)
}

/// One of the fields that a handler's `key` lists.
pub(super) const fn key_field<'a>(trigger: &ParamInfo<'a>, field: &'a str, findings: &mut Findings) {
    let Some(row) = trigger.ty.row else { return };
    if row.invalid || row.positional || !takes_a_key(trigger) {
        return;
    }
    let Some(column) = key_column(row, field) else {
        findings.add(NOWHERE, "`$0` has no field `$1` to group by", &[row.type_name, field]);
        let (mut nearest, mut columns, mut count) = (Nearest::to(field), row.columns(), 0);
        while let Some(column) = columns.next_column() {
            nearest.offer(column.field);
            if same(column.name, field) {
                findings.help("that is the column's name; write the field's, `$0`", &[column.field]);
                return;
            }
            count += 1;
        }
        if let Some(near) = nearest.found {
            findings.help("did you mean `$0`?", &[near]);
            return;
        }
        findings.help(if count == 0 { "add the field" } else { "add the field, or choose among " }, &[]);
        let (mut columns, mut position) = (row.columns(), 0);
        while let Some(column) = columns.next_column() {
            findings.help_item(column.field, position, count);
            position += 1;
        }
        return;
    };
    let (what, help) = match column.ty.required() {
        TypeInfo::Simple(SimpleType::Float | SimpleType::Double) => (
            "a float",
            "group by an integer or by text; an earlier handler can round the number into a field of its own",
        ),
        TypeInfo::List(_) | TypeInfo::Dict(..) | TypeInfo::Struct(_) | TypeInfo::Tuple(_) => (
            "made of several values",
            "group by plain fields, as in `key = (a, b)`; `#[flow(flatten)]` brings a struct's in",
        ),
        _ => return,
    };
    findings
        .add(NOWHERE, "field `$0` of `$1` is $2, which cannot be a key", &[field, row.type_name, what])
        .help(help, &[]);
}

/// A handler's `key` as a whole. It says nothing while one of the fields is wrong.
pub(super) const fn key<'a>(
    view: Option<&ComputationView<'a>>,
    trigger: &'a ParamInfo<'a>,
    findings: &mut Findings,
) {
    let Some(fields) = trigger.key else { return };
    if !takes_a_key(trigger) {
        let help = match trigger.ty.kind {
            ParamKind::Record => "take a `Message`, which is grouped by key, or remove `key`",
            _ => "remove `key`: this handler gets the key that the computation's `Message` handlers group by",
        };
        findings
            .add(NOWHERE, "`key` has no meaning for a `$0` handler", &[trigger.ty.kind.name()])
            .help(help, &[]);
        return;
    }
    let Some(view) = view else { return };
    let (mut rest, mut unsound) = (fields, Findings::new(usize::MAX - 1));
    while let [field, others @ ..] = rest {
        key_field(trigger, field, &mut unsound);
        rest = others;
    }
    let mut streams = Picks::new(view, trigger);
    while unsound.count == 0
        && let Some(stream) = streams.next_entry()
    {
        if !view.kind.is_source() && !names_columns(trigger, fields, stream.key) {
            let template = "this handler groups `$0` by $1, but the spec groups it by $2";
            findings
                .add(
                    view.key.span,
                    template,
                    &[stream.name, listed(fields).as_str(), listed(stream.key).as_str()],
                )
                .help("make the two agree, or remove `key` and leave it to the spec", &[]);
            return;
        }
    }
}

const fn names_columns(trigger: &ParamInfo<'_>, mut fields: &[&str], mut columns: &[&str]) -> bool {
    while let ([field, other_fields @ ..], [column, other_columns @ ..]) = (fields, columns) {
        let mut name = *field;
        if let Some(row) = trigger.ty.row
            && let Some(found) = key_column(row, field)
        {
            name = found.name;
        }
        if !same(name, column) {
            return false;
        }
        (fields, columns) = (other_fields, other_columns);
    }
    fields.is_empty() && columns.is_empty()
}

/// Names as `key = …` takes them.
pub(super) const fn listed(mut names: &[&str]) -> ConstText {
    let mut text = ConstText::new();
    let (open, close) = if names.len() == 1 { ("`", "`") } else { ("`(", ")`") };
    text.push(open);
    while let [name, rest @ ..] = names {
        text.push(name).push(if rest.is_empty() { "" } else { ", " });
        names = rest;
    }
    text.push(close);
    text
}

/// With no spec file, only `key` can say what a state, a lookup or a timer belongs to.
pub(super) const fn keyed(trigger: &ParamInfo<'_>, param: &ParamInfo<'_>, findings: &mut Findings) {
    let is_row = takes_a_key(trigger) || matches!(trigger.ty.kind, ParamKind::Record);
    let belongs_to_a_key =
        matches!(param.ty.kind, ParamKind::State | ParamKind::Lookup | ParamKind::Timers | ParamKind::Window);
    if !is_row || !belongs_to_a_key || trigger.key.is_some() {
        return;
    }
    let example = match trigger.ty.row {
        Some(row) => example_key(row),
        None => "field",
    };
    findings.add(NOWHERE, "`$0` belongs to a key, and this handler has none", &[param.ty.name()]);
    if !takes_a_key(trigger) {
        findings.help("take a `Message` in place of the `Record`, and ", &[]);
    }
    findings.help(
        "say in `#[computation]` what rows are grouped by, as in `key = $0`; `key = ()` is one key for all rows",
        &[example],
    );
}

/// The first field that is neither a time nor a float.
const fn example_key<'a>(row: &RowInfo<'a>) -> &'a str {
    use SimpleType::{Double, Float, Timestamp};
    let mut columns = row.columns();
    while let Some(column) = columns.next_column() {
        let is_event_time = matches!(row.event_time, Some(time) if same(time.column, column.name));
        if !is_event_time
            && !matches!(column.ty, TypeInfo::UnixTime | TypeInfo::Simple(Float | Double | Timestamp))
        {
            return column.field;
        }
    }
    "field"
}

/// A scalar or a tuple against the plain columns of the key, in order. `()` fits any key.
pub(super) const fn positional_key<'a>(row: &RowInfo<'a>, key: &TableView<'a>, findings: &mut Findings) {
    let (mut parts, mut columns) = (row.columns(), key.columns);
    if row.fields.is_empty() {
        return;
    }
    if row.fields.len() != columns.len() {
        let mut count = ConstText::new();
        count.push_number(row.fields.len()).push(if row.fields.len() == 1 { " value" } else { " values" });
        findings.add(key.span, "this type reads $0, which does not fit $1", &[count.as_str(), key.title]);
        findings.help(if columns.is_empty() { "the key is `()`" } else { "the key is made of " }, &[]);
        let mut position = 0;
        while position < columns.len() {
            findings.help_item(columns[position].name, position, columns.len());
            position += 1;
        }
        return;
    }
    while let (Some(part), [column, rest @ ..]) = (parts.next_column(), columns) {
        // A part of a tuple has nowhere to put `column_type`, so plain text reads a `string` column too.
        let is_text = matches!(
            (part.ty.required(), column.ty.required().as_simple()),
            (TypeInfo::Simple(SimpleType::Utf8), Some(SimpleType::String))
        );
        if !is_text && part.ty.misfit(&column.ty, Access::Read).is_some() {
            let (ours, theirs) = (type_name(part.ty.required()), type_name(column.ty.required()));
            findings
                .add(
                    column.span,
                    "this type reads `$0` as $1, but in $2 it is $3",
                    &[column.name, ours.as_str(), key.title, theirs.as_str()],
                )
                .help("give the values the types of the key's fields, in the key's order", &[]);
        }
        columns = rest;
    }
}

/// A row's `#[flow(event_time)]` against the assigner that its stream has in the spec.
pub(super) const fn event_time(row: &RowInfo<'_>, stream: &EntryView<'_>, findings: &mut Findings) {
    const HELP: &str = "make the two agree, or remove `#[flow(event_time)]` and leave it to the spec";
    let (Some(ours), Some(theirs)) = (row.event_time, stream.time) else { return };
    let names = [row.type_name, ours.column, stream.name, ours.format.name(), theirs.format.name()];
    match theirs.column {
        Some(column) if !same(column, ours.column) => findings
            .add(theirs.span, "`$0` has its event time in `$1`, but the spec takes that of stream `$2` from `$3`", &[row.type_name, ours.column, stream.name, column])
            .help(HELP, &[]),
        Some(_) if ours.format as u8 != theirs.format as u8 => findings
            .add(theirs.span, "`$0` counts its event time `$1` in `$3`, but the spec's `format` for stream `$2` is `$4`", &names)
            .help(HELP, &[]),
        None if theirs.needs_assigner => findings
            .add(theirs.span, "`$0` has its event time in `$1`, but the spec gives stream `$2` none", &names)
            .help("give its source `watermark_strategy = {event_timestamp_assigner = {column = $1; format = $3}}`", &names),
        _ => findings,
    };
}

/// A row's `out_of_order` against the spec's bound. Only the compiler applies this rule, since `--config` and `--set`
/// are there to give a run another bound.
pub(super) const fn bound<'a>(view: &ComputationView<'a>, param: &'a ParamInfo<'a>, findings: &mut Findings) {
    let Some(row) = param.ty.row else { return };
    let Some(time) = row.event_time else { return };
    let mut streams = Picks::new(view, param);
    while let (Some(ours), Some(stream)) = (time.out_of_order, streams.next_entry()) {
        if let Some(theirs) = stream.time
            && matches!(theirs.bound, Some(bound) if bound as u128 != ours.as_micros())
        {
            findings
                .add(
                    theirs.bound_span,
                    "the `out_of_order` of `$0` is not the `out_of_orderness_bound` that the spec gives `$1`",
                    &[row.type_name, stream.name],
                )
                .help("make the two agree, or remove `out_of_order` and leave it to the spec", &[]);
        }
    }
}

pub(super) const fn wall_clock(param: &ParamInfo<'_>, timer: &EntryView<'_>, findings: &mut Findings) {
    if param.wall_clock && !timer.wall_clock {
        findings
            .add(
                timer.span,
                "`$0` has `wall_clock`, but in the spec timer stream `$1` follows event time",
                &[param.name, timer.name],
            )
            .help("give the stream `time_type = current_time`, or remove `wall_clock`", &[]);
    }
}
