//! Random schemas, for property tests.

use fastrand::Rng;

use super::{Column, ColumnType, SimpleType};

pub(crate) fn columns(rng: &mut Rng, depth: u32) -> Vec<Column> {
    let column = |index| Column {
        text: rng.bool(),
        unix_time: rng.bool(),
        has_default: rng.bool(),
        doc: rng.bool().then(|| "A column.".to_owned()),
        ..Column::new(format!("c{index}"), column_type(rng, depth))
    };
    (0..2).map(column).collect()
}

fn column_type(rng: &mut Rng, depth: u32) -> ColumnType {
    let item = |rng: &mut Rng| Box::new(column_type(rng, depth - 1));
    match rng.u8(..if depth == 0 { 5 } else { 14 }) {
        0..4 => SimpleType::ALL[rng.usize(..SimpleType::ALL.len())].into(),
        4 => {
            let precision = rng.u8(1..=76);
            ColumnType::Decimal { precision, scale: rng.u8(..=precision) }
        }
        5 | 6 => ColumnType::Optional(item(rng)),
        7 => ColumnType::List(item(rng)),
        8 => ColumnType::Dict(item(rng), item(rng)),
        9 => ColumnType::Struct(columns(rng, depth - 1)),
        10 => ColumnType::Tuple(vec![*item(rng), *item(rng)]),
        11 => ColumnType::Variant(Box::new(ColumnType::Struct(columns(rng, depth - 1)))),
        12 => ColumnType::Variant(Box::new(ColumnType::Tuple(vec![*item(rng), *item(rng)]))),
        _ => ColumnType::Tagged("tag".to_owned(), item(rng)),
    }
}
