//! What the columns of all kinds of state have in common.

use arrow::array::RecordBatch;
use flow_core::row::{FlowRow, RowError};

use super::write_times::{Expiry, NEVER, WriteTimes};
use crate::prefetch::hint_ends;
use crate::segmented::SegmentedVec;

/// How many rows before its turn a key's value is asked for, so that the wait overlaps with handling those rows.
pub(crate) const AHEAD: usize = 24;

/// [`SlotValues`] with the type erased.
pub trait Slots {
    fn grow(&mut self, slots: usize);

    /// Keeps the slots that have a value, or those that have none.
    fn retain(&self, slots: &mut Vec<u32>, occupied: bool);

    /// The slots that handlers may have changed, with repeats, until the caller clears the list.
    fn changed(&mut self) -> &mut Vec<u32>;

    /// It is there if the state has a `ttl`.
    fn expiry(&mut self) -> &mut Option<Expiry>;
}

/// A value, or none, for each key slot.
pub(crate) struct SlotValues<T> {
    pub values: SegmentedVec<Option<T>>,
    pub changed: Vec<u32>,
    pub expiry: Option<Expiry>,
}

impl<T> Default for SlotValues<T> {
    fn default() -> Self {
        Self { values: SegmentedVec::default(), changed: Vec::new(), expiry: None }
    }
}

impl<T> SlotValues<T> {
    #[inline(always)]
    pub(crate) fn hint(&self, slot: u32) {
        hint_ends(std::ptr::from_ref(&self.values[slot as usize]).cast(), size_of::<Option<T>>());
    }

    /// Puts a stored value in place, and returns the former one.
    #[inline]
    pub(crate) fn load(&mut self, slot: u32, value: Option<T>, times: WriteTimes) -> Option<T> {
        if let Some(expiry) = &mut self.expiry {
            expiry.times[slot as usize] = times;
        }
        std::mem::replace(&mut self.values[slot as usize], value)
    }

    /// If some of a slot's writes may have expired, gives `remove` the latest time that has. It brings the times up to
    /// date, and says how many values or entries it removed. Returns that number, and the oldest write that is left.
    #[inline]
    pub(crate) fn expire(
        &mut self,
        slot: u32,
        clock: u64,
        remove: impl FnOnce(&mut Option<T>, &mut WriteTimes, u32) -> usize,
    ) -> (usize, u32) {
        let Some(expiry) = &mut self.expiry else { return (0, NEVER) };
        let (cutoff, times) = (expiry.cutoff(slot, clock), &mut expiry.times[slot as usize]);
        let removed = cutoff.map_or(0, |cutoff| remove(&mut self.values[slot as usize], times, cutoff));
        if removed > 0 {
            expiry.expired += removed as u64;
            self.changed.push(slot);
        }
        (removed, times.oldest)
    }
}

impl<T> Slots for SlotValues<T> {
    fn grow(&mut self, slots: usize) {
        self.values.grow(slots, || None);
        self.expiry.iter_mut().for_each(|expiry| expiry.times.grow(slots, WriteTimes::default));
    }

    fn retain(&self, slots: &mut Vec<u32>, occupied: bool) {
        slots.retain(|&slot| self.values[slot as usize].is_some() == occupied);
    }

    fn changed(&mut self) -> &mut Vec<u32> {
        &mut self.changed
    }

    fn expiry(&mut self) -> &mut Option<Expiry> {
        &mut self.expiry
    }
}

/// The loop of `StateColumn::export_within`. `append` gets each slot with its position, and says whether it has a value.
#[inline]
pub(crate) fn export_rows<R: FlowRow>(
    slots: &mut &[u32],
    bytes: usize,
    mut append: impl FnMut(&mut R::Builder, usize, u32) -> Result<bool, RowError>,
) -> Result<(Vec<u32>, RecordBatch), RowError> {
    let (mut builder, mut positions) = (R::builder(), Vec::with_capacity(slots.len()));
    for (position, &slot) in slots.iter().enumerate() {
        if append(&mut builder, position, slot)? {
            positions.push(position as u32);
            if R::built_bytes(&builder) >= bytes {
                *slots = &slots[..=position];
                break;
            }
        }
    }
    Ok((positions, R::finish(&mut builder)))
}
