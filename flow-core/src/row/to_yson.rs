//! Arrow cells as YSON.

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::{self as types, DataType, TimeUnit, i256};

use super::RowError;
use crate::schema::ColumnType;
use crate::yson::{self, Node};

/// One cell of an array in the stored or the public form, as YTsaurus holds it: a struct is a list of its
/// members, and a variant is a list of a number and a value.
///
/// # Errors
/// If the array is not of the type `ty`.
pub fn cell_to_yson(array: &dyn Array, ty: &ColumnType, row: usize) -> Result<Node, RowError> {
    CellPrinter { named: false }.cell(array, ty, row).map_err(|error| error.at_row(row))
}

/// As [`cell_to_yson`], but as `yt read-table` prints it: a struct is a map, and a variant goes by its name.
///
/// # Errors
/// If the array is not of the type `ty`.
pub fn cell_to_named_yson(array: &dyn Array, ty: &ColumnType, row: usize) -> Result<Node, RowError> {
    CellPrinter { named: true }.cell(array, ty, row).map_err(|error| error.at_row(row))
}

/// The bytes in YTsaurus' binary form of a decimal.
pub(super) fn decimal_width(precision: u8) -> usize {
    match precision {
        ..=9 => 4,
        10..=18 => 8,
        19..=38 => 16,
        _ => 32,
    }
}

#[derive(Clone, Copy)]
struct CellPrinter {
    named: bool,
}

impl CellPrinter {
    fn cell(self, array: &dyn Array, ty: &ColumnType, row: usize) -> Result<Node, RowError> {
        if array.is_null(row) || array.data_type() == &DataType::Null {
            return Ok(Node::default());
        }
        let mismatch =
            || RowError::expected(ty, format_args!("a column of the Arrow type {}", array.data_type()));
        let members = || array.as_struct_opt().ok_or_else(mismatch);
        Ok(match ty {
            ColumnType::Tagged(_, item) => self.cell(array, item, row)?,
            ColumnType::Optional(item) if item.is_nullable() => Node::list([self.present(array, item, row)?]),
            ColumnType::Optional(item) => self.cell(array, item, row)?,
            ColumnType::List(item) => {
                let list = array.as_list_opt::<i32>().ok_or_else(mismatch)?;
                let items = list.offsets()[row] as usize..list.offsets()[row + 1] as usize;
                list_of(items.map(|index| self.cell(list.values(), item, index)))?
            }
            ColumnType::Dict(key, value) => {
                let map = array.as_map_opt().ok_or_else(mismatch)?;
                list_of((map.offsets()[row] as usize..map.offsets()[row + 1] as usize).map(|index| {
                    list_of([self.present(map.keys(), key, index), self.cell(map.values(), value, index)])
                }))?
            }
            ColumnType::Struct(columns) => {
                let members = members()?;
                let nodes = columns.iter().map(|column| {
                    let node =
                        member(members, &column.name).and_then(|array| self.cell(array, &column.ty, row));
                    Ok((column.name.as_str(), node.map_err(|error| error.in_column(&column.name))?))
                });
                let nodes = nodes.collect::<Result<Vec<_>, RowError>>()?;
                if self.named {
                    Node::map(nodes)
                } else {
                    Node::list(nodes.into_iter().map(|(_, node)| node))
                }
            }
            ColumnType::Tuple(elements) => {
                let members = members().ok().filter(|found| found.num_columns() == elements.len());
                let arrays = members.ok_or_else(mismatch)?.columns();
                list_of(arrays.iter().zip(elements).map(|(array, ty)| self.cell(array, ty, row)))?
            }
            ColumnType::Variant(inner) => self.variant(members()?, inner, row)?,
            _ => scalar(array, ty, row).ok_or_else(mismatch)??,
        })
    }

    /// A value in a place whose nulls mean something else, so that a nullable one is in a box.
    fn present(self, array: &dyn Array, ty: &ColumnType, row: usize) -> Result<Node, RowError> {
        match array.as_struct_opt() {
            Some(boxed) if ty.is_nullable() => self.cell(member(boxed, "item")?, ty, row),
            _ => self.cell(array, ty, row),
        }
    }

    fn variant(self, array: &StructArray, inner: &ColumnType, row: usize) -> Result<Node, RowError> {
        let mut set = array.columns().iter().enumerate().filter(|(_, member)| member.is_valid(row));
        let (Some((index, member)), None) = (set.next(), set.next()) else {
            return Err(RowError::new("a variant must have exactly one alternative that is not null"));
        };
        let number = || Node::from(index as i64);
        let alternative = match inner {
            ColumnType::Struct(columns) => columns
                .get(index)
                .map(|column| (if self.named { column.name.as_str().into() } else { number() }, &column.ty)),
            ColumnType::Tuple(elements) => elements.get(index).map(|ty| (number(), ty)),
            only => Some((number(), only)),
        };
        let (tag, ty) = alternative.ok_or_else(|| RowError::new("the variant has no such alternative"))?;
        Ok(Node::list([tag, self.present(member, ty, row)?]))
    }
}

fn member<'a>(array: &'a StructArray, name: &str) -> Result<&'a ArrayRef, RowError> {
    array.column_by_name(name).ok_or_else(|| RowError::new("the input has no such column"))
}

fn list_of(items: impl IntoIterator<Item = Result<Node, RowError>>) -> Result<Node, RowError> {
    Ok(Node::list(items.into_iter().collect::<Result<Vec<_>, _>>()?))
}

fn scalar(array: &dyn Array, ty: &ColumnType, row: usize) -> Option<Result<Node, RowError>> {
    use ColumnType as C;
    macro_rules! value {
        ($arrow:ident) => {
            array.as_primitive_opt::<types::$arrow>()?.value(row)
        };
    }
    let bytes = || match array.data_type() {
        DataType::Utf8 => Some(array.as_string::<i32>().value(row).as_bytes()),
        DataType::Binary => Some(array.as_binary::<i32>().value(row)),
        DataType::FixedSizeBinary(_) => Some(array.as_fixed_size_binary().value(row)),
        _ => None,
    };
    Some(Ok(match ty {
        C::Bool => array.as_boolean_opt()?.value(row).into(),
        C::Float => f64::from(value!(Float32Type)).into(),
        C::Double => value!(Float64Type).into(),
        C::Uint64 => value!(UInt64Type).into(),
        C::String | C::Utf8 | C::Json | C::Uuid => bytes()?.into(),
        C::Yson => return Some(yson::parse(bytes()?).map_err(RowError::new)),
        &C::Decimal { precision, .. } => {
            let units = match array.data_type() {
                DataType::Decimal128(..) => i256::from_i128(value!(Decimal128Type)),
                _ => value!(Decimal256Type),
            };
            // Big-endian with the sign bit flipped, so that the bytes sort as the numbers do.
            let bytes = &mut units.to_be_bytes()[32 - decimal_width(precision)..];
            bytes[0] ^= 0x80;
            Node::from(&*bytes)
        }
        _ => {
            let simple = ty.as_simple().filter(|simple| &simple.to_arrow() == array.data_type())?;
            let number: i64 = match array.data_type() {
                DataType::Int8 => value!(Int8Type).into(),
                DataType::Int16 => value!(Int16Type).into(),
                DataType::Int32 => value!(Int32Type).into(),
                DataType::UInt8 => value!(UInt8Type).into(),
                DataType::UInt16 => value!(UInt16Type).into(),
                DataType::UInt32 => value!(UInt32Type).into(),
                DataType::Date32 => value!(Date32Type).into(),
                DataType::Timestamp(TimeUnit::Millisecond, _) => value!(TimestampMillisecondType),
                DataType::Timestamp(..) => value!(TimestampMicrosecondType),
                DataType::Duration(_) => value!(DurationMicrosecondType),
                _ => value!(Int64Type),
            };
            let number = number.div_euclid(simple.arrow_scale());
            if simple.bounds()?.0 == 0 { number.cast_unsigned().into() } else { number.into() }
        }
    }))
}
