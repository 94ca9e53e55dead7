//! Chooses how records become rows: the fields of a JSON or Avro value are the columns, or the record's parts are.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use flow_core::schema::{Column, ColumnType, Schema};

#[cfg(feature = "avro")]
use super::avro::AvroFormat;
use crate::connector::input::InputContext;
use crate::connector::kafka::topic::Topic;
use crate::error::Error;
use crate::format::json::JsonDecoder;
use crate::format::{ReadRequest, TableLayout, TextOptions};

pub(super) const HEADERS: &str = "headers";

/// A record as a cluster's `TKafkaSource` gives it.
fn raw_schema() -> Schema {
    let columns = [
        ("data", optional(ColumnType::String)),
        ("key", optional(ColumnType::String)),
        ("unparsed", optional(ColumnType::Yson)),
        ("partition", ColumnType::Int64),
        ("offset", ColumnType::Int64),
        ("sub_offset", ColumnType::Int64),
        ("timestamp", optional(ColumnType::Int64)),
    ];
    Schema::new(columns.map(|(name, ty)| Column::new(name, ty)).into())
}

/// The parts of a record that can fill these columns.
fn raw_parts(wanted: Option<&Schema>) -> Schema {
    let mut parts = raw_schema();
    let Some(wanted) = wanted else { return parts };
    let is_exact =
        |column: &Column| matches!(column.ty.required(), ColumnType::Timestamp | ColumnType::Timestamp64);
    if wanted.column("timestamp").is_some_and(is_exact) {
        parts.columns.retain(|part| part.name != "timestamp");
        // Arrow holds this type in milliseconds, as Kafka does.
        parts.columns.push(Column::new("timestamp", optional(ColumnType::Datetime64)));
    }
    let header = ColumnType::Tuple(vec![ColumnType::String, optional(ColumnType::String)]);
    parts.columns.push(Column::new(HEADERS, optional(ColumnType::List(Box::new(header)))));
    parts
}

fn optional(ty: ColumnType) -> ColumnType {
    ColumnType::Optional(Box::new(ty))
}

/// Whether the columns can only mean the raw record. A JSON object may well have `data` and `headers`.
fn asks_for_raw(topic: &Topic, wanted: &Schema) -> bool {
    let raw = raw_schema();
    let is_string = |data: &Column| matches!(data.ty.required(), ColumnType::String | ColumnType::Utf8);
    let is_record =
        wanted.columns.iter().all(|column| column.name == HEADERS || raw.column(&column.name).is_some())
            && (topic.declared || wanted.column("data").is_some_and(is_string));
    if is_record && wanted.column(HEADERS).is_some() {
        tracing::warn!(
            "{topic}: `headers` is read as a key of a JSON value; add `format=raw` for the record's own headers, or \
             `format=json` to confirm"
        );
        return false;
    }
    is_record
}

pub(super) enum RecordFormat {
    /// Without a schema, the first records give the columns.
    Json(ReadRequest, Box<OnceLock<Result<JsonDecoder, String>>>),
    /// The schema has only the parts that the layout takes.
    Raw(SchemaRef, TableLayout),
    #[cfg(feature = "avro")]
    Avro(Arc<AvroFormat>),
}

impl RecordFormat {
    pub(super) fn new(topic: &Topic, context: &InputContext) -> Result<Self, Error> {
        let wanted = ReadRequest::new(context.schema.clone(), TextOptions::default(), context.keep_going);
        let is_raw = match (topic.format(&["json", "raw", "avro"])?, &context.schema) {
            #[cfg(feature = "avro")]
            (Some("avro"), _) => {
                if topic.declared {
                    tracing::warn!("{topic}: values are read as Avro; a cluster gives only the raw record");
                }
                return Ok(Self::Avro(Arc::new(AvroFormat::new(topic, wanted)?)));
            }
            (Some(format), _) => format == "raw",
            (None, None) => topic.declared,
            (None, Some(schema)) => asks_for_raw(topic, schema),
        };
        if !is_raw {
            if topic.declared {
                tracing::warn!(
                    "{topic}: values are read as JSON objects; a cluster gives only the raw record"
                );
            }
            return Ok(Self::Json(wanted, Box::default()));
        }
        let parts = raw_parts(context.schema.as_ref()).to_stored_arrow();
        let layout = TableLayout::new(&parts, &wanted).map_err(|reason| topic.usage_error(reason))?;
        let taken = parts.project(&layout.projection).map_err(|error| topic.failure(error))?;
        Ok(Self::Raw(Arc::new(taken), layout))
    }

    /// Describes an outage of the schema registry.
    pub(super) fn status(&self) -> Option<String> {
        match self {
            #[cfg(feature = "avro")]
            Self::Avro(format) => format.outage.status(),
            _ => None,
        }
    }
}
