//! The values inside lists, maps and structs.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{nullif, take};
use arrow::datatypes::{ArrowNativeType, DataType, FieldRef};

use crate::schema::row_error::RowError;

/// `array`, null wherever `parent` is.
pub(super) fn masked(array: ArrayRef, parent: Option<&NullBuffer>) -> Result<ArrayRef, RowError> {
    match parent {
        Some(parent) if parent.null_count() > 0 && array.data_type() != &DataType::Null => {
            nullif(&array, &BooleanArray::new(!parent.inner(), None)).map_err(RowError::new)
        }
        _ => Ok(array),
    }
}

/// The items of any kind of list, with none that no row uses.
pub(super) struct ListItems {
    pub field: FieldRef,
    pub offsets: OffsetBuffer<i32>,
    pub values: ArrayRef,
}

impl ListItems {
    pub(super) fn of(array: &ArrayRef) -> Option<Result<Self, RowError>> {
        Some(match array.data_type() {
            DataType::List(item) => {
                let list = array.as_list::<i32>();
                Self::gather(array, item, list.values(), &|row| between(list.offsets(), row))
            }
            DataType::LargeList(item) => {
                let list = array.as_list::<i64>();
                Self::gather(array, item, list.values(), &|row| between(list.offsets(), row))
            }
            DataType::ListView(item) => {
                let list = array.as_list_view::<i32>();
                Self::gather(array, item, list.values(), &|row| sized(list.offsets()[row], list.sizes()[row]))
            }
            DataType::LargeListView(item) => {
                let list = array.as_list_view::<i64>();
                Self::gather(array, item, list.values(), &|row| sized(list.offsets()[row], list.sizes()[row]))
            }
            DataType::FixedSizeList(item, size) => {
                let size = size.as_usize();
                Self::gather(array, item, array.as_fixed_size_list().values(), &|row| {
                    row * size..(row + 1) * size
                })
            }
            DataType::Map(entry, _) => {
                let map = array.as_map();
                let entries: ArrayRef = Arc::new(map.entries().clone());
                Self::gather(array, entry, &entries, &|row| between(map.offsets(), row))
            }
            _ => return None,
        })
    }

    fn gather(
        list: &dyn Array,
        field: &FieldRef,
        values: &ArrayRef,
        range_of: &dyn Fn(usize) -> Range<usize>,
    ) -> Result<Self, RowError> {
        let (mut offsets, mut runs, mut count) = (vec![0], Vec::<Range<usize>>::new(), 0);
        for row in 0..list.len() {
            let range = if list.is_null(row) { 0..0 } else { range_of(row) };
            count += range.len();
            offsets.push(i32::try_from(count).map_err(|_| RowError::too_large())?);
            match runs.last_mut() {
                _ if range.is_empty() => {}
                Some(run) if run.end == range.start => run.end = range.end,
                _ => runs.push(range),
            }
        }
        let values = match runs.as_slice() {
            [run] => values.slice(run.start, run.len()),
            _ => {
                let indices =
                    UInt64Array::from_iter_values(runs.into_iter().flatten().map(|item| item as u64));
                take(values, &indices, None).map_err(RowError::new)?
            }
        };
        Ok(Self { field: Arc::clone(field), offsets: OffsetBuffer::new(offsets.into()), values })
    }
}

fn between<O: ArrowNativeType>(offsets: &[O], row: usize) -> Range<usize> {
    offsets[row].as_usize()..offsets[row + 1].as_usize()
}

fn sized<O: ArrowNativeType>(start: O, size: O) -> Range<usize> {
    start.as_usize()..start.as_usize() + size.as_usize()
}
