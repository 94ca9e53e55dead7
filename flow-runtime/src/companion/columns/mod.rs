//! Converts wire rows to and from the Arrow batches that operators work on.
//!
//! 64-bit numbers, booleans and strings are copied straight between the two. Every other type goes by way of a
//! YSON value, through the rules that files in that format follow.

mod decode;
mod encode;

pub(super) use decode::WireRowDecoder;
pub(super) use encode::WireRowEncoder;
use flow_core::schema::{Column, ColumnType, Schema};
use flow_core::spec;
use flow_core::yson::{self, Node};

use super::wire::batch::WireState;

/// The tag of an opaque column is this, followed by its real type.
const UNKNOWN_TYPE: &str = "the unknown type ";

/// Reads the schema that a worker sent for the stream or table `name`.
pub(super) fn parse_schema(name: &str, bytes: &[u8]) -> Result<Schema, String> {
    let unreadable = |error: &dyn std::fmt::Display| format!("cannot read the schema of `{name}`: {error}");
    let node = yson::parse(bytes).map_err(|error| unreadable(&error))?;
    let schema =
        spec::schema_from_yson(&node).or_else(|_| spec::schema_from_yson(&with_opaque_columns(node)));
    schema.map_err(|errors| unreadable(&errors))
}

/// A queue or a table may have columns of types that are unknown here. Every value carries its physical type, so such a
/// column can be skipped or kept as `yson`.
fn with_opaque_columns(mut schema: Node) -> Node {
    let yson::Value::List(columns) = &mut schema.value else { return schema };
    for column in columns {
        let ty = column.get("type_v3").or(column.get("type"));
        if let Some((name, ty)) = column.get("name").zip(ty)
            && spec::schema_from_yson(&Node::list([column.clone()])).is_err()
        {
            let tag = format!("{UNKNOWN_TYPE}{}", yson::to_text(ty));
            let opaque = ColumnType::Tagged(tag, Box::new(ColumnType::Optional(Box::new(ColumnType::Yson))));
            *column = Node::map([("name", name.clone()), ("type_v3", spec::type_to_yson(&opaque))]);
        }
    }
    schema
}

/// Gives a line for each opaque column, to explain an error that calls it `yson`.
pub(super) fn opaque_notes((name, schema): (&String, &Schema)) -> String {
    let note = |column: &Column| match &column.ty {
        ColumnType::Tagged(tag, _) if tag.starts_with(UNKNOWN_TYPE) => {
            format!("\nin the schema of `{name}`, `{}` has {tag}, and counts as yson", column.name)
        }
        _ => String::new(),
    };
    schema.columns.iter().map(note).collect()
}

/// The columns that follow the key in the table of an external or a joined state.
pub(super) fn table_schema(state: &WireState<'_>) -> Result<Schema, String> {
    match state.format {
        0 => parse_schema(state.name, state.schema),
        _ => Err(format!(
            "`{}` is not kept as rows; only the simple state manager and joiner are supported",
            state.name
        )),
    }
}
