//! Wire rows to and from the Arrow batches that operators work on.
//!
//! 64-bit numbers, booleans and strings are copied straight between the two. Every other type goes by way of a
//! YSON value, through the rules that files in that format follow.

mod decode;
mod encode;

pub(super) use decode::Decoder;
pub(super) use encode::Encoder;
use flow_core::schema::{ColumnType, Schema};
use flow_core::{spec, yson};

use super::wire::row::Code;

/// The code of a type whose values are the same bits or bytes in a row and in Arrow.
fn direct_code(ty: &ColumnType) -> Option<Code> {
    Some(match ty.required() {
        ColumnType::Int64 => Code::Int64,
        ColumnType::Uint64 => Code::Uint64,
        ColumnType::Double => Code::Double,
        ColumnType::Bool => Code::Boolean,
        ColumnType::String | ColumnType::Utf8 => Code::String,
        ColumnType::Yson => Code::Any,
        _ => return None,
    })
}

/// Reads the schema that a worker sent for the stream or table `name`.
pub(super) fn parse_schema(name: &str, bytes: &[u8]) -> Result<Schema, String> {
    let schema = yson::parse(bytes).map_err(|error| error.to_string());
    let schema = schema.and_then(|node| spec::schema_from_yson(&node).map_err(|errors| errors.to_string()));
    schema.map_err(|error| format!("cannot read the schema of `{name}`: {error}"))
}
