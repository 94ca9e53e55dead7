//! How large the rows of an Arrow column become once the values that they share are written out for each of them.
//!
//! A dictionary lets a file of a few kilobytes hold gigabytes, so the size of a file says nothing of how many of its
//! rows fit in a batch.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, downcast_dictionary_array, downcast_run_array};
use arrow::datatypes::{ArrowNativeType, DataType};

/// What these rows of an Arrow column take when written out, or 0 if its type lets no two rows share a value.
pub(crate) fn shared_bytes(array: &ArrayRef, rows: Range<usize>) -> usize {
    if can_share(array.data_type()) { plain_bytes(array, rows) } else { 0 }
}

fn can_share(ty: &DataType) -> bool {
    match ty {
        DataType::Dictionary(..) | DataType::RunEndEncoded(..) => true,
        DataType::Utf8View | DataType::BinaryView | DataType::ListView(_) | DataType::LargeListView(_) => {
            true
        }
        DataType::Struct(members) => members.iter().any(|member| can_share(member.data_type())),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => can_share(item.data_type()),
        _ => false,
    }
}

fn plain_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    fn between<O: ArrowNativeType>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
        offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
    }
    fn views<O: ArrowNativeType>(values: &ArrayRef, starts: &[O], sizes: &[O], rows: Range<usize>) -> usize {
        let items = |row: usize| starts[row].as_usize()..starts[row].as_usize() + sizes[row].as_usize();
        rows.map(|row| plain_bytes(values, items(row))).sum()
    }
    // The low half of a view of text or bytes is the length.
    let lengths = |views: &[u128]| views.iter().map(|&view| view as u32 as usize).sum();
    match array.data_type() {
        DataType::Utf8 => between(array.as_string::<i32>().offsets(), rows).len(),
        DataType::LargeUtf8 => between(array.as_string::<i64>().offsets(), rows).len(),
        DataType::Binary => between(array.as_binary::<i32>().offsets(), rows).len(),
        DataType::LargeBinary => between(array.as_binary::<i64>().offsets(), rows).len(),
        DataType::Utf8View => lengths(&array.as_string_view().views()[rows]),
        DataType::BinaryView => lengths(&array.as_binary_view().views()[rows]),
        DataType::FixedSizeBinary(size) => rows.len() * size.as_usize(),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|it| plain_bytes(it, rows.clone())).sum()
        }
        DataType::List(_) => {
            plain_bytes(array.as_list::<i32>().values(), between(array.as_list::<i32>().offsets(), rows))
        }
        DataType::LargeList(_) => {
            plain_bytes(array.as_list::<i64>().values(), between(array.as_list::<i64>().offsets(), rows))
        }
        DataType::Map(..) => plain_bytes(array.as_map().entries(), between(array.as_map().offsets(), rows)),
        DataType::FixedSizeList(_, size) => plain_bytes(
            array.as_fixed_size_list().values(),
            rows.start * size.as_usize()..rows.end * size.as_usize(),
        ),
        DataType::ListView(_) => {
            let list = array.as_list_view::<i32>();
            views(list.values(), list.offsets(), list.sizes(), rows)
        }
        DataType::LargeListView(_) => {
            let list = array.as_list_view::<i64>();
            views(list.values(), list.offsets(), list.sizes(), rows)
        }
        DataType::Dictionary(..) => downcast_dictionary_array! {
            array => rows.filter_map(|row| array.key(row)).map(|key| plain_bytes(array.values(), key..key + 1)).sum(),
            _ => 0,
        },
        DataType::RunEndEncoded(..) => downcast_run_array! {
            array => {
                let runs = rows.map(|row| array.get_physical_index(row));
                runs.map(|run| plain_bytes(array.values(), run..run + 1)).sum()
            },
            _ => 0,
        },
        other => rows.len() * other.primitive_width().unwrap_or(1),
    }
}
