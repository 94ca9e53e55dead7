//! Chooses how records become rows: a JSON object's keys are the columns, or the parts of the record itself are.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use flow_core::schema::{Column, ColumnType, Schema};

use crate::connector::kafka::topic::Topic;
use crate::connector::source::SourceContext;
use crate::error::Error;
use crate::format::json::JsonDecoder;
use crate::format::{ReadRequest, TableLayout, TextOptions};

/// A record as a cluster's `TKafkaSource` gives it.
fn raw_schema() -> Schema {
    let optional = |ty| ColumnType::Optional(Box::new(ty));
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

pub(super) enum RecordFormat {
    /// Without a schema, the first records give the columns.
    Json(ReadRequest, Box<OnceLock<Result<JsonDecoder, String>>>),
    /// The schema has only the parts that the layout takes.
    Raw(SchemaRef, TableLayout),
}

impl RecordFormat {
    pub(super) fn new(topic: &Topic, context: &SourceContext) -> Result<Self, Error> {
        let raw = raw_schema();
        let wanted = ReadRequest::new(context.schema.clone(), TextOptions::default(), context.keep_going);
        let is_raw = match (topic.choice("format", &["json", "raw"])?, &context.schema) {
            (Some(format), _) => format == "raw",
            (None, None) => topic.declared,
            (None, Some(schema)) => {
                let is_part = |column: &Column| raw.column(&column.name).is_some();
                let is_string =
                    |ty: &ColumnType| matches!(ty.required(), ColumnType::String | ColumnType::Utf8);
                schema.columns.iter().all(is_part)
                    && (topic.declared || schema.column("data").is_some_and(|data| is_string(&data.ty)))
            }
        };
        if !is_raw {
            if topic.declared {
                tracing::warn!(
                    "{topic}: values are read as JSON objects; a cluster gives only the raw record"
                );
            }
            return Ok(Self::Json(wanted, Box::default()));
        }
        let parts = raw.to_stored_arrow();
        let layout = TableLayout::new(&parts, &wanted).map_err(|reason| topic.usage_error(reason))?;
        let taken = parts.project(&layout.projection).map_err(|error| topic.failure(error))?;
        Ok(Self::Raw(Arc::new(taken), layout))
    }
}
