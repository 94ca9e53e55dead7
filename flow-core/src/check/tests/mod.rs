//! Whole programs against specs. The wording of the rules about one parameter is in the compile-fail snapshots.

mod program;
mod schemas;

use super::*;
use crate::schema::{ColumnInfo, FieldInfo, RowInfo, Schema, SimpleType, TypeInfo};
use crate::spec::{Diagnostics, Spec, SpecSource};

type Row = &'static RowInfo<'static>;

/// From columns such as `id:text at:?time size:int64=`, where `?` is nullable and `=` has a default. The stream
/// is the type's name in lower case.
fn row(type_name: &'static str, columns: &'static str) -> Row {
    let field = |column: &'static str| {
        let (name, written) = column.split_once(':').unwrap();
        let ty = match written.trim_matches(['?', '=']) {
            "text" => TypeInfo::Text,
            "time" => TypeInfo::UnixTime,
            simple => TypeInfo::Simple(SimpleType::from_name(simple).unwrap()),
        };
        let ty = if written.starts_with('?') { TypeInfo::Optional(Box::leak(Box::new(ty))) } else { ty };
        FieldInfo::Column(ColumnInfo { has_default: written.ends_with('='), ..ColumnInfo::new(name, ty) })
    };
    let fields = Vec::leak(columns.split_whitespace().map(field).collect());
    let stream = type_name.to_lowercase().leak();
    Box::leak(Box::new(RowInfo::new(type_name, stream, fields)))
}

/// The inverse of [`row`].
fn columns(schema: &Schema) -> String {
    let column = |column: &crate::schema::Column| {
        let ty = match (column.text, column.unix_time) {
            (true, _) => "text".to_owned(),
            (_, true) => "time".to_owned(),
            _ => column.ty.required().to_string(),
        };
        let (nullable, default) =
            (if column.is_nullable() { "?" } else { "" }, if column.has_default { "=" } else { "" });
        format!("{}:{nullable}{ty}{default}", column.name)
    };
    schema.columns.iter().map(column).collect::<Vec<_>>().join(" ")
}

fn param(kind: ParamKind, row: impl Into<Option<Row>>) -> ParamInfo<'static> {
    let ty = ParamType { kind, row: row.into(), per_row: false, resource_class: None, collection: None };
    ParamInfo {
        name: kind.name().to_lowercase().leak(),
        ty,
        overrides: &[],
        key: None,
        wall_clock: false,
        ttl: None,
        argument: "",
    }
}

fn named(param: ParamInfo<'static>, names: &[&'static str]) -> ParamInfo<'static> {
    let key = param.ty.kind.override_key().unwrap();
    ParamInfo { overrides: Vec::leak(names.iter().map(|&name| (key, name)).collect()), ..param }
}

fn handler(
    computation: &'static str,
    function: &'static str,
    params: &[ParamInfo<'static>],
) -> HandlerInfo<'static> {
    HandlerInfo {
        computation,
        function,
        file: "src/main.rs",
        line: 7,
        window: None,
        ordered: None,
        calls: None,
        params: Vec::leak(params.to_vec()),
    }
}

/// A passthrough source, `read_STREAM`.
fn reader(stream: &str, more: &str) -> String {
    format!(
        "read_{stream} = {{computation_class_name = TSwiftPassthroughOrderedSourceComputation;
            source_streams = {{queue = {{source_class_name = TQueueSource}}}}; output_stream_ids = [{stream}]; {more}}};"
    )
}

/// A computation whose key is `id`, a nullable string.
fn keyed(id: &str, class: &str, inputs: &str, outputs: &str, more: &str) -> String {
    format!(
        "{id} = {{computation_class_name = {class}; input_stream_ids = [{inputs}]; output_stream_ids = [{outputs}];
            group_by_schema = [{{name = hash; expression = \"farm_hash(id)\"; type = uint64; required = %true}};
                {{name = id; type = string}}]; {more}}};"
    )
}

fn transform(id: &str, inputs: &str, outputs: &str, more: &str) -> String {
    keyed(id, "TTransformCompanionComputation", inputs, outputs, more)
}

fn passthrough(id: &str, inputs: &str, output: &str) -> String {
    keyed(id, "TSwiftPassthroughComputation", inputs, output, "")
}

fn spec(computations: &[String], more: &str) -> Spec {
    let text = format!("{{spec = {{computations = {{{}}}; {more}}}}}", computations.join("\n"));
    let (spec, diagnostics) = Spec::parse(&SpecSource::new("pipeline.yson", text));
    spec.unwrap_or_else(|| panic!("{diagnostics}"))
}

#[track_caller]
fn linked(spec: &Spec, handlers: &[HandlerInfo<'_>]) -> Linked {
    let (linked, diagnostics) = link(spec, handlers);
    linked.unwrap_or_else(|| panic!("{diagnostics}"))
}

/// Expects one error for each entry, whose text has all of that entry's parts.
#[track_caller]
fn assert_errors(diagnostics: &Diagnostics, expected: &[&[&str]]) {
    assert_eq!(diagnostics.errors().count(), expected.len(), "{diagnostics}");
    for parts in expected {
        let is_match = |text: String| parts.iter().all(|part| text.contains(part));
        assert!(
            diagnostics.errors().any(|error| is_match(error.to_string())),
            "no {parts:?} in:\n{diagnostics}"
        );
    }
}

#[track_caller]
fn assert_refused(spec: &Spec, handlers: &[HandlerInfo<'_>], expected: &[&[&str]]) {
    let (linked, diagnostics) = link(spec, handlers);
    assert_errors(&diagnostics, expected);
    assert!(linked.is_none());
}
