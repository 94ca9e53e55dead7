//! Rules about the columns of the streams that a computation reads and emits.

use crate::schema::{Column, ColumnType, Schema};
use crate::spec::{Computation, Diagnostic, Diagnostics, TimeFormat};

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
    for (stream, schema) in &inputs {
        key(computation, &["group_by_schema"], &computation.key_in(stream), (stream, schema), diagnostics);
        for (field, column) in computation.key_in(stream).columns.iter().zip(computation.key.plain().columns)
        {
            if field.name != column.name && schema.column(&column.name).is_some() {
                let (id, name) = (&computation.id, &column.name);
                let message = format!(
                    "the key of `{id}` calls `{}` of stream `{stream}` `{name}`, which is another of its columns",
                    field.name
                );
                let error = Diagnostic::error(message).at(computation.locate(&["group_by_schema", name]));
                diagnostics.push(error.help("give that column, or the key's, another name"));
            }
        }
        for joiner in &computation.joiners {
            if let Some(own_key) = joiner.key_override.as_ref().filter(|_| joiner.looks_up(stream)) {
                let path = ["external_state_joiners", &joiner.name, "join_on", "key_schema_override"];
                key(computation, &path, &own_key.plain(), (stream, schema), diagnostics);
            }
        }
    }
    for (stream, schema) in &outputs {
        diagnostics.extend(assigner(computation, stream, schema));
        for (input, from) in inputs.iter().filter(|_| computation.passthrough) {
            let faults = schema.columns.iter().filter_map(|column| copy_fault(column, from, input, stream));
            diagnostics
                .extend(faults.map(|error| error.at(computation.locate(&["output_stream_ids", stream]))));
        }
    }
}

fn names(schema: &Schema) -> impl Iterator<Item = &str> {
    schema.columns.iter().map(|column| column.name.as_str())
}

fn key(
    computation: &Computation,
    path: &[&str],
    key: &Schema,
    (stream, schema): (&str, &Schema),
    diagnostics: &mut Diagnostics,
) {
    for Column { name, ty, .. } in &key.columns {
        let error = match schema.column(name) {
            None => Diagnostic::error(format!("stream `{stream}` lacks the key column `{name}`"))
                .suggest(name, names(schema)),
            Some(found)
                if found.ty == *ty || matches!(ty, ColumnType::Optional(item) if **item == found.ty) =>
            {
                continue;
            }
            Some(found) => {
                let help = match (found.ty.required(), ty.required()) {
                    (found, wanted) if found == wanted => {
                        "make the key column nullable, or the stream's column required"
                    }
                    (ColumnType::Utf8, ColumnType::String) => {
                        "give the key column `type = \"utf8\"`, or the stream's field `#[flow(column_type = \"string\")]`"
                    }
                    _ => "give both the same type",
                };
                Diagnostic::error(format!(
                    "the key column `{name}` is {ty}, but in stream `{stream}` it is {}",
                    found.ty
                ))
                .help(help)
            }
        };
        diagnostics.push(error.at(computation.locate(&[path, &[name]].concat())));
    }
}

fn assigner(computation: &Computation, stream: &str, schema: &Schema) -> Option<Diagnostic> {
    let assigner = computation.assigner.as_ref()?;
    let name = &assigner.column;
    let error = match schema.column(name) {
        None => Diagnostic::error(format!("stream `{stream}` lacks `{name}`, the column of its event time"))
            .suggest(name, names(schema)),
        Some(column) => {
            let help = match (assigner.format, Physical::of(&column.ty)) {
                (TimeFormat::Iso8601, Physical::String) => return None,
                (format, Physical::Int | Physical::Uint) if format.unit().is_some() => return None,
                (_, Physical::String) => "for text, add `format = \"iso8601\"`",
                (_, Physical::Int | Physical::Uint) => {
                    "for a number, `format` is `seconds` or `milli_seconds`"
                }
                _ => "use an integer column, or text with `format = \"iso8601\"`",
            };
            Diagnostic::error(format!(
                "`{name}` of stream `{stream}` is {}, which gives no event time in this format",
                column.ty
            ))
            .help(help)
        }
    };
    Some(error.at(computation.locate(&["watermark_strategy", "event_timestamp_assigner", "column"])))
}

fn copy_fault(column: &Column, from: &Schema, input: &str, output: &str) -> Option<Diagnostic> {
    let name = &column.name;
    match from.column(name) {
        None => (!column.is_nullable()).then(|| {
            Diagnostic::error(format!(
                "`{output}` requires the column `{name}`, and `{input}`, which it copies, has none"
            ))
            .help("make the column nullable, or add it to the input")
        }),
        Some(found) => (Physical::of(&found.ty) != Physical::of(&column.ty)).then(|| {
            Diagnostic::error(format!(
                "`{name}` is {} in `{input}` and {} in `{output}`",
                found.ty, column.ty
            ))
            .help("a passthrough converts nothing: give both the same type")
        }),
    }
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
