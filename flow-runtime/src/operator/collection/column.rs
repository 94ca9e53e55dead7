//! The state that holds a collection for each key, and one row's access to it.

use std::any::type_name;
use std::borrow::Borrow;
use std::cell::RefMut;
use std::mem;
use std::ops::Deref;

use arrow::array::RecordBatch;
use flow_core::row::value::tracked::VisitTracked;
use flow_core::row::{FlowRow, RowError};

use super::entries::Collection;
use super::stored::{CollectionKey, CollectionValue, StoredCollection};
use crate::operator::expiry::WriteRecorder;
use crate::operator::slot_values::{AHEAD, SlotValues, Slots, export_rows};
use crate::operator::write_times::{NEVER, WriteTimes};
use crate::operator::{Call, Cause, StateColumn};

/// No collection in it is empty.
pub(crate) struct CollectionColumn<K, V> {
    slots: SlotValues<StoredCollection<K, V>>,
    entries: usize,
}

impl<K: CollectionKey, V: CollectionValue> CollectionColumn<K, V> {
    pub(crate) fn boxed(_external: bool) -> Box<dyn StateColumn> {
        Box::new(Self { slots: SlotValues::default(), entries: 0 })
    }

    fn load(&mut self, slot: u32, value: Option<StoredCollection<K, V>>) {
        let len = |value: &Option<StoredCollection<K, V>>| value.as_ref().map_or(0, |it| it.entries.len());
        let oldest = value.as_ref().map_or(NEVER, |it| it.entries.oldest());
        self.entries += len(&value);
        self.entries -= len(&self.slots.load(slot, value, WriteTimes { oldest, latest: None }));
    }
}

impl<K: CollectionKey, V: CollectionValue> StateColumn for CollectionColumn<K, V> {
    fn type_name(&self) -> &'static str {
        type_name::<(K, V)>()
    }

    fn slots(&mut self) -> &mut dyn Slots {
        &mut self.slots
    }

    fn export_within(
        &mut self,
        slots: &mut &[u32],
        bytes: usize,
    ) -> Result<(Vec<u32>, RecordBatch), RowError> {
        export_rows::<StoredCollection<K, V>>(slots, bytes, |builder, _, slot| {
            let Some(value) = &self.slots.values[slot as usize] else { return Ok(false) };
            FlowRow::append_self(builder, value).map(|()| true)
        })
    }

    fn import(&mut self, batch: &RecordBatch, places: &[(u32, u32)]) -> Result<(), RowError> {
        let reader = StoredCollection::<K, V>::reader(batch)?;
        for &(slot, row) in places {
            let value = StoredCollection::<K, V>::read_owned(&reader, row as usize)?;
            self.load(slot, Some(value).filter(|it| it.entries.len() > 0));
        }
        Ok(())
    }

    fn clear(&mut self, slots: &[u32]) {
        slots.iter().for_each(|&slot| self.load(slot, None));
    }

    fn tracked(&mut self, slot: u32, visit: VisitTracked<'_>) {
        self.slots.values[slot as usize].iter_mut().for_each(|value| value.tracked(visit));
    }

    #[inline]
    fn expire(&mut self, slot: u32, clock: u64, _: u64) -> u32 {
        let (removed, oldest) = self.slots.expire(slot, clock, |place, times, cutoff| {
            let collection = &mut place.get_or_insert_default().entries;
            let before = collection.len();
            times.oldest = collection.expire(cutoff);
            let left = collection.len();
            place.take_if(|_| left == 0);
            before - left
        });
        self.entries -= removed;
        oldest
    }

    fn entries(&self) -> Option<usize> {
        Some(self.entries)
    }
}

pub struct BoundCollection<'c, K, V> {
    call: &'c Call<'c>,
    column: RefMut<'c, CollectionColumn<K, V>>,
}

impl<'c, K: CollectionKey, V: CollectionValue> BoundCollection<'c, K, V> {
    pub(crate) fn new(call: &'c Call<'c>, position: usize) -> Self {
        let column = call.state::<CollectionColumn<K, V>>(call.index(position));
        call.input.slots.iter().take(AHEAD).for_each(|&slot| column.slots.hint(slot));
        Self { call, column }
    }

    #[inline(always)]
    pub(crate) fn access(&mut self, cause: Cause) -> CollectionAccess<'_, K, V> {
        let (call, column) = (self.call, &mut *self.column);
        if let Some(&slot) = call.input.slots.get(cause.pick as usize + AHEAD) {
            column.slots.hint(slot);
        }
        if column.slots.expiry.is_some() {
            column.expire(cause.slot, call.expiry_clock(&cause), call.watermark);
        }
        let SlotValues { values, changed, expiry } = &mut column.slots;
        let place = &mut values[cause.slot as usize];
        let collection = place.take().unwrap_or_default().entries;
        CollectionAccess {
            former_len: collection.len(),
            collection,
            place,
            changed_slots: changed,
            entries: &mut column.entries,
            recorder: expiry.as_mut().map(|expiry| expiry.recorder(call, cause)),
            cause,
            is_changed: false,
            has_inserted: false,
        }
    }
}

/// One key's collection while a handler has it. It goes back to its place when this is dropped.
pub(crate) struct CollectionAccess<'a, K, V> {
    collection: Collection<K, V>,
    place: &'a mut Option<StoredCollection<K, V>>,
    changed_slots: &'a mut Vec<u32>,
    entries: &'a mut usize,
    recorder: Option<WriteRecorder<'a>>,
    cause: Cause,
    former_len: usize,
    is_changed: bool,
    has_inserted: bool,
}

impl<K, V> Deref for CollectionAccess<'_, K, V> {
    type Target = Collection<K, V>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.collection
    }
}

impl<K: Ord + Clone, V> CollectionAccess<'_, K, V> {
    #[inline]
    pub(crate) fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.collection.get_mut(key, self.cause.write_time()).inspect(|_| self.is_changed = true)
    }

    #[inline]
    pub(crate) fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        self.is_changed = true;
        self.collection.get_or_insert_with(key, self.cause.write_time(), || {
            self.has_inserted = true;
            make()
        })
    }

    #[inline]
    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.collection.remove(key).inspect(|_| self.is_changed = true)
    }

    #[inline]
    pub(crate) fn pop_first(&mut self) -> Option<V> {
        self.collection.pop_first().inspect(|_| self.is_changed = true)
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.is_changed |= mem::take(&mut self.collection).len() > 0;
    }
}

impl<K, V> Drop for CollectionAccess<'_, K, V> {
    #[inline]
    fn drop(&mut self) {
        let len = self.collection.len();
        if self.is_changed {
            self.changed_slots.push(self.cause.slot);
            *self.entries = *self.entries + len - self.former_len;
            self.collection.trim();
        }
        if len > 0 {
            *self.place = Some(StoredCollection { entries: mem::take(&mut self.collection) });
            if let Some(recorder) = self.recorder.as_mut().filter(|_| self.has_inserted) {
                recorder.written(self.cause.write_time());
            }
        }
    }
}
