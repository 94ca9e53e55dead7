//! A row type against the columns of a stream or a key.

use super::findings::{Findings, Nearest, type_name};
use super::{ColumnView, EntryView, Need, NeedPurpose, TableView};
use crate::const_text::{ConstText, same};
use crate::names::near_miss;
use crate::schema::{Access, ColumnInfo, Misfit, RowInfo, SimpleType, TypeInfo};
use crate::spec::TimeFormat;

pub(super) const fn check_stream<'a>(
    row: &RowInfo<'a>,
    stream: &EntryView<'a>,
    access: Access,
    findings: &mut Findings,
) {
    let before = findings.count;
    if let Some(schema) = &stream.schema {
        check_table(row, schema, access, findings);
    }
    if findings.count > before {
        return;
    }
    let mut needs = stream.needs;
    while let [need, rest @ ..] = needs {
        match (row.columns().named(need.column), need.purpose) {
            (Some(field), NeedPurpose::EventTime(format)) => event_time(row, field, need, format, findings),
            // The spec's own rules have compared a declared schema with the keys.
            (_, NeedPurpose::Key(_)) if stream.schema.is_some() => {}
            (Some(field), NeedPurpose::Key(ty)) => {
                key_column(row, field, stream.name, need, ty, access, findings)
            }
            (None, _) => lacking(row, stream, need, access, findings),
        }
        needs = rest;
    }
}

/// Compares each field with its column, then looks for the columns that have no field.
pub(super) const fn check_table<'a>(
    row: &RowInfo<'a>,
    table: &TableView<'a>,
    access: Access,
    findings: &mut Findings,
) {
    let access = if row.exact { Access::Exact } else { access };
    let before = findings.count;
    let (mut fields, mut matched) = (row.columns(), 0);
    while let Some(field) = fields.next_column() {
        // The compiler interprets this code, and a search for each of hundreds of fields would take it seconds.
        let is_in_order = matched < table.columns.len() && same(table.columns[matched].name, field.name);
        match if is_in_order { Some(&table.columns[matched]) } else { table.named(field.name) } {
            Some(column) => {
                matched += 1;
                compare(row, field, table, column, access, findings);
            }
            None if field.has_default && matches!(access, Access::Read) => {}
            None => unknown_field(row, field, table, access, findings),
        }
    }
    let may_lack_some = !matches!(access, Access::Read) && matched < table.columns.len();
    let mut columns = if may_lack_some { table.columns } else { &[] };
    while let [column, rest @ ..] = columns {
        let is_needed = row.exact || !column.ty.is_nullable();
        if is_needed && row.columns().named(column.name).is_none() && !is_misspelled(column, row, table) {
            missing_field(row, table, column, findings);
        }
        columns = rest;
    }
    if row.exact && findings.count == before {
        order(row, table, findings);
    }
}

/// A key type is read from the key. `exact` speaks of streams, so it does not bind a type used for both.
pub(super) const fn check_key<'a>(row: &RowInfo<'a>, key: &TableView<'a>, findings: &mut Findings) {
    check_table(&RowInfo { exact: false, ..*row }, key, Access::Read, findings);
}

/// An external state's table has the key's columns and then the fields.
pub(super) const fn check_external_state(
    row: &RowInfo<'_>,
    state: &str,
    key: &TableView<'_>,
    findings: &mut Findings,
) {
    let mut fields = row.columns();
    while let Some(field) = fields.next_column() {
        if let Some(column) = key.named(field.name) {
            findings
                .add(
                    column.span,
                    "field `$0` of `$1` repeats the key column `$2`, which the table of state `$3` already has",
                    &[field.field, row.type_name, column.name, state],
                )
                .help("remove or rename the field", &[]);
        }
    }
}

const fn compare<'a>(
    row: &RowInfo<'a>,
    field: &ColumnInfo<'a>,
    table: &TableView<'a>,
    column: &ColumnView<'a>,
    access: Access,
    findings: &mut Findings,
) {
    let Some(misfit) = field.ty.misfit(&column.ty, access) else { return };
    let [ours, theirs] = shown_types(&field.ty, &column.ty, misfit);
    findings.add(
        column.span,
        "field `$0` of `$1` is $2, but column `$3` of $4 is $5",
        &[field.field, row.type_name, ours.as_str(), column.name, table.title, theirs.as_str()],
    );
    help_misfit(&field.ty, &column.ty, misfit, findings);
}

const fn key_column<'a>(
    row: &RowInfo<'a>,
    field: &ColumnInfo<'a>,
    stream: &str,
    need: &Need<'a>,
    key: TypeInfo<'a>,
    access: Access,
    findings: &mut Findings,
) {
    let Some(misfit) = field.ty.misfit(&key, access) else { return };
    let [ours, theirs] = shown_types(&field.ty, &key, misfit);
    findings.add(
        need.span,
        "field `$0` of `$1` is $2, but `$3` keys stream `$4` by `$5` as $6",
        &[field.field, row.type_name, ours.as_str(), need.by, stream, need.column, theirs.as_str()],
    );
    help_misfit(&field.ty, &key, misfit, findings);
}

/// The two types, without an `optional` that is beside the point.
const fn shown_types(field: &TypeInfo<'_>, column: &TypeInfo<'_>, misfit: Misfit<'_>) -> [ConstText; 2] {
    match misfit {
        Misfit::Nullable | Misfit::NotNullable => [type_name(field), type_name(column)],
        _ => [type_name(field.required()), type_name(column.required())],
    }
}

const fn help_misfit(
    field: &TypeInfo<'_>,
    column: &TypeInfo<'_>,
    misfit: Misfit<'_>,
    findings: &mut Findings,
) {
    let (field, column) = (field.required(), column.required());
    match (misfit, field, column.as_simple()) {
        (Misfit::Nullable, ..) => {
            findings.help("the column takes no null: remove the `Option`, or make the column nullable", &[])
        }
        (Misfit::NotNullable, ..) => findings.help(
            "`#[flow(exact)]` demands the same nullability: use an `Option`, or make the column required",
            &[],
        ),
        (Misfit::UnknownMember(name), ..) => {
            findings.help("the column has no member `$0`: remove or rename it in the nested struct", &[name])
        }
        (Misfit::MissingMember(name), ..) => {
            findings.help("add the member `$0` to the nested struct", &[name])
        }
        (_, TypeInfo::Simple(SimpleType::Utf8), Some(wanted @ (SimpleType::String | SimpleType::Json))) => {
            findings.help("add `#[flow(column_type = \"$0\")]` to the field", &[wanted.name()])
        }
        (_, TypeInfo::Text, Some(SimpleType::Utf8)) => {
            findings.help("remove `#[flow(column_type = \"string\")]` from the field", &[])
        }
        _ => match rust_type(column) {
            Some(rust) => findings.help("make the field $0, or change the column's type", &[rust]),
            None => findings.help("change the type of the field or of the column", &[]),
        },
    };
}

/// The usual Rust type for a column.
const fn rust_type(column: &TypeInfo<'_>) -> Option<&'static str> {
    let Some(simple) = column.required().as_simple() else { return None };
    Some(match simple {
        SimpleType::Int8 => "`i8`",
        SimpleType::Int16 => "`i16`",
        SimpleType::Int32 => "`i32`",
        SimpleType::Int64 => "`i64`",
        SimpleType::Uint8 => "`u8`",
        SimpleType::Uint16 => "`u16`",
        SimpleType::Uint32 => "`u32`",
        SimpleType::Uint64 => "`u64` or `UnixTime`",
        SimpleType::Float => "`f32`",
        SimpleType::Double => "`f64`",
        SimpleType::Bool => "`bool`",
        SimpleType::Utf8 => "`String` or `&str`",
        SimpleType::String => "`Vec<u8>`, or text with `#[flow(column_type = \"string\")]`",
        _ => return None,
    })
}

/// The column that a field without one was meant for: a near miss that no other field takes.
const fn meant_column<'a>(name: &'a str, row: &RowInfo<'a>, table: &TableView<'a>) -> Option<&'a str> {
    let mut nearest = Nearest::to(name);
    let mut columns = table.columns;
    while let [column, rest @ ..] = columns {
        if row.columns().named(column.name).is_none() {
            nearest.offer(column.name);
        }
        columns = rest;
    }
    nearest.found
}

/// Whether the column lacks a field only because one is misspelled, which has been reported.
const fn is_misspelled<'a>(column: &ColumnView<'a>, row: &RowInfo<'a>, table: &TableView<'a>) -> bool {
    let mut fields = row.columns();
    while let Some(field) = fields.next_column() {
        if table.named(field.name).is_none()
            && matches!(meant_column(field.name, row, table), Some(meant) if same(meant, column.name))
        {
            return true;
        }
    }
    false
}

const fn unknown_field<'a>(
    row: &RowInfo<'a>,
    field: &ColumnInfo<'a>,
    table: &TableView<'a>,
    access: Access,
    findings: &mut Findings,
) {
    let template = "$0 has no column `$1`, for field `$2` of `$3`";
    findings.add(table.span, template, &[table.title, field.name, field.field, row.type_name]);
    if !findings.is_wording() {
        return;
    }
    if let Some(near) = meant_column(field.name, row, table) {
        findings
            .help("did you mean `$0`? Rename the field, or add `#[flow(rename = \"$0\")]` to it", &[near]);
        return;
    }
    let attribute = if matches!(access, Access::Read) { "default" } else { "skip" };
    findings.help("remove the field, mark it `#[flow($0)]`, or add the column", &[attribute]);
    if !table.columns.is_empty() {
        findings.help("; the columns are ", &[]);
    }
    let mut position = 0;
    while position < table.columns.len() {
        findings.help_item(table.columns[position].name, position, table.columns.len());
        position += 1;
    }
}

const fn missing_field(
    row: &RowInfo<'_>,
    table: &TableView<'_>,
    column: &ColumnView<'_>,
    findings: &mut Findings,
) {
    let (template, help) = if row.exact {
        ("`$0` has no field for column `$1` ($2) of $3", "add the field, or remove `#[flow(exact)]`")
    } else {
        (
            "`$0` has no field for the required column `$1` ($2) of $3",
            "add the field, or make the column nullable",
        )
    };
    findings
        .add(
            column.span,
            template,
            &[row.type_name, column.name, type_name(&column.ty).as_str(), table.title],
        )
        .help(help, &[]);
}

/// For a row that has exactly the table's columns.
const fn order(row: &RowInfo<'_>, table: &TableView<'_>, findings: &mut Findings) {
    let (mut fields, mut columns) = (row.columns(), table.columns);
    while let (Some(field), [column, rest @ ..]) = (fields.next_column(), columns) {
        if !same(field.name, column.name) {
            findings
                .add(
                    column.span,
                    "`$0` has `$1` where $2 has `$3`",
                    &[row.type_name, field.name, table.title, column.name],
                )
                .help(
                    "`#[flow(exact)]` demands the same order: put `$0` before `$1`",
                    &[column.name, field.name],
                );
            return;
        }
        columns = rest;
    }
}

/// Whether a value of this type can be an event time in `format`.
const fn holds_time(ty: &TypeInfo<'_>, format: TimeFormat) -> bool {
    use SimpleType::{
        Datetime, Datetime64, Int32, Int64, String, Timestamp, Timestamp64, Uint32, Uint64, Utf8,
    };
    match (ty.required(), format) {
        (TypeInfo::Invalid, _) => true,
        (TypeInfo::UnixTime, _) => matches!(format, TimeFormat::Seconds),
        (ty, TimeFormat::Seconds) => {
            matches!(ty.as_simple(), Some(Int32 | Uint32 | Int64 | Uint64 | Datetime | Datetime64))
        }
        (ty, TimeFormat::Microseconds) => {
            matches!(ty.as_simple(), Some(Int64 | Uint64 | Timestamp | Timestamp64))
        }
        (ty, TimeFormat::Milliseconds | TimeFormat::Nanoseconds) => {
            matches!(ty.as_simple(), Some(Int64 | Uint64))
        }
        (ty, TimeFormat::Iso8601) => matches!(ty.as_simple(), Some(String | Utf8)),
    }
}

/// The Rust type that suits a format.
const fn time_type(format: TimeFormat) -> &'static str {
    match format {
        TimeFormat::Seconds => "UnixTime",
        TimeFormat::Microseconds => "Timestamp",
        TimeFormat::Milliseconds | TimeFormat::Nanoseconds => "u64",
        TimeFormat::Iso8601 => "String",
    }
}

const fn event_time(
    row: &RowInfo<'_>,
    field: &ColumnInfo<'_>,
    need: &Need<'_>,
    format: TimeFormat,
    findings: &mut Findings,
) {
    if holds_time(&field.ty, format) {
        return;
    }
    let (format, rust) = (format.name(), time_type(format));
    let ty = type_name(field.ty.required());
    let ty = if matches!(field.ty.required(), TypeInfo::UnixTime) { "a `UnixTime`" } else { ty.as_str() };
    findings
        .add(
            need.span,
            "field `$0` of `$1` is $2, but `$3` takes the event time from `$4` in the format `$5`",
            &[field.field, row.type_name, ty, need.by, need.column, format],
        )
        .help("make the field a `$0`", &[rust]);
    if holds_time(&field.ty, TimeFormat::Seconds) {
        findings.help(", or give the assigner `format = \"seconds\"`", &[]);
    } else if holds_time(&field.ty, TimeFormat::Iso8601) {
        findings.help(", or give the assigner `format = \"iso8601\"`", &[]);
    }
}

/// A writer must have every column that is needed. A reader need not, as the source is asked for those too;
/// but if it has a time under another name, one of the two names is wrong.
const fn lacking<'a>(
    row: &RowInfo<'a>,
    stream: &EntryView<'a>,
    need: &Need<'a>,
    access: Access,
    findings: &mut Findings,
) {
    let meant = meant_field(row, stream, need);
    let misnames_time =
        need.sole_user && meant.is_some() && matches!(need.purpose, NeedPurpose::EventTime(_));
    if matches!(access, Access::Read) && !misnames_time {
        return;
    }
    let template = match need.purpose {
        NeedPurpose::Key(_) => "`$0` has no field `$1`, by which `$2` keys stream `$3`",
        NeedPurpose::EventTime(_) => {
            "`$0` has no field `$1`, from which `$2` takes the event time of stream `$3`"
        }
    };
    findings.add(need.span, template, &[row.type_name, need.column, need.by, stream.name]);
    if let Some(meant) = meant {
        findings.help("did you mean `$0`? Give the field and the spec's column one name, or ", &[meant]);
    }
    match need.purpose {
        NeedPurpose::Key(ty) => {
            findings.help("add a field `$0` that is $1", &[need.column, type_name(ty.required()).as_str()])
        }
        NeedPurpose::EventTime(format) => {
            findings.help("add the field `$0: $1`", &[need.column, time_type(format)])
        }
    };
}

/// The field that was likely meant to meet a need: one of a like name, or a time that is put to no other use.
const fn meant_field<'a>(row: &RowInfo<'a>, stream: &EntryView<'a>, need: &Need<'a>) -> Option<&'a str> {
    let mut spare_time = None;
    let mut fields = row.columns();
    while let Some(field) = fields.next_column() {
        let is_time = matches!(field.ty.required(), TypeInfo::UnixTime);
        let is_near =
            near_miss(need.column, field.name).is_some() || is_time && starts_with(need.column, field.name);
        match need.purpose {
            NeedPurpose::Key(_) if is_near => return Some(field.name),
            NeedPurpose::EventTime(format) if is_near && holds_time(&field.ty, format) => {
                return Some(field.name);
            }
            NeedPurpose::EventTime(_)
                if is_time && spare_time.is_none() && !is_needed(stream.needs, field.name) =>
            {
                spare_time = Some(field.name);
            }
            _ => {}
        }
    }
    spare_time
}

const fn starts_with(text: &str, prefix: &str) -> bool {
    matches!(text.split_at_checked(prefix.len()), Some((start, _)) if same(start, prefix))
}

const fn is_needed(mut needs: &[Need<'_>], column: &str) -> bool {
    while let [need, rest @ ..] = needs {
        if same(need.column, column) {
            return true;
        }
        needs = rest;
    }
    false
}
