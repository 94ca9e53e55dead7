//! The values of one state, indexed by key slot.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use flow_core::row::value::tracked::VisitTracked;
use flow_core::row::{FlowRow, RowError};
use flow_core::schema::{Column, ColumnInfo, TypeInfo};
use flow_core::state::WRITTEN_AT;
use flow_core::time::LATEST_EVENT_TIME;

use super::slot_values::{SlotValues, Slots, export_rows};
use super::write_times::{NEVER, WriteTimes};
use crate::prefetch::{hint_ends, prefetch, prefetch_exclusive};

/// How many values are fetched together when many are exported.
const WARMED: usize = 128;

/// A state with its type erased. What runs for each row takes many slots, so the erasure costs little.
pub trait StateColumn: Any + Send {
    /// The full name of the values' type.
    fn type_name(&self) -> &'static str;

    fn slots(&mut self) -> &mut dyn Slots;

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

    /// Shows the large collections in a slot's value.
    fn tracked(&mut self, slot: u32, visit: VisitTracked<'_>);

    /// Removes what has expired by `clock` from a slot, and returns a time that no write of the rest is before. A value
    /// that was stored before its state had a `ttl` counts as written at `watermark`.
    fn expire(&mut self, _slot: u32, _clock: u64, _watermark: u64) -> u32 {
        NEVER
    }

    /// How many entries all keys have. It is `None` unless this is a collection.
    fn entries(&self) -> Option<usize> {
        None
    }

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

/// The column of a plain `State`.
pub struct TypedColumn<T> {
    pub(crate) slots: SlotValues<T>,
    /// In an external state, a row of nulls is the same as no row.
    pub(crate) nulls_are_absent: bool,
}

pub(crate) fn new_column<T: FlowRow + Send + 'static>(external: bool) -> Box<dyn StateColumn> {
    let nulls_are_absent = external && !T::INFO.schema().columns.is_empty();
    Box::new(TypedColumn::<T> { slots: SlotValues::default(), nulls_are_absent })
}

/// What a plain state with a `ttl` stores after the fields of its type.
pub(super) fn write_time_column() -> Column {
    ColumnInfo::new(WRITTEN_AT, TypeInfo::Optional(&TypeInfo::UnixTime)).to_column()
}

impl<T: FlowRow> TypedColumn<T> {
    /// Loads these slots' values into the cache.
    pub(crate) fn warm(&mut self, slots: &[u32]) {
        slots.iter().for_each(|&slot| prefetch_exclusive(&mut self.slots.values[slot as usize]));
    }

    /// Likewise, with the text and bytes that the values keep on the heap.
    fn warm_deeply(&mut self, slots: &[u32]) {
        self.warm(slots);
        for value in slots.iter().filter_map(|&slot| self.slots.values[slot as usize].as_ref()) {
            value.heap_buffers(&mut |bytes| bytes.first().into_iter().chain(bytes.last()).for_each(prefetch));
        }
    }

    #[inline(always)]
    pub(crate) fn hint_buffers(&self, slot: u32) {
        if let Some(value) = &self.slots.values[slot as usize] {
            value.heap_buffers(&mut |bytes| hint_ends(bytes.as_ptr(), bytes.len()));
        }
    }

    /// Removes a slot's value if it has expired, and returns a time that no write of what is left is before.
    #[inline(never)]
    pub(crate) fn remove_expired(&mut self, slot: u32, clock: u64) -> u32 {
        let remove = |place: &mut Option<T>, times: &mut WriteTimes, cutoff| {
            let has_expired = times.latest.take_if(|latest| *latest <= cutoff).is_some();
            times.oldest = times.latest.unwrap_or(NEVER);
            usize::from(place.take_if(|_| has_expired).is_some())
        };
        self.slots.expire(slot, clock, remove).1
    }
}

impl<T: FlowRow + Send + 'static> StateColumn for TypedColumn<T> {
    fn type_name(&self) -> &'static str {
        type_name::<T>()
    }

    fn slots(&mut self) -> &mut dyn Slots {
        &mut self.slots
    }

    fn export_within(
        &mut self,
        slots: &mut &[u32],
        bytes: usize,
    ) -> Result<(Vec<u32>, RecordBatch), RowError> {
        let all = *slots;
        let (positions, rows) = export_rows::<T>(slots, bytes, |builder, position, slot| {
            if position % WARMED == 0 {
                self.warm_deeply(&all[position..all.len().min(position + WARMED)]);
            }
            let Some(value) = &self.slots.values[slot as usize] else { return Ok(false) };
            T::append_self(builder, value).map(|()| true)
        })?;
        let Some(expiry) = &self.slots.expiry else { return Ok((positions, rows)) };
        let times = positions.iter().map(|&at| expiry.times[all[at as usize] as usize].latest.map(u64::from));
        let (mut fields, mut columns) = (rows.schema_ref().fields().to_vec(), rows.columns().to_vec());
        fields.push(write_time_column().to_stored_field().into());
        columns.push(Arc::new(UInt64Array::from_iter(times)));
        let rows = RecordBatch::try_new(Arc::new(arrow::datatypes::Schema::new(fields)), columns);
        Ok((positions, rows.map_err(RowError::new)?))
    }

    fn import(&mut self, batch: &RecordBatch, places: &[(u32, u32)]) -> Result<(), RowError> {
        let reader = T::reader(batch)?;
        let times =
            batch.column_by_name(WRITTEN_AT).and_then(|column| column.as_primitive_opt::<UInt64Type>());
        for &(slot, row) in places {
            let value = T::read_owned(&reader, row as usize)?;
            let value = Some(value).filter(|value| !(self.nulls_are_absent && value.is_all_null()));
            let latest = times.filter(|times| times.is_valid(row as usize));
            let latest = latest.map(|times| times.value(row as usize).min(LATEST_EVENT_TIME) as u32);
            self.slots.load(slot, value, WriteTimes { oldest: latest.unwrap_or(NEVER), latest });
        }
        Ok(())
    }

    fn clear(&mut self, slots: &[u32]) {
        self.warm(slots);
        slots.iter().for_each(|&slot| drop(self.slots.load(slot, None, WriteTimes::default())));
    }

    fn tracked(&mut self, slot: u32, visit: VisitTracked<'_>) {
        self.slots.values[slot as usize].iter_mut().for_each(|value| value.tracked(visit));
    }

    fn expire(&mut self, slot: u32, clock: u64, watermark: u64) -> u32 {
        if let Some(expiry) = &mut self.slots.expiry
            && self.slots.values[slot as usize].is_some()
            && expiry.times[slot as usize].latest.is_none()
        {
            let now = watermark.min(LATEST_EVENT_TIME) as u32;
            expiry.times[slot as usize] = WriteTimes { oldest: now, latest: Some(now) };
            self.slots.changed.push(slot);
        }
        self.remove_expired(slot, clock)
    }
}
