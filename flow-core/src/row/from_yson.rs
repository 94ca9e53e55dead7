//! YSON values as Arrow columns.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray, NullArray, RecordBatch, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float32Type, Float64Type, i256};

use super::to_yson::decimal_width;
use super::{RowError, arrays};
use crate::batch::batch_of;
use crate::schema::arrow::StructKind;
use crate::schema::conform::{check_json, name_of};
use crate::schema::{Column, SimpleType};
use crate::yson::{self, Node, Value};

/// A column in the stored form. `#` is null; structs and variants may go by position or by name, and a dict
/// with text keys may be a map.
///
/// # Errors
/// A value that is not of the column's type, with its position in `cells` as the row.
pub fn cells_from_yson(cells: &[&Node], column: &Column) -> Result<ArrayRef, RowError> {
    let cells: Vec<_> = cells.iter().copied().map(Some).collect();
    nullable(&cells, &column.to_stored_field()).map_err(|error| error.in_column(&column.name))
}

/// Rows that are maps from column names to values, as a batch in the stored form. A key that is absent is null.
///
/// # Errors
/// As for [`cells_from_yson`].
pub fn rows_from_yson(rows: &[&Node], columns: &[Column]) -> Result<RecordBatch, RowError> {
    let array = |column: &Column| {
        let cells = Vec::from_iter(rows.iter().map(|row| row.get(&column.name).unwrap_or(&ENTITY)));
        cells_from_yson(&cells, column)
    };
    let fields = Vec::from_iter(columns.iter().map(Column::to_stored_field));
    batch_of(fields, columns.iter().map(array).collect::<Result<_, _>>()?, rows.len()).map_err(RowError::new)
}

/// `None` where there is no value to look at.
type YsonCells<'a> = [Option<&'a Node>];

static ENTITY: Node = Node {
    attributes: yson::Map { entries: Vec::new() },
    value: Value::Entity,
    span: yson::Span { start: 0, end: 0 },
};

/// Takes off one level of `optional`, if the field has one.
fn nullable(cells: &YsonCells<'_>, field: &Field) -> Result<ArrayRef, RowError> {
    if !field.is_nullable() {
        return present(cells, field);
    }
    let boxed = StructKind::of(field) == StructKind::Boxed;
    let inner = each(cells, "a list of one value, or `#`", |node| match node.as_list() {
        _ if node.is_entity() && node.attributes.is_empty() => Some(None),
        _ if !boxed => Some(Some(node)),
        Some([item]) => Some(Some(item)),
        _ => None,
    })?;
    present(&inner, field)
}

/// Makes each `None` a null.
fn present(cells: &YsonCells<'_>, field: &Field) -> Result<ArrayRef, RowError> {
    let nulls = cells.iter().any(Option::is_none).then(|| cells.iter().map(Option::is_some).collect());
    if let Some(simple) = SimpleType::of_field(field) {
        return scalars(cells, simple, field.data_type(), nulls);
    }
    match field.data_type() {
        DataType::List(item) => {
            let lists = each(cells, "a list", Node::as_list)?;
            let offsets = offsets(lists.iter().map(|list| list.len()))?;
            let items: Vec<_> = lists.into_iter().flatten().map(Some).collect();
            let values = nullable(&items, item).map_err(|error| error.in_items(&offsets))?;
            Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, values, nulls).map_err(RowError::new)?))
        }
        DataType::Map(entry, _) => dicts(cells, entry, nulls),
        DataType::Struct(members) => structs(cells, StructKind::of(field), members, nulls),
        data_type @ &(DataType::Decimal128(precision, _) | DataType::Decimal256(precision, _)) => {
            let wanted = format!("{} in its binary form", name_of(field));
            let values = each(cells, &wanted, |node| decimal(node.as_bytes()?, precision))?;
            Ok(arrays::decimals(data_type, values, nulls))
        }
        other => Err(RowError::new(format_args!("YSON cannot fill a column of the Arrow type {other}"))),
    }
}

fn scalars(
    cells: &YsonCells<'_>,
    simple: SimpleType,
    data_type: &DataType,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, RowError> {
    use SimpleType as S;
    let name = simple.name();
    Ok(match simple {
        S::Bool => Arc::new(BooleanArray::new(each(cells, name, Node::as_bool)?.into(), nulls)),
        S::Double => arrays::primitive::<Float64Type>(data_type, each(cells, name, Node::as_f64)?, nulls),
        S::Float => {
            let values = each(cells, name, |node| arrays::narrow_float(node.as_f64()?).ok())?;
            arrays::primitive::<Float32Type>(data_type, values, nulls)
        }
        S::Uuid => {
            let values = each(cells, name, |node| arrays::uuid(node.as_bytes()?).ok())?;
            Arc::new(FixedSizeBinaryArray::new(16, values.into_flattened().into(), nulls))
        }
        S::Yson => Arc::new(arrays::binary(cells.iter().map(|cell| cell.map(yson::to_binary)))?),
        S::String | S::Utf8 | S::Json => {
            let fits =
                |node: &Node| simple != S::Json || node.as_str().is_some_and(|text| check_json(text).is_ok());
            let strings = each(cells, name, |node| node.as_bytes().filter(|_| fits(node)).map(Some))?;
            let bytes = arrays::binary(strings.into_iter())?;
            if data_type == &DataType::Utf8 { Arc::new(arrays::text(&bytes)?) } else { Arc::new(bytes) }
        }
        _ => match simple.bounds() {
            Some((least, greatest)) => {
                let values = each(cells, name, |node| {
                    let value = node.as_i64().map(i128::from).or(node.as_u64().map(i128::from))?;
                    (least..=greatest).contains(&value).then_some(value as i64)
                })?;
                arrays::whole_numbers(simple, values, nulls)
            }
            None => {
                Arc::new(NullArray::new(each(cells, "`#`", |node| node.is_entity().then_some(()))?.len()))
            }
        },
    })
}

fn decimal(bytes: &[u8], precision: u8) -> Option<i256> {
    let first = *bytes.first().filter(|_| bytes.len() == decimal_width(precision))? ^ 0x80;
    let mut wide = [if first < 0x80 { 0 } else { 0xff }; 32];
    wide[32 - bytes.len()..].copy_from_slice(bytes);
    wide[32 - bytes.len()] = first;
    let units = i256::from_be_bytes(wide);
    // This also refuses YTsaurus' infinities and NaN, which Arrow lacks.
    (units.checked_abs()? < i256::from_i128(10).checked_pow(precision.into())?).then_some(units)
}

fn dicts(cells: &YsonCells<'_>, entry: &FieldRef, nulls: Option<NullBuffer>) -> Result<ArrayRef, RowError> {
    let DataType::Struct(parts) = entry.data_type() else { unreachable!("a map's entry is a struct") };
    let dicts = each(cells, "a list of pairs of key and value", pairs)?;
    let offsets = offsets(dicts.iter().map(Vec::len))?;
    let (keys, values): (Vec<_>, Vec<_>) =
        dicts.iter().flatten().map(|(key, value)| (Some(key), Some(*value))).unzip();
    let columns =
        [present(&keys, &parts[0]), nullable(&values, &parts[1])].into_iter().collect::<Result<_, _>>();
    let columns = columns.map_err(|error| error.in_items(&offsets))?;
    let entries = StructArray::try_new(parts.clone(), columns, None).map_err(RowError::new)?;
    Ok(Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false).map_err(RowError::new)?))
}

fn pairs(dict: &Node) -> Option<Vec<(Node, &Node)>> {
    if let Some(map) = dict.as_map() {
        return Some(map.entries.iter().map(|entry| (entry.key[..].into(), &entry.node)).collect());
    }
    let pair = |pair| if let [key, value] = Node::as_list(pair)? { Some((key.clone(), value)) } else { None };
    dict.as_list()?.iter().map(pair).collect()
}

fn structs(
    cells: &YsonCells<'_>,
    kind: StructKind,
    members: &Fields,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, RowError> {
    let columns = match kind {
        StructKind::Boxed => vec![nullable(cells, &members[0])?],
        StructKind::NamedVariant | StructKind::NumberedVariant => {
            let chosen = each(cells, "a list of an alternative and its value", |node| {
                let [tag, value] = node.as_list()? else { return None };
                let index = tag
                    .as_u64()
                    .map(|index| index as usize)
                    .or_else(|| Some(members.find(tag.as_str()?)?.0))?;
                (index < members.len()).then_some(Some((index, value)))
            })?;
            each_member(members, |index, member| {
                let cells = chosen
                    .iter()
                    .map(|cell| cell.filter(|(found, _)| *found == index).map(|(_, value)| value));
                present(&cells.collect::<Vec<_>>(), member)
            })?
        }
        StructKind::Struct | StructKind::Tuple => {
            // YTsaurus lets a struct leave out nulls at its end.
            let fits = |node: &Node| match (&node.value, kind) {
                (Value::Map(_), StructKind::Struct) => true,
                (Value::List(items), StructKind::Struct) => items.len() <= members.len(),
                (Value::List(items), _) => items.len() == members.len(),
                _ => false,
            };
            each(cells, &format!("a list of {} values", members.len()), |node| fits(node).then_some(()))?;
            each_member(members, |index, member| {
                let cells = cells.iter().map(|cell| {
                    cell.map(|node| {
                        node.get(member.name()).or_else(|| node.as_list()?.get(index)).unwrap_or(&ENTITY)
                    })
                });
                nullable(&cells.collect::<Vec<_>>(), member)
            })?
        }
    };
    let array = StructArray::try_new_with_length(members.clone(), columns, nulls, cells.len());
    Ok(Arc::new(array.map_err(RowError::new)?))
}

fn each_member(
    members: &Fields,
    build: impl Fn(usize, &Field) -> Result<ArrayRef, RowError>,
) -> Result<Vec<ArrayRef>, RowError> {
    let column = |(index, member): (usize, &FieldRef)| {
        build(index, member).map_err(|error| error.in_column(member.name()))
    };
    members.iter().enumerate().map(column).collect()
}

/// What `convert` makes of each value, and the default where there is none.
fn each<'a, T: Default>(
    cells: &YsonCells<'a>,
    wanted: &str,
    convert: impl Fn(&'a Node) -> Option<T>,
) -> Result<Vec<T>, RowError> {
    let value = |(row, cell): (usize, &Option<&'a Node>)| match cell {
        Some(node) => convert(node).ok_or_else(|| RowError::expected(wanted, node.describe()).at_row(row)),
        None => Ok(T::default()),
    };
    cells.iter().enumerate().map(value).collect()
}

fn offsets(lengths: impl Iterator<Item = usize>) -> Result<OffsetBuffer<i32>, RowError> {
    OffsetBuffer::try_from_lengths(lengths).map_err(|_| RowError::too_large())
}
