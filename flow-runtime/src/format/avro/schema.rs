//! Checks a writer's schema, and rewrites it with only what decoding needs.
//!
//! Named types are written out wherever they are used. That joins a schema with those it refers to, and shows its true
//! size. Each item of an array must take a byte, so that a wrong count cannot outrun the data.

use arrow::datatypes::SchemaRef;
use arrow_avro::reader::{Decoder, DecoderMode, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use foldhash::HashMap;
use serde_json::{Value, json};

use super::{COLUMN_NAME, INTERVAL, cause};
use crate::format::request::MAX_COLUMNS;
use crate::format::table::catch_panic;

/// A null in place of a `fixed` takes as much memory as a value.
const MAX_FIXED_BYTES: u64 = 4 << 10;
const MAX_REPEATED_BYTES: usize = 4 << 20;
const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

/// The schema that some values were written with.
pub(crate) struct WriterSchema {
    store: SchemaStore,
    pub(super) columns: SchemaRef,
}

impl WriterSchema {
    /// Each of the `references` defines types that later ones, or the schema, use by name.
    pub(crate) fn parse(text: &str, references: &[String]) -> Result<Self, String> {
        let mut types = NamedTypes::default();
        let mut expand = |text: &str| {
            let schema = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
            types.expand(&schema, "")
        };
        references.iter().try_for_each(|reference| expand(reference).map(drop))?;
        let schema = expand(text)?;
        if schema["type"] != "record" {
            return Err("it is not a record, so it has no columns".to_owned());
        }
        let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
        store.set(Fingerprint::Id(0), AvroSchema::new(schema.to_string())).map_err(cause)?;
        let columns = catch_panic(|| decoder_of(&store))?.schema();
        Ok(Self { store, columns })
    }

    /// A decoder of one value at a time. It is of no use after an error.
    pub(super) fn decoder(&self) -> Result<Decoder, String> {
        decoder_of(&self.store)
    }
}

fn decoder_of(store: &SchemaStore) -> Result<Decoder, String> {
    let builder = ReaderBuilder::new().with_decoder_mode(DecoderMode::UnframedDatum);
    builder.with_batch_size(usize::MAX).with_writer_schema_store(store.clone()).build_decoder().map_err(cause)
}

#[derive(Default)]
struct NamedTypes {
    /// Each definition by its full name, with the number of types in it. It is `None` until its end.
    definitions: HashMap<String, Option<(Value, usize)>>,
    count: usize,
    repeated_bytes: usize,
}

impl NamedTypes {
    fn expand(&mut self, schema: &Value, namespace: &str) -> Result<Value, String> {
        self.count += 1;
        if self.count > MAX_COLUMNS || self.repeated_bytes > MAX_REPEATED_BYTES {
            return Err(format!("written out in full, it has over {MAX_COLUMNS} types or 4 MiB"));
        }
        let kind = match schema {
            Value::Array(branches) => {
                return branches.iter().map(|branch| self.expand(branch, namespace)).collect();
            }
            Value::String(kind) => kind,
            _ => match schema.get("type").ok_or("a type is missing")? {
                Value::String(kind) => kind,
                inner => return self.expand(inner, namespace),
            },
        };
        match kind.as_str() {
            "record" | "error" | "enum" | "fixed" if schema.is_object() => self.define(schema, namespace),
            "array" if schema.is_object() => match self.expand(&schema["items"], namespace)? {
                items if takes_no_bytes(&items) => Err("it has an array whose items hold nothing".to_owned()),
                items => Ok(json!({"type": "array", "items": items})),
            },
            "map" if schema.is_object() => {
                Ok(json!({"type": "map", "values": self.expand(&schema["values"], namespace)?}))
            }
            _ if PRIMITIVES.contains(&kind.as_str()) => Ok(match schema["logicalType"].as_str() {
                // A UUID stays text, which suits a field of either type.
                None | Some("uuid") => json!(kind),
                // A time of day is read as an interval.
                Some(INTERVAL) => json!({"type": kind, "logicalType": "time-micros"}),
                Some(_) => only(schema, &["type", "logicalType", "precision", "scale"]),
            }),
            _ => self.look_up(kind, namespace),
        }
    }

    fn define(&mut self, schema: &Value, namespace: &str) -> Result<Value, String> {
        let name = schema["name"].as_str().ok_or("a record, enum or fixed has no name")?;
        let name = full_name(name, schema["namespace"].as_str().unwrap_or(namespace));
        let (namespace, count) = (name.rsplit_once('.').map_or("", |(namespace, _)| namespace), self.count);
        if schema["type"] == "fixed" && schema["size"].as_u64().is_none_or(|size| size > MAX_FIXED_BYTES) {
            return Err(format!("the size of `{name}` is not a number up to {MAX_FIXED_BYTES}"));
        }
        self.definitions.insert(name.clone(), None);
        let mut expanded = only(schema, &["type", "symbols", "size", "logicalType", "precision", "scale"]);
        expanded["name"] = json!(name);
        if let Some(fields) = schema["fields"].as_array() {
            let field = |field: &Value| {
                let name = field.get(COLUMN_NAME).unwrap_or(&field["name"]);
                Ok(json!({"name": name, "type": self.expand(&field["type"], namespace)?}))
            };
            expanded["fields"] = fields.iter().map(field).collect::<Result<_, String>>()?;
            expanded["type"] = json!("record");
        }
        self.definitions.insert(name, Some((expanded.clone(), self.count - count)));
        Ok(expanded)
    }

    fn look_up(&mut self, name: &str, namespace: &str) -> Result<Value, String> {
        match self.definitions.get(&full_name(name, namespace)).or_else(|| self.definitions.get(name)) {
            Some(Some((definition, count))) => {
                self.count += count;
                self.repeated_bytes += definition.to_string().len();
                Ok(definition.clone())
            }
            Some(None) => Err(format!("the type `{name}` contains itself, which no column can")),
            None => Err(format!("the type `{name}` is not defined")),
        }
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn only(schema: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|&key| Some((key, schema.get(key)?.clone()))).collect()
}

fn takes_no_bytes(schema: &Value) -> bool {
    match schema["fields"].as_array() {
        Some(fields) => fields.iter().all(|field| takes_no_bytes(&field["type"])),
        None => schema == "null" || schema["type"] == "null" || schema["size"] == 0,
    }
}
