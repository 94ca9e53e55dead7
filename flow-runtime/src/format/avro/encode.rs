//! Derives an Avro schema from a stream's, and writes rows as its values.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{self, DataType, Field, FieldRef, Fields, SchemaRef, TimeUnit};
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::format::AvroBinaryFormat;
use arrow_avro::writer::{EncodedRows, WriterBuilder};
use flow_core::batch::batch_in;
use flow_core::schema::Schema;
use serde_json::{Value, json};

use super::schema::WriterSchema;
use super::{COLUMN_NAME, INTERVAL, cause};

/// Every record has this name, so that renaming a stream or a type does not make its schema incompatible. A nested
/// one has the path to it as its namespace.
const RECORD_NAME: &str = "Row";

pub(crate) struct AvroEncoder {
    /// The columns under Avro's names and in its types, with the Avro schema as metadata.
    columns: SchemaRef,
}

impl AvroEncoder {
    pub(crate) fn new(schema: &Schema) -> Result<Self, String> {
        let (record, fields) = record(schema.to_stored_arrow().fields(), "")?;
        let text = record.to_string();
        WriterSchema::parse(&text, &[])
            .map_err(|reason| format!("its Avro schema cannot be read: {reason}"))?;
        let mut columns = datatypes::Schema::new(fields);
        columns.metadata.insert(SCHEMA_METADATA_KEY.to_owned(), text);
        Ok(Self { columns: Arc::new(columns) })
    }

    /// The Avro schema, as JSON.
    pub(crate) fn schema(&self) -> &str {
        self.columns.metadata().get(SCHEMA_METADATA_KEY).map_or("", String::as_str)
    }

    pub(crate) fn encode(&self, batch: &RecordBatch) -> Result<EncodedRows, String> {
        let exactly = CastOptions { safe: false, ..CastOptions::default() };
        let cast = |(column, field): (&ArrayRef, &FieldRef)| {
            cast_with_options(column, field.data_type(), &exactly).map_err(|error| {
                let (name, cause) = (field.name(), cause(error));
                format!("column `{name}`: Avro's integers end at 2^63 - 1; write an i64 or text ({cause})")
            })
        };
        let columns =
            batch.columns().iter().zip(self.columns.fields()).map(cast).collect::<Result<_, _>>()?;
        let batch = batch_in(self.columns.clone(), columns, batch.num_rows()).map_err(cause)?;
        let builder = WriterBuilder::new(datatypes::Schema::clone(&self.columns));
        let mut encoder = builder.build_encoder::<AvroBinaryFormat>().map_err(cause)?;
        encoder.encode(&batch).map_err(cause)?;
        Ok(encoder.flush())
    }
}

/// `path` is empty, or ends in a dot.
fn record(members: &Fields, path: &str) -> Result<(Value, Fields), String> {
    let (mut described, mut fields) = (Vec::new(), Vec::<Field>::new());
    for member in members {
        let name = legal_name(member.name());
        if fields.iter().any(|field| *field.name() == name) {
            return Err(format!(
                "two columns would be `{path}{name}`, since Avro's names have only ASCII letters, digits and `_`; \
                 rename `{}`",
                member.name()
            ));
        }
        let (ty, field) = avro_type(member, &format!("{path}{name}"))?;
        let mut description = json!({"name": name, "type": ty});
        if member.is_nullable() {
            description["default"] = Value::Null;
        }
        if *member.name() != name {
            description[COLUMN_NAME] = json!(member.name());
        }
        described.push(description);
        fields.push(field.with_name(name));
    }
    Ok((
        json!({"type": "record", "name": format!("{path}{RECORD_NAME}"), "fields": described}),
        fields.into(),
    ))
}

fn legal_name(name: &str) -> String {
    let start = if name.starts_with(|first: char| !first.is_ascii_digit()) { "" } else { "_" };
    format!("{start}{}", name.replace(|char: char| !char.is_ascii_alphanumeric(), "_"))
}

/// The Avro type of a field, and the field that its values are cast to.
fn avro_type(field: &Field, path: &str) -> Result<(Value, Field), String> {
    let mut cast = Field::new(field.name(), field.data_type().clone(), field.is_nullable());
    let logical = |ty: &str, logical: &str| json!({"type": ty, "logicalType": logical});
    let ty = match field.data_type() {
        DataType::Null => return Ok((json!("null"), cast)),
        DataType::Boolean => json!("boolean"),
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::UInt8 | DataType::UInt16 => {
            json!("int")
        }
        DataType::Int64 | DataType::UInt32 | DataType::UInt64 => {
            cast.set_data_type(DataType::Int64);
            json!("long")
        }
        DataType::Float32 => json!("float"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Binary => json!("bytes"),
        DataType::FixedSizeBinary(16) => {
            cast.metadata_mut().insert("logicalType", "uuid");
            logical("string", "uuid")
        }
        DataType::Date32 => logical("int", "date"),
        DataType::Timestamp(TimeUnit::Millisecond, _) => logical("long", "timestamp-millis"),
        DataType::Timestamp(TimeUnit::Microsecond, _) => logical("long", "timestamp-micros"),
        DataType::Duration(TimeUnit::Microsecond) => logical("long", INTERVAL),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        DataType::List(item) => {
            let (items, item) = avro_type(item, path)?;
            cast.set_data_type(DataType::List(Arc::new(item)));
            json!({"type": "array", "items": items})
        }
        DataType::Map(entry, is_sorted) => match entry.data_type() {
            DataType::Struct(parts) if *parts[0].data_type() == DataType::Utf8 => {
                let (values, value) = avro_type(&parts[1], path)?;
                let entry = Field::new_struct(entry.name(), vec![parts[0].clone(), Arc::new(value)], false);
                cast.set_data_type(DataType::Map(Arc::new(entry), *is_sorted));
                json!({"type": "map", "values": values})
            }
            _ => {
                return Err(format!(
                    "Avro's maps have text for keys, and `{path}` has not; make it a list of pairs"
                ));
            }
        },
        DataType::Struct(members) => {
            let (record, members) = record(members, &format!("{path}."))?;
            cast.set_data_type(DataType::Struct(members));
            record
        }
        other => return Err(format!("Avro has no type for `{path}`, which is {other}")),
    };
    Ok((if field.is_nullable() { json!(["null", ty]) } else { ty }, cast))
}
