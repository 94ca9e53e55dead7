//! Any writer's Arrow encoding to the stored form of a schema.
//!
//! A column that is already in that form costs a comparison of types. Any other is converted whole, so that
//! code which reads rows meets one encoding only. A value is kept or refused, never wrapped or made null.

mod bytes;
mod nested;
mod number;
#[cfg(test)]
mod tests;
mod time;
mod values;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

pub(crate) use self::bytes::check_json;
use self::nested::ListItems;
use self::values::{Converted, cast};
use super::arrow::{StructKind, has_default, is_unix_time, type_of};
use super::{Schema, SimpleType};
use crate::batch::batch_of;
use crate::schema::row_error::RowError;

/// What to do about a column that the batch lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absent {
    /// It is an error, unless the column has a default: then it is left out.
    Refuse,
    /// A nullable column is filled with nulls. Any other is treated as under [`Absent::Refuse`].
    Null,
}

/// The columns of `schema`, found in `batch` by name, in the form of `Schema::to_stored_arrow`.
///
/// # Errors
/// Every column that is missing or of another type or, if there is none, the first value that does not fit.
pub fn conform(batch: &RecordBatch, schema: &Schema, absent: Absent) -> Result<RecordBatch, RowError> {
    let wanted = schema.to_stored_arrow();
    let (fields, columns, _) =
        Rules { absent, doubt_seconds: true }.batch(batch, wanted.fields())?.into_parts();
    batch_of(fields, columns, batch.num_rows()).map_err(RowError::new)
}

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) absent: Absent,
    /// Whether a plain `uint64` column is searched for milliseconds before it is taken as `UnixTime`.
    pub(crate) doubt_seconds: bool,
}

impl Rules {
    pub(crate) fn batch(self, batch: &RecordBatch, wanted: &Fields) -> Result<StructArray, RowError> {
        self.members(batch.schema_ref().fields(), batch.columns(), batch.num_rows(), None, wanted)
    }

    fn members(
        self,
        fields: &Fields,
        arrays: &[ArrayRef],
        len: usize,
        nulls: Option<&NullBuffer>,
        wanted: &Fields,
    ) -> Result<StructArray, RowError> {
        let (mut kept, mut columns, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for to in wanted {
            let mut found = fields.iter().zip(arrays).filter(|(from, _)| from.name() == to.name());
            let column = match (found.next(), found.next()) {
                (Some((from, array)), None) => self.column(from, array, to, nulls),
                (Some(_), Some(_)) => Err(RowError::new("the input has two columns of this name")),
                _ if self.absent == Absent::Null && to.is_nullable() => {
                    Ok(new_null_array(to.data_type(), len))
                }
                _ if has_default(to) => continue,
                _ => Err(missing(to, fields)),
            };
            match column {
                Ok(column) => {
                    kept.push(describing(to, &column));
                    columns.push(column);
                }
                Err(error) => errors.push(error.in_column(to.name())),
            }
        }
        RowError::combine(errors)?;
        StructArray::try_new_with_length(kept.into(), columns, nulls.cloned(), len).map_err(RowError::new)
    }

    /// Rows that are null in `parent` hold no value, whatever `array` has there.
    fn column(
        self,
        from: &Field,
        array: &ArrayRef,
        to: &Field,
        parent: Option<&NullBuffer>,
    ) -> Result<ArrayRef, RowError> {
        let converted = if self.is_stored(from, to) {
            Ok(Arc::clone(array))
        } else {
            let array = nested::masked(unpacked(array)?, parent)?;
            // Writers give a column with no values whatever type they like.
            if array.logical_null_count() == array.len() {
                Ok(new_null_array(to.data_type(), array.len()))
            } else {
                self.convert(from, &array, to)
            }
        };
        if to.is_nullable() || array.logical_null_count() == 0 {
            return converted;
        }
        if SimpleType::of_field(to) == Some(SimpleType::Yson) {
            return bytes::nulls_as_entities(&converted?);
        }
        let nulls = array.logical_nulls();
        let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        let null =
            (0..array.len()).find(|&row| is_null(row) && parent.is_none_or(|parent| parent.is_valid(row)));
        let null = null.map(|row| RowError::null(name_of(to)).at_row(row));
        RowError::combine(converted.as_ref().err().cloned().into_iter().chain(null).collect())?;
        converted
    }

    fn is_stored(self, from: &Field, to: &Field) -> bool {
        from.data_type() == to.data_type()
            && SimpleType::of_field(from) == SimpleType::of_field(to)
            && !(self.doubt_seconds && is_unix_time(to) && !is_unix_time(from))
    }

    fn convert(self, from: &Field, array: &ArrayRef, to: &Field) -> Result<ArrayRef, RowError> {
        use SimpleType as S;
        let converted = match (SimpleType::of_field(to), to.data_type()) {
            (Some(S::Uint64), _) if is_unix_time(to) => time::unix_times(array),
            (Some(S::Bool), _) => (array.data_type() == &DataType::Boolean).then(|| Ok(Arc::clone(array))),
            (Some(simple @ (S::Float | S::Double)), _) => {
                array.data_type().is_numeric().then(|| number::floats(array, simple))
            }
            (Some(simple @ (S::String | S::Utf8 | S::Json | S::Yson | S::Uuid)), data_type) => {
                bytes::strings(array, simple, data_type)
            }
            (Some(simple), _) if simple.micros_per_unit().is_some() => time::times(array, simple),
            (Some(simple), _) => number::integers(array, simple),
            (None, DataType::List(item)) => self.list(array, item),
            (None, DataType::Map(entry, _)) => self.map(array, entry),
            (None, DataType::Struct(members)) => self.structure(from, array, StructKind::of(to), members),
            (None, data_type) => number::decimals(array, data_type),
        };
        converted.unwrap_or_else(|| Err(mismatch(array.data_type(), to)))
    }

    fn list(self, array: &ArrayRef, item: &FieldRef) -> Converted {
        Some(ListItems::of(array)?.and_then(|items| {
            let values = self
                .column(&items.field, &items.values, item, None)
                .map_err(|error| error.in_items(&items.offsets))?;
            let list =
                ListArray::try_new(describing(item, &values), items.offsets, values, array.nulls().cloned());
            Ok(Arc::new(list.map_err(RowError::new)?) as ArrayRef)
        }))
    }

    /// Polars has no maps, and writes them as lists of pairs.
    fn map(self, array: &ArrayRef, entry: &FieldRef) -> Converted {
        let DataType::Struct(wanted) = entry.data_type() else { return None };
        let items = match ListItems::of(array)? {
            Ok(items) => items,
            Err(error) => return Some(Err(error)),
        };
        let pairs = items.values.as_struct_opt().filter(|pairs| pairs.num_columns() == 2)?;
        let convert = || {
            // Writers disagree on the names of a map's two parts.
            let swapped = pairs.column_names() == ["value", "key"];
            let names = if swapped { ["value", "key"] } else { ["key", "value"] };
            let fields =
                pairs.fields().iter().zip(names).map(|(part, name)| (**part).clone().with_name(name));
            if let Some(item) = (0..pairs.len()).find(|&item| pairs.is_null(item)) {
                return Err(RowError::expected("a key and a value", "null").at_row(item));
            }
            self.members(&fields.collect(), pairs.columns(), pairs.len(), None, wanted)
        };
        Some(convert().map_err(|error| error.in_items(&items.offsets)).and_then(|pairs| {
            let entry = describing(entry, &(Arc::new(pairs.clone()) as ArrayRef));
            let map = MapArray::try_new(entry, items.offsets.clone(), pairs, array.nulls().cloned(), false);
            Ok(Arc::new(map.map_err(RowError::new)?) as ArrayRef)
        }))
    }

    fn structure(self, from: &Field, array: &ArrayRef, kind: StructKind, wanted: &Fields) -> Converted {
        let is_box = |found: &StructArray| found.column_names() == ["item"];
        let converted = match array.as_struct_opt() {
            Some(found) if kind != StructKind::Boxed || is_box(found) => {
                self.members(found.fields(), found.columns(), found.len(), found.nulls(), wanted)
            }
            // Other writers have one level of null, which becomes the outer one.
            _ if kind == StructKind::Boxed => {
                let fields = Fields::from(vec![from.clone().with_name("item")]);
                self.members(&fields, std::slice::from_ref(array), array.len(), array.nulls(), wanted)
            }
            _ => return None,
        };
        Some(converted.map(|converted| Arc::new(converted) as ArrayRef))
    }
}

/// `field`, less the nested members that were left out of `array`.
fn describing(field: &FieldRef, array: &ArrayRef) -> FieldRef {
    if field.data_type() == array.data_type() {
        Arc::clone(field)
    } else {
        Arc::new(Field::clone(field).with_data_type(array.data_type().clone()))
    }
}

fn unpacked(array: &ArrayRef) -> Result<ArrayRef, RowError> {
    match array.data_type() {
        DataType::Dictionary(_, values) => unpacked(&cast(array, values)?),
        DataType::RunEndEncoded(_, values) => unpacked(&cast(array, values.data_type())?),
        _ => Ok(Arc::clone(array)),
    }
}

/// A field's YTsaurus type, for messages.
pub(crate) fn name_of(field: &Field) -> String {
    match type_of(field) {
        Ok(ty) => ty.required().to_string(),
        Err(data_type) => data_type.to_string(),
    }
}

fn mismatch(found: &DataType, to: &Field) -> RowError {
    let wanted = SimpleType::of_field(to);
    let hint = match found {
        DataType::Timestamp(..) if wanted.is_some_and(|wanted| wanted.to_arrow().is_integer()) => {
            "; to read it as seconds, make the field a `UnixTime`"
        }
        _ if found.is_numeric() && wanted.is_some_and(|wanted| wanted.micros_per_unit().is_some()) => {
            ", which does not say its unit; to read seconds, make the field a `UnixTime`"
        }
        _ => "",
    };
    RowError::expected(name_of(to), format_args!("a column of the Arrow type {found}{hint}"))
}

fn missing(wanted: &Field, present: &Fields) -> RowError {
    const SHOWN: usize = 20;
    let names = || present.iter().map(|field| field.name().as_str());
    if let Some(near) = crate::names::nearest(wanted.name(), &names().collect::<Vec<_>>()) {
        return RowError::new(format_args!("the input has no such column; did you mean `{near}`?"));
    }
    let mut known: Vec<_> = names().take(SHOWN).map(|name| format!("`{name}`")).collect();
    match present.len() {
        0 => known.push("none".to_owned()),
        count if count > SHOWN => known.push(format!("and {} more", count - SHOWN)),
        _ => {}
    }
    RowError::new(format_args!("the input has no such column; it has {}", known.join(", ")))
}
