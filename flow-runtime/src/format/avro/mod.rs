//! Avro: values one at a time, as Kafka carries them, and container files.
//!
//! `arrow-avro` turns values into columns and back. It trusts its input, so schemas pass through `schema` first. Files
//! are divided into blocks by `container`, since the library's reader takes a truncated file for a whole one and
//! unpacks a block of any size.

pub(crate) mod container;
mod encode;
mod schema;
#[cfg(feature = "kafka")]
mod values;

use arrow::array::RecordBatch;
use arrow_avro::reader::Decoder;

pub(crate) use self::encode::AvroEncoder;
#[cfg(feature = "kafka")]
pub(crate) use self::{schema::WriterSchema, values::decode_values};

/// An attribute of a field whose name Avro does not allow. It holds the column's own name.
const COLUMN_NAME: &str = "flow.name";
/// The logical type of an `interval`, as `arrow-avro` calls it. Avro's own `duration` counts months and days.
const INTERVAL: &str = "arrow.duration-micros";

/// A library's message, without the name of its kind of error.
fn cause(error: impl std::fmt::Display) -> String {
    let message = error.to_string();
    message.rsplit_once("rror: ").map_or(&*message, |(_, cause)| cause).to_owned()
}

/// The values that were decoded since the last call. Their text and enums are only checked now.
fn take_batch(decoder: &mut Decoder) -> Result<RecordBatch, String> {
    Ok(decoder.flush().map_err(cause)?.unwrap_or_else(|| RecordBatch::new_empty(decoder.schema())))
}
