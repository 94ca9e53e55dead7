//! Converts wire rows to and from the Arrow batches that operators work on.
//!
//! 64-bit numbers, booleans and strings are copied straight between the two. Every other type goes by way of a
//! YSON value, through the rules that files in that format follow.

mod decode;
mod encode;

pub(super) use decode::WireRowDecoder;
pub(super) use encode::WireRowEncoder;
use flow_core::schema::Schema;
use flow_core::{spec, yson};

use super::wire::batch::WireState;

/// Reads the schema that a worker sent for the stream or table `name`.
pub(super) fn parse_schema(name: &str, bytes: &[u8]) -> Result<Schema, String> {
    let schema = yson::parse(bytes).map_err(|error| error.to_string());
    let schema = schema.and_then(|node| spec::schema_from_yson(&node).map_err(|errors| errors.to_string()));
    schema.map_err(|error| format!("cannot read the schema of `{name}`: {error}"))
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
