//! The pending timers of one timer stream in one shard.
//!
//! A timer is found two ways. By key: most keys have one timer, which sits beside the key in the key table,
//! and the rest go to a tree. By time: each second that has timers has a bucket of slots. Neither allocates per
//! timer in the common case.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use foldhash::HashMap;

use super::key_cells::InlineTimerCell;
use super::key_table::KeyTable;
use crate::engine::time::{EventTime, Watermark};

/// What a timer carries besides its key and trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct QueuedTimer {
    /// The number of the message that it descends from. It orders equal triggers the same way in any shard.
    pub seq: u64,
    pub event_time: EventTime,
    /// How many timers, each set by the last, led to it since the input ended. The top two bits are flags.
    pub link: u16,
}

impl QueuedTimer {
    /// It descends from a visit, so timers of other keys have the same `seq`.
    pub(crate) const FROM_VISIT: u16 = 1 << 15;
    /// It, or a timer that it descends from, was set for a time at which one with its `seq` may have fired before.
    pub(crate) const MAY_REPEAT: u16 = 1 << 14;

    pub(crate) fn flags(self) -> u16 {
        self.link & (Self::FROM_VISIT | Self::MAY_REPEAT)
    }

    pub(crate) fn chain_length(self) -> u16 {
        self.link ^ self.flags()
    }

    pub(crate) fn is_from_visit(self) -> bool {
        self.link & Self::FROM_VISIT != 0
    }
}

/// The order of timers with one trigger: by the message that they descend from, and those of a sweep by key.
fn firing_order(keys: &KeyTable, left: &(u32, QueuedTimer), right: &(u32, QueuedTimer)) -> Ordering {
    // A sweep has the number of the message that comes after it.
    let rest = |&(slot, timer): &(u32, QueuedTimer)| (!timer.is_from_visit(), keys.key(slot));
    left.1.seq.cmp(&right.1.seq).then_with(|| rest(left).cmp(&rest(right)))
}

/// The timer that lies beside its key.
#[derive(Clone, Copy)]
struct InlineTimer {
    /// It is 0 if the key has no inline timer.
    trigger: u64,
    timer: QueuedTimer,
    /// Whether the tree has timers of this slot.
    more: bool,
}

impl InlineTimer {
    #[inline(always)]
    fn load(cell: &InlineTimerCell) -> Self {
        let halves = cell.as_chunks().0;
        let word = |at: usize| u64::from_le_bytes(cell.as_chunks().0[at]);
        let timer = QueuedTimer {
            seq: word(1),
            event_time: EventTime(u32::from_le_bytes(halves[4])),
            link: u32::from_le_bytes(halves[5]) as u16,
        };
        Self { trigger: word(0), timer, more: word(3) != 0 }
    }

    #[inline(always)]
    fn store(self, cell: &mut InlineTimerCell) {
        let Self { trigger, timer: QueuedTimer { seq, event_time, link }, more } = self;
        let words = [trigger, seq, event_time.seconds() | u64::from(link) << 32, more.into()];
        cell.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    }
}

struct DueSlots {
    slots: Vec<u32>,
    earliest_event: EventTime,
}

#[derive(Default)]
pub(super) struct TimerQueue {
    deduplicate: bool,
    /// Which of a slot's timer cells is this queue's.
    cell: usize,
    /// The timers that are not inline, under their slot, their trigger and their order of arrival.
    more: BTreeMap<(u32, u64, u64), QueuedTimer>,
    buckets: HashMap<u64, DueSlots>,
    triggers: BinaryHeap<Reverse<u64>>,
    /// The earliest event time and the trigger of each bucket.
    holds: BTreeSet<(EventTime, u64)>,
    /// Timers that are in no bucket until the next [`release_deferred`](Self::release_deferred).
    deferred: Vec<(u32, u64)>,
    len: usize,
    arrivals: u64,
}

impl TimerQueue {
    pub(super) fn new(deduplicate: bool, cell: usize) -> Self {
        Self { deduplicate, cell, ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn has_timers(&self, keys: &KeyTable, slot: u32) -> bool {
        let inline = self.inline(keys, slot);
        (inline.trigger != 0) | inline.more
    }

    pub(super) fn next_trigger(&self) -> Option<u64> {
        self.triggers.peek().map(|trigger| trigger.0)
    }

    /// The earliest event time of any timer, which the stream's watermark may not pass.
    pub(super) fn hold(&self) -> Watermark {
        self.holds.first().map_or(Watermark::END, |&(event_time, _)| Watermark(event_time.seconds()))
    }

    /// Adds a timer, or merges it with its equal. Says whether anything changed.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        keys: &mut KeyTable,
        slot: u32,
        trigger: u64,
        timer: QueuedTimer,
        deferred: bool,
    ) -> bool {
        if let Some(is_earlier) = self.merge(keys, slot, trigger, timer.event_time) {
            if is_earlier {
                self.lower_hold(trigger, timer.event_time);
            }
            return is_earlier;
        }
        self.record(keys, slot, trigger, timer);
        if deferred {
            self.deferred.push((slot, trigger));
        } else {
            self.enqueue(slot, trigger, timer.event_time);
        }
        true
    }

    /// Puts the deferred timers into their buckets.
    pub(super) fn release_deferred(&mut self, keys: &KeyTable) {
        for (slot, trigger) in std::mem::take(&mut self.deferred) {
            let equal = self.of(keys, slot).filter(|&(at, _)| at == trigger);
            let event_time = equal.map(|(_, timer)| timer.event_time).min().unwrap_or(EventTime::MAX);
            self.enqueue(slot, trigger, event_time);
        }
    }

    /// Removes the timers with the earliest trigger, and returns them in firing order.
    pub(super) fn take_next(&mut self, keys: &mut KeyTable) -> Vec<(u32, QueuedTimer)> {
        let Some(Reverse(trigger)) = self.triggers.pop() else { return Vec::new() };
        let DueSlots { slots, earliest_event } =
            self.buckets.remove(&trigger).expect("a trigger has a bucket");
        self.holds.remove(&(earliest_event, trigger));
        let mut due = Vec::with_capacity(slots.len());
        for slots in slots.chunks(256) {
            keys.prefetch(slots);
            due.extend(slots.iter().map(|&slot| (slot, self.erase(keys, slot, trigger))));
        }
        due.sort_by(|left, right| firing_order(keys, left, right));
        due
    }

    /// A slot's timers, with their triggers.
    pub(super) fn of(
        &self,
        keys: &KeyTable,
        slot: u32,
    ) -> impl Iterator<Item = (u64, QueuedTimer)> + use<'_> {
        let inline = self.inline(keys, slot);
        let more = inline.more.then(|| self.more.range((slot, 0, 0)..=(slot, u64::MAX, u64::MAX)));
        let more = more.into_iter().flatten().map(|(&(_, trigger, _), &timer)| (trigger, timer));
        (inline.trigger != 0).then_some((inline.trigger, inline.timer)).into_iter().chain(more)
    }

    /// While a checkpoint is loaded: notes a timer, which cannot fire before [`requeue`](Self::requeue).
    #[inline(always)]
    pub(super) fn record(&mut self, keys: &mut KeyTable, slot: u32, trigger: u64, timer: QueuedTimer) {
        self.len += 1;
        let inline = self.inline(keys, slot);
        if self.deduplicate && inline.trigger == 0 {
            self.set_inline(keys, slot, InlineTimer { trigger, timer, ..inline });
        } else {
            self.set_inline(keys, slot, InlineTimer { more: true, ..inline });
            self.arrivals += 1;
            self.more.insert((slot, trigger, self.arrivals), timer);
        }
    }

    /// While a checkpoint is loaded: forgets a slot's timers.
    pub(super) fn forget(&mut self, keys: &mut KeyTable, slot: u32) {
        if self.has_timers(keys, slot) {
            let triggers: Vec<_> = self.of(keys, slot).map(|(trigger, _)| trigger).collect();
            triggers.into_iter().for_each(|trigger| _ = self.erase(keys, slot, trigger));
        }
    }

    /// After a checkpoint is loaded: puts every timer in its bucket.
    pub(super) fn requeue(&mut self, keys: &KeyTable) {
        for slot in 0..keys.slots() as u32 {
            let InlineTimer { trigger, timer, .. } = self.inline(keys, slot);
            if trigger != 0 {
                self.enqueue(slot, trigger, timer.event_time);
            }
        }
        let more = std::mem::take(&mut self.more);
        more.iter().for_each(|(&(slot, trigger, _), timer)| self.enqueue(slot, trigger, timer.event_time));
        self.more = more;
    }

    #[inline(always)]
    fn inline(&self, keys: &KeyTable, slot: u32) -> InlineTimer {
        InlineTimer::load(keys.timer_cell(slot, self.cell))
    }

    #[inline(always)]
    fn set_inline(&self, keys: &mut KeyTable, slot: u32, inline: InlineTimer) {
        inline.store(keys.timer_cell_mut(slot, self.cell));
    }

    /// If the slot has an equal timer, gives it the earlier of the two event times, and says whether that is the new.
    #[inline(always)]
    fn merge(&mut self, keys: &mut KeyTable, slot: u32, trigger: u64, event_time: EventTime) -> Option<bool> {
        let mut inline = self.inline(keys, slot);
        if inline.trigger == trigger {
            let is_earlier = event_time < inline.timer.event_time;
            if is_earlier {
                inline.timer.event_time = event_time;
                self.set_inline(keys, slot, inline);
            }
            Some(is_earlier)
        } else if inline.more && self.deduplicate {
            let (_, timer) = self.more.range_mut((slot, trigger, 0)..=(slot, trigger, u64::MAX)).next()?;
            let known = timer.event_time;
            timer.event_time = known.min(event_time);
            Some(event_time < known)
        } else {
            None
        }
    }

    #[inline(always)]
    fn erase(&mut self, keys: &mut KeyTable, slot: u32, trigger: u64) -> QueuedTimer {
        self.len -= 1;
        let inline = self.inline(keys, slot);
        if inline.trigger == trigger {
            self.set_inline(keys, slot, InlineTimer { trigger: 0, ..inline });
            return inline.timer;
        }
        let (&place, &timer) =
            self.more.range((slot, trigger, 0)..).next().expect("a bucket lists only known timers");
        self.more.remove(&place);
        let more = self.more.range((slot, 0, 0)..=(slot, u64::MAX, u64::MAX)).next().is_some();
        self.set_inline(keys, slot, InlineTimer { more, ..inline });
        timer
    }

    #[inline(always)]
    fn enqueue(&mut self, slot: u32, trigger: u64, event_time: EventTime) {
        let Some(bucket) = self.buckets.get_mut(&trigger) else {
            self.buckets.insert(trigger, DueSlots { slots: vec![slot], earliest_event: event_time });
            self.triggers.push(Reverse(trigger));
            self.holds.insert((event_time, trigger));
            return;
        };
        bucket.slots.push(slot);
        if event_time < bucket.earliest_event {
            self.lower_hold(trigger, event_time);
        }
    }

    #[cold]
    fn lower_hold(&mut self, trigger: u64, event_time: EventTime) {
        if let Some(bucket) =
            self.buckets.get_mut(&trigger).filter(|bucket| event_time < bucket.earliest_event)
        {
            self.holds.remove(&(bucket.earliest_event, trigger));
            self.holds.insert((event_time, trigger));
            bucket.earliest_event = event_time;
        }
    }
}
