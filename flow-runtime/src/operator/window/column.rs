//! The state that holds the open windows of every key.

use std::any::type_name;
use std::collections::VecDeque;
use std::slice;

use arrow::array::RecordBatch;
use flow_core::row::value::kind::Natural;
use flow_core::row::value::tracked::{VisitTracked, within};
use flow_core::row::value::{As, Read};
use flow_core::row::{FlowRow, RowError};
use flow_core::schema::Schema;

use super::assigner::{RowAssigner, WindowAssigner};
use super::panes::{Pane, Panes, StoredPanes};
use crate::aggregate::Merge;
use crate::operator::slot_values::{SlotValues, Slots, export_rows};
use crate::operator::state_column::{OpenWindows, StateColumn};

/// What a window can gather its rows in.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the accumulator of a window",
    label = "expected a column or row type that has `Default`",
    note = "use a type of `flow_runtime::aggregate`, or put `#[derive(FlowRow, Default)]` on a struct that owns its fields"
)]
pub trait Accumulator: Default + Send + 'static + for<'r> Read<'r, As<Natural>> {}

#[diagnostic::do_not_recommend]
impl<A: Default + Send + 'static + for<'r> Read<'r, As<Natural>>> Accumulator for A {}

/// Makes an empty state, which is external or not.
pub type NewColumn = fn(bool) -> Box<dyn StateColumn>;

/// What the runtime needs of an accumulator's type before any call.
#[derive(Clone, Copy)]
pub struct WindowHook {
    /// The column that it makes cannot merge.
    pub(crate) new: NewColumn,
    pub(crate) schema: fn() -> Schema,
}

impl WindowHook {
    pub(crate) const fn of<A: Accumulator>() -> Self {
        Self { new: |_| WindowColumn::<A>::boxed(None), schema: StoredPanes::<A>::schema }
    }
}

pub(crate) fn new_merging_column<A: Accumulator + Merge>(_external: bool) -> Box<dyn StateColumn> {
    WindowColumn::<A>::boxed(Some(|into, panes| panes.iter().for_each(|pane| into.merge(&pane.value))))
}

/// It takes many panes, so that the loop is compiled with the accumulator's `merge` inside it.
type MergePanes<A> = fn(&mut A, &[Pane<A>]);

pub(crate) struct WindowColumn<A> {
    slots: SlotValues<Panes<A>>,
    count: usize,
    merge: Option<MergePanes<A>>,
}

const MERGES: &str = "the compiler asks for `Merge` wherever a window needs it";

/// Adding rows.
impl<A: Accumulator> WindowColumn<A> {
    fn boxed(merge: Option<MergePanes<A>>) -> Box<dyn StateColumn> {
        Box::new(Self { slots: SlotValues::default(), count: 0, merge })
    }

    #[inline(always)]
    pub(crate) fn hint(&self, slot: u32) {
        self.slots.hint(slot);
    }

    /// The accumulator for a row that is not late. If the key needs an earlier timer than it has, `set_timer` gets the
    /// end of that window.
    #[inline(always)]
    pub(crate) fn accumulator(
        &mut self,
        slot: u32,
        time: u64,
        assigner: &mut RowAssigner<'_>,
        set_timer: impl FnOnce(u64),
    ) -> &mut A {
        self.slots.changed.push(slot);
        let place = &mut self.slots.values[slot as usize];
        // A session that the watermark has passed is closed, even if a cluster has not fired its timer yet.
        let is_in_latest = place.as_ref().is_some_and(|Panes { latest, .. }| {
            (latest.start <= time) & (time.max(assigner.watermark) < latest.end)
        });
        match (is_in_latest, place) {
            (true, Some(Panes { latest, .. })) => {
                if let WindowAssigner::Session { gap } = *assigner.windows {
                    latest.end = latest.end.max(time + gap);
                }
                &mut latest.value
            }
            (_, place) => Self::find_or_open(place, &mut self.count, self.merge, time, assigner, set_timer),
        }
    }

    #[inline(never)]
    fn find_or_open<'a>(
        place: &'a mut Option<Panes<A>>,
        count: &mut usize,
        merge: Option<MergePanes<A>>,
        time: u64,
        assigner: &mut RowAssigner<'_>,
        set_timer: impl FnOnce(u64),
    ) -> &'a mut A {
        let (bounds, first_end, found) = match *assigner.windows {
            WindowAssigner::Session { gap } => {
                let found = place.as_ref().map(|panes| find_session(panes, time, gap, assigner.watermark));
                (time..time + gap, time + gap, found)
            }
            _ => {
                let bounds = assigner.pane(time);
                let found = place.as_ref().map(|panes| {
                    let position = panes.ending_before(bounds.end);
                    panes
                        .get(position)
                        .filter(|pane| pane.end == bounds.end)
                        .map(|_| position)
                        .ok_or(position)
                });
                (bounds.clone(), assigner.first_end(bounds.end), found)
            }
        };
        let Some(found) = found else {
            *count += 1;
            set_timer(first_end);
            return &mut place.insert(Panes::new(Pane::empty(bounds), first_end)).latest.value;
        };
        let panes = place.as_mut().expect("the panes were searched");
        let (Ok(position) | Err(position)) = found;
        if found.is_err() {
            *count += 1;
            panes.insert(position, Pane::empty(bounds));
            if first_end < panes.next_end {
                panes.next_end = first_end;
                set_timer(first_end);
            }
        } else if let WindowAssigner::Session { .. } = assigner.windows {
            let bridged = panes.get(position + 1).is_some_and(|next| next.start <= bounds.end);
            let next = bridged.then(|| panes.remove(position + 1)).flatten();
            let session = &mut panes[position];
            (session.start, session.end) = (session.start.min(time), session.end.max(bounds.end));
            if let Some(next) = next {
                *count -= 1;
                session.end = next.end;
                merge.expect(MERGES)(&mut session.value, slice::from_ref(&next));
            }
        }
        &mut panes[position].value
    }
}

/// The position of the first open session that a row joins, or else where its own session belongs.
fn find_session<A>(panes: &Panes<A>, time: u64, gap: u64, watermark: u64) -> Result<usize, usize> {
    let position = panes.ending_before(time.max(watermark));
    panes.get(position).filter(|session| session.start <= time + gap).map(|_| position).ok_or(position)
}

/// Closing windows.
impl<A: Accumulator> WindowColumn<A> {
    /// The end of the window that the key needs a timer for.
    #[inline]
    pub(crate) fn next_end(&self, slot: u32) -> Option<u64> {
        self.slots.values[slot as usize].as_ref().map(|panes| panes.next_end)
    }

    /// Takes the key's first window out, if a timer with this trigger closes it.
    pub(crate) fn close_next(
        &mut self,
        slot: u32,
        trigger: u64,
        windows: &WindowAssigner,
    ) -> Option<Pane<A>> {
        let place = &mut self.slots.values[slot as usize];
        let panes = place.as_mut().filter(|panes| windows.trigger(panes.next_end) <= trigger)?;
        self.slots.changed.push(slot);
        let WindowAssigner::Sliding { size, every } = *windows else {
            panes.next_end = panes[0].end;
            if windows.trigger(panes.next_end) > trigger {
                return None;
            }
            self.count -= 1;
            let Some(closed) = panes.remove(0) else { return place.take().map(|panes| panes.latest) };
            panes.next_end = panes[0].end;
            return Some(closed);
        };

        let (end, merge) = (panes.next_end, self.merge.expect(MERGES));
        let mut closed = Pane::empty(end.saturating_sub(size)..end);
        panes.first(panes.ending_before(end + 1)).into_iter().for_each(|part| merge(&mut closed.value, part));
        // Only the first pane can be in no later window.
        if panes[0].start + size <= end {
            self.count -= 1;
            if panes.remove(0).is_none() {
                *place = None;
                return Some(closed);
            }
        }
        panes.next_end = panes[0].end.max(end + every);
        Some(closed)
    }
}

impl<A> OpenWindows for WindowColumn<A> {
    fn count(&self) -> usize {
        self.count
    }

    fn joins_session(&self, slot: u32, time: u64, gap: u64, watermark: u64) -> bool {
        self.slots.values[slot as usize]
            .as_ref()
            .is_some_and(|panes| find_session(panes, time, gap, watermark).is_ok())
    }
}

impl<A> WindowColumn<A> {
    fn replace(&mut self, slot: u32, panes: Option<Panes<A>>) {
        self.count += panes.as_ref().map_or(0, Panes::len);
        self.count -=
            std::mem::replace(&mut self.slots.values[slot as usize], panes).map_or(0, |former| former.len());
    }
}

impl<A: Accumulator> StateColumn for WindowColumn<A> {
    fn type_name(&self) -> &'static str {
        type_name::<A>()
    }

    fn slots(&mut self) -> &mut dyn Slots {
        &mut self.slots
    }

    fn export_within(
        &mut self,
        slots: &mut &[u32],
        bytes: usize,
    ) -> Result<(Vec<u32>, RecordBatch), RowError> {
        let mut stored = StoredPanes { windows: Vec::new(), next_end: 0 };
        export_rows::<StoredPanes<A>>(slots, bytes, |builder, _, slot| {
            // An accumulator need not be `Clone`, so the panes are moved into the stored form and back.
            let place = &mut self.slots.values[slot as usize];
            let Some(room) = place.take().map(|panes| panes.store(&mut stored)) else { return Ok(false) };
            let appended = StoredPanes::append_self(builder, &stored);
            *place = Panes::load(&mut stored, room);
            appended.map(|()| true)
        })
    }

    fn import(&mut self, batch: &RecordBatch, places: &[(u32, u32)]) -> Result<(), RowError> {
        let reader = StoredPanes::<A>::reader(batch)?;
        for &(slot, row) in places {
            let mut stored = StoredPanes::<A>::read_owned(&reader, row as usize)?;
            self.replace(slot, Panes::load(&mut stored, VecDeque::new()));
        }
        Ok(())
    }

    fn clear(&mut self, slots: &[u32]) {
        slots.iter().for_each(|&slot| self.replace(slot, None));
    }

    fn tracked(&mut self, slot: u32, visit: VisitTracked<'_>) {
        let Some(panes) = &mut self.slots.values[slot as usize] else { return };
        let mut in_list = within("windows", visit);
        for at in 0..panes.len() {
            A::tracked(&mut panes[at].value, &mut within("value", &mut within(at, &mut in_list)));
        }
    }

    fn windows(&self) -> Option<&dyn OpenWindows> {
        Some(self)
    }
}
