//! Computing key columns, a column at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{self, DataType, UInt64Type};

use super::parse::{BinaryOperator, Term};
use super::{KeyColumn, KeySchema, hash};
use crate::batch::batch_of;
use crate::schema::SimpleType;

impl KeySchema {
    /// Every key column, computed ones included, from a batch that has the plain ones by name in their stored
    /// form. Plain columns are shared, not copied.
    pub fn complete(&self, rows: &RecordBatch) -> Result<RecordBatch, String> {
        let rows = KeyEvaluator { key: self, batch: rows };
        let columns = self.columns.iter().map(|key| rows.key_column(key));
        let (fields, columns): (Vec<_>, Vec<_>) = columns.collect::<Result<_, _>>()?;
        batch_of(fields, columns, rows.batch.num_rows()).map_err(|error| error.to_string())
    }
}

struct KeyEvaluator<'a> {
    key: &'a KeySchema,
    batch: &'a RecordBatch,
}

/// The 64 bits of each row's value.
struct Integers {
    bits: UInt64Array,
    signed: bool,
}

impl KeyEvaluator<'_> {
    fn key_column(&self, key: &KeyColumn) -> Result<(datatypes::Field, ArrayRef), String> {
        let name = &key.column.name;
        let Some(expression) = &key.expression else {
            let (index, field) =
                self.batch.schema_ref().column_with_name(name).ok_or_else(|| absent(name))?;
            return Ok((field.clone(), self.batch.column(index).clone()));
        };
        let failed = |fault: &str| {
            format!("cannot compute the key column `{name}` as `{}`: {fault}", expression.text())
        };
        let term = expression.term.as_ref().map_err(|_| failed("only a cluster knows this syntax"))?;
        let bits = self.integers(term).map_err(|fault| failed(&fault))?.bits;
        if bits.null_count() > 0 {
            return Err(failed("a null went into it, and the column is required"));
        }
        Ok((key.column.to_stored_field(), Arc::new(bits)))
    }

    fn integers(&self, term: &Term) -> Result<Integers, String> {
        let rows = self.batch.num_rows();
        let constant = |bits, signed| Integers { bits: UInt64Array::from_value(bits, rows), signed };
        Ok(match term {
            Term::Null => Integers { bits: UInt64Array::new_null(rows), signed: true },
            Term::Bool(value) => constant(u64::from(*value), false),
            Term::Int(value) => constant(value.cast_unsigned(), true),
            Term::Uint(value) => constant(*value, false),
            Term::Double(value) => constant(value.to_bits(), false),
            Term::String(_) => return Err("a string is not a number".to_owned()),
            Term::Column(name) => self.integer_column(name)?,
            Term::Call(name, arguments) => match (name.as_str(), &arguments[..]) {
                ("farm_hash", _) => {
                    let fingerprints: Vec<_> =
                        arguments.iter().map(|term| self.fingerprints(term)).collect::<Result<_, _>>()?;
                    let bits = UInt64Array::from_iter_values(hash::farm_hash(rows, &fingerprints));
                    Integers { bits, signed: false }
                }
                ("int64" | "uint64", [term]) => Integers { signed: name == "int64", ..self.integers(term)? },
                _ => return Err(format!("only a cluster has the function `{name}`")),
            },
            Term::Binary(operator, operands) => {
                let (left, right) = (self.integers(&operands[0])?, self.integers(&operands[1])?);
                let signed = left.signed && right.signed;
                let row = |pair| match pair {
                    (Some(left), Some(right)) => {
                        apply(*operator, left, right, signed).map(Some).ok_or("division by zero")
                    }
                    _ => Ok(None),
                };
                let bits = left.bits.iter().zip(&right.bits).map(row).collect::<Result<_, _>>()?;
                Integers { bits, signed }
            }
        })
    }

    fn integer_column(&self, name: &str) -> Result<Integers, String> {
        let array = self.column(name)?;
        let simple = self.key.find(name).and_then(|key| key.column.ty.required().as_simple());
        let signed = simple.and_then(SimpleType::bounds).is_some_and(|(least, _)| least < 0);
        if let Some(bits) = array.as_primitive_opt::<UInt64Type>() {
            return Ok(Integers { bits: bits.clone(), signed });
        }
        let ty = array.data_type();
        if !(ty.is_integer() || ty.is_temporal() || matches!(ty, DataType::Boolean | DataType::Null)) {
            return Err(format!("`{name}` holds {ty}, not integers"));
        }
        let wide = cast(array, &DataType::Int64).map_err(|error| error.to_string())?;
        let wide: &Int64Array = wide.as_primitive();
        let scale = simple.map_or(1, SimpleType::arrow_scale);
        Ok(Integers { bits: wide.unary(|value| value.div_euclid(scale).cast_unsigned()), signed })
    }

    fn fingerprints(&self, term: &Term) -> Result<Vec<u64>, String> {
        fn of_strings<'a>(strings: impl Iterator<Item = Option<&'a [u8]>>) -> Result<Vec<u64>, String> {
            Ok(strings.map(|string| string.map_or(hash::of_bits(0), hash::of_bytes)).collect())
        }
        if let Term::String(bytes) = term {
            return Ok(vec![hash::of_bytes(bytes); self.batch.num_rows()]);
        }
        if let Term::Column(name) = term {
            let array = self.column(name)?;
            match array.data_type() {
                DataType::Utf8 => {
                    return of_strings(array.as_string::<i32>().iter().map(|text| text.map(str::as_bytes)));
                }
                DataType::Binary => return of_strings(array.as_binary::<i32>().iter()),
                DataType::FixedSizeBinary(_) => return of_strings(array.as_fixed_size_binary().iter()),
                _ => {}
            }
        }
        Ok(self.integers(term)?.bits.iter().map(|bits| hash::of_bits(bits.unwrap_or(0))).collect())
    }

    fn column(&self, name: &str) -> Result<&ArrayRef, String> {
        self.batch.column_by_name(name).ok_or_else(|| absent(name))
    }
}

fn absent(name: &str) -> String {
    format!("the rows lack the key column `{name}`")
}

/// Wraps on overflow. `None` for a division by zero.
fn apply(operator: BinaryOperator, left: u64, right: u64, signed: bool) -> Option<u64> {
    let (signed_left, signed_right) = (left.cast_signed(), right.cast_signed());
    Some(match operator {
        BinaryOperator::Or => left | right,
        BinaryOperator::Xor => left ^ right,
        BinaryOperator::And => left & right,
        BinaryOperator::ShiftLeft => left.wrapping_shl(right as u32),
        BinaryOperator::ShiftRight if signed => signed_left.wrapping_shr(right as u32).cast_unsigned(),
        BinaryOperator::ShiftRight => left.wrapping_shr(right as u32),
        BinaryOperator::Add => left.wrapping_add(right),
        BinaryOperator::Subtract => left.wrapping_sub(right),
        BinaryOperator::Multiply => left.wrapping_mul(right),
        BinaryOperator::Divide | BinaryOperator::Remainder if right == 0 => return None,
        BinaryOperator::Divide if signed => signed_left.wrapping_div(signed_right).cast_unsigned(),
        BinaryOperator::Divide => left / right,
        BinaryOperator::Remainder if signed => signed_left.wrapping_rem(signed_right).cast_unsigned(),
        BinaryOperator::Remainder => left % right,
    })
}
