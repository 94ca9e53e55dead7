//! Schemas to and from Arrow.
//!
//! Field metadata carries what Arrow's types cannot, at every depth, so the mapping loses nothing.
//!
//! | YTsaurus | Arrow |
//! |---|---|
//! | `string`, `yson` | `Binary`; in the stored form, a `string` marked as text is `Utf8` |
//! | `json`, `uuid` | `Utf8` and `FixedSizeBinary(16)`, as Arrow's extension types of those names |
//! | `date`, `datetime`, `timestamp`, `interval` | `Date32`, `Timestamp(ms, UTC)`, `Timestamp(µs, UTC)`, `Duration(µs)` |
//! | `decimal` | `Decimal128`, or `Decimal256` above 38 digits |
//! | `list`, `dict`, `struct` | `List`, `Map`, `Struct` |
//! | `tuple` | a `Struct` with members `0`, `1`… |
//! | `variant` | a `Struct` of the alternatives, one of which is not null |
//! | `optional` | a nullable field; where it cannot be one, a `Struct` of one nullable `item` |

use std::sync::Arc;

use arrow::datatypes::{self, DECIMAL128_MAX_PRECISION, DataType, Field, Fields, SchemaRef, TimeUnit};

use super::{Column, ColumnType, Schema, SimpleType};

/// The YTsaurus type, where the Arrow type alone would suggest another.
const TYPE: &str = "flow.type";
/// With a number after it: the `optional` and `tagged` types around the field's, outermost first.
const WRAPPER: &str = "flow.wrapper.";
const TEXT: &str = "flow.text";
const UNIX_TIME: &str = "flow.unix_time";
const HAS_DEFAULT: &str = "flow.default";
const DOC: &str = "description";
const EXTENSION: &str = "ARROW:extension:name";

/// An Arrow column that no YTsaurus type can hold.
#[derive(Debug, thiserror::Error)]
#[error("column `{column}` has the Arrow type {found}, which no YTsaurus type can hold")]
pub struct UnsupportedType {
    column: String,
    found: DataType,
}

impl Schema {
    /// The public form, in which every `string` is `Binary`.
    pub fn to_arrow(&self) -> SchemaRef {
        Arc::new(datatypes::Schema::new(member_fields(&self.columns, false)))
    }

    /// The form inside the engine and in files, in which a `string` marked as text is `Utf8`.
    #[doc(hidden)]
    pub fn to_stored_arrow(&self) -> SchemaRef {
        Arc::new(datatypes::Schema::new(member_fields(&self.columns, true)))
    }

    /// Inverts both forms. Another writer's types become the nearest that can hold their values.
    #[doc(hidden)]
    pub fn from_arrow(schema: &datatypes::Schema) -> Result<Self, UnsupportedType> {
        let column = |field: &Arc<Field>| {
            column_of(field).map_err(|found| UnsupportedType { column: field.name().clone(), found })
        };
        Ok(Self { columns: schema.fields().iter().map(column).collect::<Result<_, _>>()? })
    }
}

impl Column {
    /// This column's field in `Schema::to_stored_arrow`.
    #[doc(hidden)]
    pub fn to_stored_field(&self) -> Field {
        column_field(self, &self.ty, true)
    }
}

impl SimpleType {
    /// The Arrow type that holds it.
    pub fn to_arrow(self) -> DataType {
        let utc = |unit| DataType::Timestamp(unit, Some("UTC".into()));
        match self {
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::Uint8 => DataType::UInt8,
            Self::Uint16 => DataType::UInt16,
            Self::Uint32 => DataType::UInt32,
            Self::Uint64 => DataType::UInt64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Bool => DataType::Boolean,
            Self::String | Self::Yson => DataType::Binary,
            Self::Utf8 | Self::Json => DataType::Utf8,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Date | Self::Date32 => DataType::Date32,
            Self::Datetime | Self::Datetime64 => utc(TimeUnit::Millisecond),
            Self::Timestamp | Self::Timestamp64 => utc(TimeUnit::Microsecond),
            Self::Interval | Self::Interval64 => DataType::Duration(TimeUnit::Microsecond),
            Self::Null | Self::Void => DataType::Null,
        }
    }

    /// The type of an Arrow field's values, if it is a simple one.
    pub fn of_field(field: &Field) -> Option<Self> {
        let named = field.metadata().get(TYPE).and_then(|name| Self::from_name(name));
        let extension = match field.extension_type_name() {
            Some("arrow.json") => Some(Self::Json),
            Some("arrow.uuid") => Some(Self::Uuid),
            _ => None,
        };
        Self::of_arrow(field.data_type()).map(|plain| named.or(extension).unwrap_or(plain))
    }

    fn of_arrow(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Int8 => Self::Int8,
            DataType::Int16 => Self::Int16,
            DataType::Int32 => Self::Int32,
            DataType::Int64 => Self::Int64,
            DataType::UInt8 => Self::Uint8,
            DataType::UInt16 => Self::Uint16,
            DataType::UInt32 => Self::Uint32,
            DataType::UInt64 => Self::Uint64,
            DataType::Float16 | DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Boolean => Self::Bool,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Utf8,
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => Self::String,
            DataType::Date32 | DataType::Date64 => Self::Date32,
            DataType::Timestamp(..) => Self::Timestamp64,
            DataType::Duration(_) | DataType::Time32(_) | DataType::Time64(_) => Self::Interval64,
            DataType::Null => Self::Null,
            DataType::Dictionary(_, values) => return Self::of_arrow(values),
            DataType::RunEndEncoded(_, values) => return Self::of_arrow(values.data_type()),
            _ => return None,
        })
    }
}

/// What an Arrow `Struct` stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StructKind {
    Struct,
    Tuple,
    NamedVariant,
    NumberedVariant,
    /// An `optional` in a place where Arrow has no null to spare.
    Boxed,
}

impl StructKind {
    const NAMES: [(Self, &str); 4] = [
        (Self::Tuple, "tuple"),
        (Self::NamedVariant, "variant<struct>"),
        (Self::NumberedVariant, "variant<tuple>"),
        (Self::Boxed, "optional"),
    ];

    pub(crate) fn of(field: &Field) -> Self {
        let name = field.metadata().get(TYPE).map(String::as_str);
        Self::NAMES.iter().find(|(_, known)| Some(*known) == name).map_or(Self::Struct, |(kind, _)| *kind)
    }

    fn field(self, name: &str, members: Fields) -> Field {
        let mut field = Field::new_struct(name, members, false);
        if let Some((_, kind)) = Self::NAMES.iter().find(|(kind, _)| *kind == self) {
            field.metadata_mut().insert(TYPE, *kind);
        }
        field
    }
}

pub(crate) fn is_unix_time(field: &Field) -> bool {
    field.metadata().contains_key(UNIX_TIME)
}

pub(crate) fn has_default(field: &Field) -> bool {
    field.metadata().contains_key(HAS_DEFAULT)
}

fn member_fields(columns: &[Column], stored: bool) -> Fields {
    columns.iter().map(|column| column_field(column, &column.ty, stored)).collect()
}

fn column_field(column: &Column, ty: &ColumnType, stored: bool) -> Field {
    let mut field = Mapper { column, stored }.field(&column.name, ty);
    if column.has_default {
        field.metadata_mut().insert(HAS_DEFAULT, "true");
    }
    if let Some(doc) = &column.doc {
        field.metadata_mut().insert(DOC, doc);
    }
    field
}

/// Makes the fields of one column, handing its marks down to each.
struct Mapper<'a> {
    column: &'a Column,
    stored: bool,
}

impl Mapper<'_> {
    fn field(&self, name: &str, mut ty: &ColumnType) -> Field {
        let (mut wrappers, mut optional, mut boxed) = (Vec::new(), false, false);
        while !boxed {
            match ty {
                ColumnType::Tagged(tag, item) => {
                    wrappers.push(format!("tagged:{tag}"));
                    ty = item;
                }
                ColumnType::Optional(item) => {
                    wrappers.push("optional".to_owned());
                    (ty, optional, boxed) = (item, true, item.is_nullable());
                }
                _ => break,
            }
        }
        let mut field = if boxed { self.required_field(name, ty) } else { self.bare_field(name, ty) };
        field.set_nullable(optional || ty.is_nullable());
        if wrappers.len() > usize::from(optional) {
            for (index, wrapper) in wrappers.into_iter().enumerate() {
                field.metadata_mut().insert(format!("{WRAPPER}{index}"), wrapper);
            }
        }
        for (key, marked) in [(TEXT, self.column.text), (UNIX_TIME, self.column.unix_time)] {
            if marked {
                field.metadata_mut().insert(key, "true");
            }
        }
        field
    }

    /// A field that has no nulls of its own, whatever `ty` is.
    fn required_field(&self, name: &str, ty: &ColumnType) -> Field {
        if ty.is_nullable() {
            StructKind::Boxed.field(name, [self.field("item", ty)].into_iter().collect())
        } else {
            self.field(name, ty)
        }
    }

    fn bare_field(&self, name: &str, ty: &ColumnType) -> Field {
        let optional = |ty: &ColumnType| ColumnType::Optional(Box::new(ty.clone()));
        let numbered = |(index, ty): (usize, &ColumnType)| self.field(&index.to_string(), ty);
        let data_type = match ty {
            &ColumnType::Decimal { precision, scale } if precision <= DECIMAL128_MAX_PRECISION => {
                DataType::Decimal128(precision, scale.cast_signed())
            }
            &ColumnType::Decimal { precision, scale } => DataType::Decimal256(precision, scale.cast_signed()),
            ColumnType::List(item) => DataType::List(Arc::new(self.field("item", item))),
            ColumnType::Dict(key, value) => {
                let entry = vec![self.required_field("key", key), self.field("value", value)];
                DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
            }
            ColumnType::Struct(members) => DataType::Struct(member_fields(members, self.stored)),
            ColumnType::Tuple(elements) => {
                return StructKind::Tuple.field(name, elements.iter().enumerate().map(numbered).collect());
            }
            ColumnType::Variant(inner) => {
                let elements = match &**inner {
                    ColumnType::Struct(members) => {
                        let field =
                            |member: &Column| column_field(member, &optional(&member.ty), self.stored);
                        return StructKind::NamedVariant.field(name, members.iter().map(field).collect());
                    }
                    ColumnType::Tuple(elements) => elements.iter().map(optional).collect(),
                    only => vec![optional(only)],
                };
                return StructKind::NumberedVariant
                    .field(name, elements.iter().enumerate().map(numbered).collect());
            }
            _ => return self.simple_field(name, ty.as_simple().unwrap_or(SimpleType::Void)),
        };
        Field::new(name, data_type, false)
    }

    fn simple_field(&self, name: &str, simple: SimpleType) -> Field {
        let as_text = simple == SimpleType::String && self.column.text && self.stored;
        let mut field = Field::new(name, if as_text { DataType::Utf8 } else { simple.to_arrow() }, false);
        if matches!(simple, SimpleType::Json | SimpleType::Uuid) {
            field.metadata_mut().insert(EXTENSION, format!("arrow.{}", simple.name()));
            field.metadata_mut().insert("ARROW:extension:metadata", "");
        }
        if SimpleType::of_arrow(field.data_type()) != Some(simple) {
            field.metadata_mut().insert(TYPE, simple.name());
        }
        field
    }
}

fn column_of(field: &Field) -> Result<Column, DataType> {
    Ok(Column {
        name: field.name().clone(),
        ty: type_of(field)?,
        text: field.metadata().contains_key(TEXT),
        unix_time: is_unix_time(field),
        has_default: has_default(field),
        doc: field.metadata().get(DOC).cloned(),
    })
}

/// The YTsaurus type of a field, or the Arrow type in it that has none.
pub(crate) fn type_of(field: &Field) -> Result<ColumnType, DataType> {
    let bare = bare_type_of(field, field.data_type())?;
    let wrappers: Vec<_> =
        (0..).map_while(|index| field.metadata().get(&format!("{WRAPPER}{index}"))).collect();
    if wrappers.is_empty() {
        let optional = field.is_nullable() && field.data_type() != &DataType::Null;
        return Ok(if optional { ColumnType::Optional(Box::new(bare)) } else { bare });
    }
    Ok(wrappers.iter().rev().fold(bare, |ty, wrapper| match wrapper.strip_prefix("tagged:") {
        Some(tag) => ColumnType::Tagged(tag.to_owned(), Box::new(ty)),
        None => ColumnType::Optional(Box::new(ty)),
    }))
}

fn bare_type_of(field: &Field, data_type: &DataType) -> Result<ColumnType, DataType> {
    if let Some(simple) = SimpleType::of_field(field) {
        return Ok(simple.into());
    }
    let boxed = |field| type_of(field).map(Box::new);
    Ok(match data_type {
        DataType::Dictionary(_, values) => bare_type_of(field, values)?,
        &(DataType::Decimal32(precision, scale @ 0..)
        | DataType::Decimal64(precision, scale @ 0..)
        | DataType::Decimal128(precision, scale @ 0..)
        | DataType::Decimal256(precision, scale @ 0..)) => {
            ColumnType::Decimal { precision, scale: scale.cast_unsigned() }
        }
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => ColumnType::List(boxed(item)?),
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(parts) if parts.len() == 2 => {
                ColumnType::Dict(boxed(&parts[0])?, boxed(&parts[1])?)
            }
            _ => return Err(data_type.clone()),
        },
        DataType::Struct(members) => struct_type_of(StructKind::of(field), members)?,
        _ => return Err(data_type.clone()),
    })
}

fn struct_type_of(kind: StructKind, members: &Fields) -> Result<ColumnType, DataType> {
    let mut members: Vec<_> = members.iter().map(|member| column_of(member)).collect::<Result<_, _>>()?;
    if matches!(kind, StructKind::NamedVariant | StructKind::NumberedVariant) {
        for member in &mut members {
            if let ColumnType::Optional(item) = &member.ty {
                member.ty = (**item).clone();
            }
        }
    }
    let tuple =
        |members: Vec<Column>| ColumnType::Tuple(members.into_iter().map(|member| member.ty).collect());
    Ok(match kind {
        StructKind::Boxed if members.len() == 1 => members.remove(0).ty,
        StructKind::Struct | StructKind::Boxed => ColumnType::Struct(members),
        StructKind::Tuple => tuple(members),
        StructKind::NamedVariant => ColumnType::Variant(Box::new(ColumnType::Struct(members))),
        StructKind::NumberedVariant => ColumnType::Variant(Box::new(tuple(members))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::random;

    #[test]
    fn both_forms_invert_without_loss() {
        for seed in 0..2000 {
            let schema = Schema { columns: random::columns(&mut fastrand::Rng::with_seed(seed), 4) };
            assert_eq!(Schema::from_arrow(&schema.to_arrow()).unwrap(), schema, "seed {seed}");
            assert_eq!(Schema::from_arrow(&schema.to_stored_arrow()).unwrap(), schema, "seed {seed}");
        }
    }

    #[test]
    fn text_is_utf8_only_in_the_stored_form() {
        let schema = Schema { columns: vec![Column { text: true, ..Column::new("id", ColumnType::String) }] };
        assert_eq!(schema.to_arrow().field(0).data_type(), &DataType::Binary);
        assert_eq!(schema.to_stored_arrow().field(0).data_type(), &DataType::Utf8);
    }
}
