//! Lists, maps and structs.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StructArray, UInt64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{nullif, take};
use arrow::datatypes::{ArrowNativeType, DataType, Field, FieldRef, Fields};

use super::{Converted, Rules, describing};
use crate::schema::arrow::StructKind;
use crate::schema::row_error::RowError;

impl Rules {
    pub(super) fn list(self, array: &ArrayRef, item: &FieldRef) -> Converted {
        Some(Items::of(array)?.and_then(|items| {
            let values =
                self.column(&items.field, &items.values, item, None).map_err(|error| items.blame(error))?;
            let list =
                ListArray::try_new(describing(item, &values), items.offsets, values, array.nulls().cloned());
            Ok(Arc::new(list.map_err(RowError::new)?) as ArrayRef)
        }))
    }

    /// Polars has no maps, and writes them as lists of pairs.
    pub(super) fn map(self, array: &ArrayRef, entry: &FieldRef) -> Converted {
        let DataType::Struct(wanted) = entry.data_type() else { return None };
        let items = match Items::of(array)? {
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
        Some(convert().map_err(|error| items.blame(error)).and_then(|pairs| {
            let entry = describing(entry, &(Arc::new(pairs.clone()) as ArrayRef));
            let map = MapArray::try_new(entry, items.offsets.clone(), pairs, array.nulls().cloned(), false);
            Ok(Arc::new(map.map_err(RowError::new)?) as ArrayRef)
        }))
    }

    pub(super) fn structure(
        self,
        from: &Field,
        array: &ArrayRef,
        kind: StructKind,
        wanted: &Fields,
    ) -> Converted {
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
struct Items {
    field: FieldRef,
    offsets: OffsetBuffer<i32>,
    values: ArrayRef,
}

impl Items {
    fn of(array: &ArrayRef) -> Option<Result<Self, RowError>> {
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

    /// Moves an error from an item to the row that holds it.
    fn blame(&self, error: RowError) -> RowError {
        error.in_items(&self.offsets)
    }
}

fn between<O: ArrowNativeType>(offsets: &[O], row: usize) -> Range<usize> {
    offsets[row].as_usize()..offsets[row + 1].as_usize()
}

fn sized<O: ArrowNativeType>(start: O, size: O) -> Range<usize> {
    start.as_usize()..start.as_usize() + size.as_usize()
}
