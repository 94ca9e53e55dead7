//! Rules about the columns of the streams that a computation reads and emits.

use crate::schema::{Column, ColumnType, Schema};
use crate::spec::{Assigner, Computation, Diagnostic, Diagnostics, TimeFormat};

/// Checks a computation's keys, assigner and passthrough against those of its streams that have a schema.
pub(crate) fn check_schemas<'a>(
    computation: &Computation,
    schema_of: &dyn Fn(&str) -> Option<&'a Schema>,
    diagnostics: &mut Diagnostics,
) {
    let known = |streams: &[String]| {
        streams.iter().filter_map(|id| Some((id.clone(), schema_of(id)?))).collect::<Vec<_>>()
    };
    let (inputs, outputs) = (known(&computation.inputs), known(&computation.outputs));
    let mut report = |path: &[&str], fault: Option<Diagnostic>| {
        diagnostics.extend(fault.map(|error| error.at(computation.locate(path))));
    };
    for (stream, schema) in &inputs {
        let fields = computation.key_in(stream).columns;
        for field in &fields {
            report(&["group_by_schema", &field.name], key_fault(field, stream, schema));
        }
        for (field, Column { name, .. }) in fields.iter().zip(computation.key.plain().columns) {
            if field.name != name && schema.column(&name).is_some() {
                let error = Diagnostic::error(format!(
                    "the key of `{}` calls `{}` of stream `{stream}` `{name}`, which is another of its columns",
                    computation.id, field.name
                ));
                let help = "give that column, or the key's, another name";
                report(&["group_by_schema", &name], Some(error.help(help)));
            }
        }
        for joiner in computation.joiners.iter().filter(|joiner| joiner.looks_up(stream)) {
            let path = ["external_state_joiners", &joiner.name, "join_on", "key_schema_override"];
            for column in joiner.key_override.iter().flat_map(|key| key.plain().columns) {
                report(&[&path[..], &[&column.name]].concat(), key_fault(&column, stream, schema));
            }
        }
    }
    for (stream, schema) in &outputs {
        let path = ["watermark_strategy", "event_timestamp_assigner", "column"];
        report(&path, computation.assigner.as_ref().and_then(|it| assigner_fault(it, stream, schema)));
        for (input, from) in inputs.iter().filter(|_| computation.passthrough) {
            for column in &schema.columns {
                report(&["output_stream_ids", stream], copy_fault(column, from, input, stream));
            }
        }
    }
}

fn names(schema: &Schema) -> impl Iterator<Item = &str> {
    schema.columns.iter().map(|column| column.name.as_str())
}

fn key_fault(Column { name, ty, .. }: &Column, stream: &str, schema: &Schema) -> Option<Diagnostic> {
    let Some(Column { ty: found, .. }) = schema.column(name) else {
        let error = Diagnostic::error(format!("stream `{stream}` lacks the key column `{name}`"));
        return Some(error.suggest(name, names(schema)));
    };
    if found == ty || matches!(ty, ColumnType::Optional(item) if **item == *found) {
        return None;
    }
    let help = match (found.required(), ty.required()) {
        (found, wanted) if found == wanted => "make the key column nullable, or the stream's column required",
        (ColumnType::Utf8, ColumnType::String) => {
            "give the key column `type = \"utf8\"`, or the stream's field `#[flow(column_type = \"string\")]`"
        }
        _ => "give both the same type",
    };
    let message = format!("the key column `{name}` is {ty}, but in stream `{stream}` it is {found}");
    Some(Diagnostic::error(message).help(help))
}

fn assigner_fault(assigner: &Assigner, stream: &str, schema: &Schema) -> Option<Diagnostic> {
    let name = &assigner.column;
    let Some(Column { ty, .. }) = schema.column(name) else {
        let message = format!("stream `{stream}` lacks `{name}`, the column of its event time");
        return Some(Diagnostic::error(message).suggest(name, names(schema)));
    };
    let help = match (assigner.format, Physical::of(ty)) {
        (TimeFormat::Iso8601, Physical::String) => return None,
        (format, Physical::Int | Physical::Uint) if format.unit().is_some() => return None,
        (_, Physical::String) => "for text, add `format = \"iso8601\"`",
        (_, Physical::Int | Physical::Uint) => {
            "for a number, `format` is `seconds`, `milli_seconds`, `micro_seconds` or `nano_seconds`"
        }
        _ => "use an integer column, or text with `format = \"iso8601\"`",
    };
    let message = format!("`{name}` of stream `{stream}` is {ty}, which gives no event time in this format");
    Some(Diagnostic::error(message).help(help))
}

fn copy_fault(column: &Column, from: &Schema, input: &str, output: &str) -> Option<Diagnostic> {
    let Column { name, ty, .. } = column;
    let (message, help) = match from.column(name).map(|found| &found.ty) {
        None if !ty.is_nullable() => (
            format!("`{output}` requires the column `{name}`, and `{input}`, which it copies, has none"),
            "make the column nullable, or add it to the input",
        ),
        Some(found) if Physical::of(found) != Physical::of(ty) => (
            format!("`{name}` is {found} in `{input}` and {ty} in `{output}`"),
            "a passthrough converts nothing: give both the same type",
        ),
        _ => return None,
    };
    Some(Diagnostic::error(message).help(help))
}

/// How a cluster holds a value.
#[derive(Clone, Copy, PartialEq)]
enum Physical {
    Int,
    Uint,
    Double,
    Bool,
    String,
    Yson,
    Null,
}

impl Physical {
    fn of(ty: &ColumnType) -> Self {
        use ColumnType as T;
        match ty.required() {
            T::Float | T::Double => Self::Double,
            T::Bool => Self::Bool,
            T::String | T::Utf8 | T::Json | T::Uuid | T::Decimal { .. } => Self::String,
            T::Null | T::Void => Self::Null,
            other => match other.as_simple().and_then(|simple| simple.bounds()) {
                Some((0, _)) => Self::Uint,
                Some(_) => Self::Int,
                None => Self::Yson,
            },
        }
    }
}
