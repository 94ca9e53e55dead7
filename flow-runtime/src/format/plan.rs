//! What text must say for each column, worked out once from the schema.

use std::sync::Arc;

use arrow::datatypes::{self, DataType, FieldRef};
use flow_core::schema::{ColumnType, Schema, SimpleType};

use super::keys::KeyBinder;

pub(super) struct ColumnPlan {
    pub field: FieldRef,
    /// What messages say was expected.
    pub expected: String,
    pub shape: Shape,
}

pub(super) enum Shape {
    Integer(SimpleType),
    UnixTime,
    /// A date, or a date and time.
    Instant(SimpleType),
    Float,
    Double,
    Bool,
    Text,
    Bytes,
    Json,
    Yson,
    Uuid,
    Null,
    Decimal {
        precision: u8,
        scale: i8,
    },
    List(Box<ColumnPlan>),
    /// The plan is that of an entry, which is a tuple of a key and its value.
    Dict(Box<ColumnPlan>),
    Struct(Vec<ColumnPlan>, KeyBinder),
    Variant(Vec<ColumnPlan>, KeyBinder),
    Tuple(Vec<ColumnPlan>),
}

impl ColumnPlan {
    pub(super) fn of_schema(schema: &Schema) -> Vec<Self> {
        schema.to_stored_arrow().fields().iter().map(Self::new).collect()
    }

    /// The field must come from a schema's stored form.
    pub(super) fn new(field: &FieldRef) -> Self {
        let alone = Schema::from_arrow(&datatypes::Schema::new([Arc::clone(field)]));
        let column = alone.expect("the stored form inverts").columns.remove(0);
        let ty = column.ty.required();
        let shape = match field.data_type() {
            DataType::List(item) => Shape::List(Box::new(Self::new(item))),
            DataType::Map(entry, _) => {
                let mut entry = Self::new(entry);
                if let Shape::Struct(parts, _) = entry.shape {
                    (entry.shape, entry.expected) = (Shape::Tuple(parts), "a key and a value".to_owned());
                }
                Shape::Dict(Box::new(entry))
            }
            DataType::Struct(fields) => {
                let members = fields.iter().map(Self::new).collect();
                let names = KeyBinder::new(fields.iter().map(|field| field.name().as_str()), false);
                match ty {
                    // An optional with no null to spare is a tuple of one.
                    _ if column.is_nullable() && !field.is_nullable() => Shape::Tuple(members),
                    ColumnType::Struct(_) => Shape::Struct(members, names),
                    ColumnType::Variant(_) => Shape::Variant(members, names),
                    _ => Shape::Tuple(members),
                }
            }
            &(DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale)) => {
                Shape::Decimal { precision, scale }
            }
            stored => match ty.as_simple().unwrap_or(SimpleType::Null) {
                SimpleType::Uint64 if column.unix_time => Shape::UnixTime,
                SimpleType::Float => Shape::Float,
                SimpleType::Double => Shape::Double,
                SimpleType::Bool => Shape::Bool,
                SimpleType::Json => Shape::Json,
                SimpleType::Yson => Shape::Yson,
                SimpleType::Uuid => Shape::Uuid,
                simple => match stored {
                    DataType::Utf8 => Shape::Text,
                    DataType::Binary => Shape::Bytes,
                    DataType::Null => Shape::Null,
                    DataType::Date32 | DataType::Timestamp(..) => Shape::Instant(simple),
                    _ => Shape::Integer(simple),
                },
            },
        };
        let expected = match shape {
            Shape::UnixTime => "seconds since 1970 or an ISO 8601 time".to_owned(),
            Shape::Text => "text".to_owned(),
            _ => ty.to_string(),
        };
        Self { field: Arc::clone(field), expected, shape }
    }

    pub(super) fn is_string(&self) -> bool {
        matches!(self.shape, Shape::Text | Shape::Bytes)
    }
}
