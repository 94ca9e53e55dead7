//! The state of one key.

use std::cell::RefMut;
use std::fmt;

use flow_core::check::{ParamKind, ParamType};
use flow_core::row::FlowRow;

use super::param::{Describe, Param, Sealed};
use crate::operator::{AHEAD, Call, Cause, Hook, TypedColumn, WriteRecorder, new_column};

/// The current key's value of a state. Changes are seen by the next call for the key, and are committed
/// with everything else.
///
/// The state is the one that `T` names, unless the parameter has `#[flow(state = "…")]`. In an external
/// state, a value whose fields are all `None` is the same as no value. With `#[flow(ttl = "24h")]`, the value
/// expires that long after its latest write, and every method that returns `&mut T` is a write.
pub struct State<'a, T: FlowRow> {
    value: &'a mut Option<T>,
    /// The list that the slot is added to if the value was changed.
    changed_slots: &'a mut Vec<u32>,
    /// It is there if the state has a `ttl`.
    recorder: Option<WriteRecorder<'a>>,
    nulls_are_absent: bool,
    slot: u32,
    changed: bool,
}

impl<T: FlowRow> State<'_, T> {
    /// The value, if the key has one.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// The value, to change in place, if the key has one.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.place().as_mut()
    }

    /// The value, to change in place; a key that has none gets the default.
    #[inline]
    pub fn get_or_default(&mut self) -> &mut T
    where
        T: Default,
    {
        self.place().get_or_insert_with(T::default)
    }

    /// The value, to change in place; a key that has none gets what `make` returns.
    #[inline]
    pub fn get_or_insert_with(&mut self, make: impl FnOnce() -> T) -> &mut T {
        self.place().get_or_insert_with(make)
    }

    /// Replaces the value.
    #[inline]
    pub fn set(&mut self, value: T) {
        *self.place() = Some(value);
    }

    /// Removes the value and returns it.
    #[inline]
    pub fn take(&mut self) -> Option<T> {
        self.get()?;
        self.recorder.iter_mut().for_each(WriteRecorder::value_removed);
        self.place().take()
    }

    /// Removes the value.
    #[inline]
    pub fn clear(&mut self) {
        self.take();
    }

    #[inline(always)]
    fn place(&mut self) -> &mut Option<T> {
        self.changed = true;
        self.value
    }
}

impl<T: FlowRow> Drop for State<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.changed {
            self.changed_slots.push(self.slot);
            if self.nulls_are_absent && self.value.as_ref().is_some_and(T::is_all_null) {
                discard(self.value);
            }
            if let Some(recorder) = self.recorder.as_mut().filter(|_| self.value.is_some()) {
                recorder.value_written();
            }
        }
    }
}

/// Out of line, so that dropping a `State` is small enough to be inlined into the handler.
#[cold]
#[inline(never)]
fn discard<T>(value: &mut Option<T>) {
    *value = None;
}

impl<T: FlowRow + fmt::Debug> fmt::Debug for State<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("State").field(&self.get()).finish()
    }
}

impl<T: FlowRow> Sealed for State<'_, T> {}

impl<T: FlowRow + Send + 'static> Describe for State<'_, T> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::State, Some(T::INFO));
    const HOOK: Hook = Hook::State(new_column::<T>);
}

pub struct BoundState<'c, T> {
    call: &'c Call<'c>,
    column: RefMut<'c, TypedColumn<T>>,
    /// By pick: the slot whose value to ask for.
    later: &'c [u32],
    /// By pick: the slot whose value has arrived, so that its text and bytes can be asked for.
    sooner: &'c [u32],
}

impl<T: FlowRow + Send + 'static> Param for State<'_, T> {
    type Bound<'c> = BoundState<'c, T>;
    type Item<'a> = State<'a, T>;

    fn bind<'c>(call: &'c Call<'c>, position: usize) -> Self::Bound<'c> {
        let mut column = call.state::<TypedColumn<T>>(call.index(position));
        let slots = call.input.slots;
        let (first, later) = slots.split_at(AHEAD.min(slots.len()));
        column.warm(first);
        // A timer tends to read the whole value, where a message only adds to it.
        let sooner = slots.get(AHEAD / 2..).filter(|_| !call.input.triggers.is_empty()).unwrap_or_default();
        BoundState { call, column, later, sooner }
    }

    #[inline(always)]
    fn item<'a>(bound: &'a mut Self::Bound<'_>, cause: Cause) -> State<'a, T> {
        let column = &mut *bound.column;
        if let Some(&slot) = bound.later.get(cause.pick as usize) {
            column.slots.hint(slot);
        }
        if let Some(&slot) = bound.sooner.get(cause.pick as usize) {
            column.hint_buffers(slot);
        }
        if column.slots.expiry.is_some() {
            column.remove_expired(cause.slot, bound.call.expiry_clock(&cause));
        }
        State {
            value: &mut column.slots.values[cause.slot as usize],
            changed_slots: &mut column.slots.changed,
            recorder: column.slots.expiry.as_mut().map(|expiry| expiry.recorder(bound.call, cause)),
            nulls_are_absent: column.nulls_are_absent,
            slot: cause.slot,
            changed: false,
        }
    }
}
