//! The values of one state, indexed by key slot.

use std::any::{Any, type_name};
use std::cell::RefCell;

use arrow::array::RecordBatch;
use flow_core::row::{FlowRow, RowError};

use crate::prefetch::{hint_ends, prefetch, prefetch_exclusive};
use crate::segmented::SegmentedVec;

/// How many values are fetched together when many are exported.
const WARMED: usize = 128;

/// A [`TypedColumn`] with its type erased. Every method takes many slots, so the erasure costs little.
pub trait StateColumn: Any + Send {
    /// The full name of the values' type.
    fn type_name(&self) -> &'static str;

    fn grow(&mut self, slots: usize);

    /// Keeps the slots that have a value, or those that have none.
    fn retain(&self, slots: &mut Vec<u32>, occupied: bool);

    /// The slots that handlers may have changed, with repeats, until the caller clears the list.
    fn changed(&mut self) -> &mut Vec<u32>;

    /// The values that these slots have, and for each its position in `slots`.
    fn export(&mut self, mut slots: &[u32]) -> Result<(Vec<u32>, RecordBatch), RowError> {
        self.export_within(&mut slots, usize::MAX)
    }

    /// Likewise, but `slots` is cut short after the value with which the batch reaches `bytes`.
    fn export_within(
        &mut self,
        slots: &mut &[u32],
        bytes: usize,
    ) -> Result<(Vec<u32>, RecordBatch), RowError>;

    /// Puts each `(slot, row of the batch)` in place.
    fn import(&mut self, batch: &RecordBatch, places: &[(u32, u32)]) -> Result<(), RowError>;

    fn clear(&mut self, slots: &[u32]);

    /// It is `None` unless this is the state that holds a computation's windows.
    fn windows(&self) -> Option<&dyn OpenWindows> {
        None
    }
}

/// What can be asked of a window state without knowing its accumulator.
pub trait OpenWindows {
    /// How many panes all keys have.
    fn count(&self) -> usize;

    /// Whether a row at `time` is within `gap` of a session of this key that does not end before `watermark`.
    fn joins_session(&self, slot: u32, time: u64, gap: u64, watermark: u64) -> bool;
}

/// All states of a computation, in the order of its program's.
pub(crate) type StateColumns = Vec<RefCell<Box<dyn StateColumn>>>;

pub struct TypedColumn<T> {
    pub(crate) values: SegmentedVec<Option<T>>,
    pub(crate) changed: Vec<u32>,
    /// In an external state, a row of nulls is the same as no row.
    pub(crate) nulls_are_absent: bool,
}

pub(crate) fn new_column<T: FlowRow + Send + 'static>(external: bool) -> Box<dyn StateColumn> {
    let nulls_are_absent = external && !T::INFO.schema().columns.is_empty();
    Box::new(TypedColumn::<T> { values: SegmentedVec::default(), changed: Vec::new(), nulls_are_absent })
}

impl<T: FlowRow> TypedColumn<T> {
    /// Loads these slots' values into the cache.
    pub(crate) fn warm(&mut self, slots: &[u32]) {
        slots.iter().for_each(|&slot| prefetch_exclusive(&mut self.values[slot as usize]));
    }

    /// Likewise, with the text and bytes that the values keep on the heap.
    fn warm_deeply(&mut self, slots: &[u32]) {
        self.warm(slots);
        for value in slots.iter().filter_map(|&slot| self.values[slot as usize].as_ref()) {
            value.heap_buffers(&mut |bytes| bytes.first().into_iter().chain(bytes.last()).for_each(prefetch));
        }
    }

    #[inline(always)]
    pub(crate) fn hint_value(&self, slot: u32) {
        hint_ends(std::ptr::from_ref(&self.values[slot as usize]).cast(), size_of::<Option<T>>());
    }

    #[inline(always)]
    pub(crate) fn hint_buffers(&self, slot: u32) {
        if let Some(value) = &self.values[slot as usize] {
            value.heap_buffers(&mut |bytes| hint_ends(bytes.as_ptr(), bytes.len()));
        }
    }
}

impl<T: FlowRow + Send + 'static> StateColumn for TypedColumn<T> {
    fn type_name(&self) -> &'static str {
        type_name::<T>()
    }

    fn grow(&mut self, slots: usize) {
        self.values.grow(slots, || None);
    }

    fn retain(&self, slots: &mut Vec<u32>, occupied: bool) {
        slots.retain(|&slot| self.values[slot as usize].is_some() == occupied);
    }

    fn changed(&mut self) -> &mut Vec<u32> {
        &mut self.changed
    }

    fn export_within(
        &mut self,
        slots: &mut &[u32],
        bytes: usize,
    ) -> Result<(Vec<u32>, RecordBatch), RowError> {
        let mut builder = T::builder();
        let mut positions = Vec::with_capacity(slots.len());
        for (position, &slot) in slots.iter().enumerate() {
            if position % WARMED == 0 {
                self.warm_deeply(&slots[position..slots.len().min(position + WARMED)]);
            }
            if let Some(value) = &self.values[slot as usize] {
                T::append_self(&mut builder, value)?;
                positions.push(position as u32);
                if T::built_bytes(&builder) >= bytes {
                    *slots = &slots[..=position];
                    break;
                }
            }
        }
        Ok((positions, T::finish(&mut builder)))
    }

    fn import(&mut self, batch: &RecordBatch, places: &[(u32, u32)]) -> Result<(), RowError> {
        let reader = T::reader(batch)?;
        for &(slot, row) in places {
            let value = T::read_owned(&reader, row as usize)?;
            self.values[slot as usize] =
                Some(value).filter(|value| !(self.nulls_are_absent && value.is_all_null()));
        }
        Ok(())
    }

    fn clear(&mut self, slots: &[u32]) {
        self.warm(slots);
        slots.iter().for_each(|&slot| self.values[slot as usize] = None);
    }
}
