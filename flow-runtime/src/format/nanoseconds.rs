//! Finds times that are finer than any column type, in a table that is to be kept as it is.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};

pub(crate) const NANOSECONDS: &str = "it has nanoseconds, and times are kept to the microsecond; to drop them, declare \
                                      the stream's schema, with `timestamp` or `interval` for this column";

pub(super) fn first_row_with_nanoseconds(array: &ArrayRef) -> Option<usize> {
    let rows = if has_nanoseconds(array) { array.len() } else { 0 };
    (0..rows).find(|&row| array.is_valid(row) && has_nanoseconds(&array.slice(row, 1)))
}

fn has_nanoseconds(array: &ArrayRef) -> bool {
    let cast_has_them = |to: &DataType| cast(array, to).is_ok_and(|plain| has_nanoseconds(&plain));
    match array.data_type() {
        ty if !counts_nanoseconds(ty) => false,
        DataType::Struct(_) => array.as_struct().columns().iter().any(has_nanoseconds),
        DataType::Dictionary(_, values) => cast_has_them(values),
        DataType::RunEndEncoded(_, values) => cast_has_them(values.data_type()),
        DataType::List(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _) => cast_has_them(&DataType::LargeList(item.clone())),
        DataType::LargeList(_) => {
            array.as_list::<i64>().iter().flatten().any(|items| has_nanoseconds(&items))
        }
        DataType::Map(..) => {
            array.as_map().iter().flatten().any(|it| it.columns().iter().any(has_nanoseconds))
        }
        _ => cast(array, &DataType::Int64)
            .is_ok_and(|ticks| ticks.as_primitive::<Int64Type>().iter().flatten().any(|it| it % 1000 != 0)),
    }
}

fn counts_nanoseconds(ty: &DataType) -> bool {
    match ty {
        DataType::Timestamp(unit, _) | DataType::Duration(unit) | DataType::Time64(unit) => {
            *unit == TimeUnit::Nanosecond
        }
        DataType::Struct(members) => members.iter().any(|member| counts_nanoseconds(member.data_type())),
        DataType::Dictionary(_, values) => counts_nanoseconds(values),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _)
        | DataType::RunEndEncoded(_, item) => counts_nanoseconds(item.data_type()),
        _ => false,
    }
}
