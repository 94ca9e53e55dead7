//! The pending timers of one timer stream in one shard.
//!
//! A timer is found two ways. By key: most keys have one timer, which sits beside the key in the key table,
//! and the rest go to a tree. By time: each second that has timers has a bucket of slots. Neither allocates per
//! timer in the common case.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use foldhash::HashMap;

use super::key_table::{Annex, KeyTable};

/// What a timer carries besides its key and trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pending {
    /// The number of the message that it descends from. It orders equal triggers the same way in any shard.
    pub seq: u64,
    pub event_time: u32,
    /// How many timers, each set by the last, led to it since the input ended. The top two bits are flags.
    pub link: u16,
}

impl Pending {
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
fn firing_order(keys: &KeyTable, left: &(u32, Pending), right: &(u32, Pending)) -> Ordering {
    // A sweep has the number of the message that comes after it.
    let rest = |&(slot, timer): &(u32, Pending)| (!timer.is_from_visit(), keys.key(slot));
    left.1.seq.cmp(&right.1.seq).then_with(|| rest(left).cmp(&rest(right)))
}

/// What a slot's annex says.
#[derive(Clone, Copy)]
struct First {
    /// 0 where there is none.
    trigger: u64,
    timer: Pending,
    /// Whether the tree has timers of this slot.
    more: bool,
}

impl First {
    #[inline(always)]
    fn load(annex: &Annex) -> Self {
        let word = |at: usize| u64::from_ne_bytes(annex.as_chunks().0[at]);
        let timer = Pending { seq: word(1), event_time: word(2) as u32, link: (word(2) >> 32) as u16 };
        Self { trigger: word(0), timer, more: word(3) != 0 }
    }

    #[inline(always)]
    fn store(self, annex: &mut Annex) {
        let Self { trigger, timer: Pending { seq, event_time, link }, more } = self;
        let words = [trigger, seq, u64::from(event_time) | u64::from(link) << 32, more.into()];
        annex.copy_from_slice(words.map(u64::to_ne_bytes).as_flattened());
    }
}

struct Bucket {
    slots: Vec<u32>,
    earliest_event: u32,
}

#[derive(Default)]
pub(crate) struct TimerQueue {
    deduplicate: bool,
    /// Which of the key table's annexes is this queue's.
    annex: usize,
    /// By slot, trigger and, for equal timers that are not merged, order of arrival.
    more: BTreeMap<(u32, u64, u64), Pending>,
    buckets: HashMap<u64, Bucket>,
    triggers: BinaryHeap<Reverse<u64>>,
    /// The earliest event time and the trigger of each bucket.
    holds: BTreeSet<(u32, u64)>,
    /// Timers that are in no bucket until the next [`release`](Self::release).
    waiting: Vec<(u32, u64)>,
    len: usize,
    arrivals: u64,
}

impl TimerQueue {
    pub(crate) fn new(deduplicate: bool, annex: usize) -> Self {
        Self { deduplicate, annex, ..Self::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn has_timers(&self, keys: &KeyTable, slot: u32) -> bool {
        let first = self.first(keys, slot);
        (first.trigger != 0) | first.more
    }

    pub(crate) fn next_trigger(&self) -> Option<u64> {
        self.triggers.peek().map(|trigger| trigger.0)
    }

    /// The earliest event time of any timer, which the stream's watermark may not pass.
    pub(crate) fn hold(&self) -> u64 {
        self.holds.first().map_or(u64::MAX, |&(event_time, _)| event_time.into())
    }

    /// Adds a timer, or merges it with its equal. Says whether anything changed.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        keys: &mut KeyTable,
        slot: u32,
        trigger: u64,
        timer: Pending,
        wait: bool,
    ) -> bool {
        if let Some(is_earlier) = self.merge(keys, slot, trigger, timer.event_time) {
            if is_earlier {
                self.lower_hold(trigger, timer.event_time);
            }
            return is_earlier;
        }
        self.record(keys, slot, trigger, timer);
        if wait {
            self.waiting.push((slot, trigger));
        } else {
            self.enqueue(slot, trigger, timer.event_time);
        }
        true
    }

    /// Lets the timers that were told to wait take their turn.
    pub(crate) fn release(&mut self, keys: &KeyTable) {
        for (slot, trigger) in std::mem::take(&mut self.waiting) {
            let equal = self.of(keys, slot).filter(|&(at, _)| at == trigger);
            let event_time = equal.map(|(_, timer)| timer.event_time).min().unwrap_or(u32::MAX);
            self.enqueue(slot, trigger, event_time);
        }
    }

    /// Removes the timers with the earliest trigger, and returns them in firing order.
    pub(crate) fn take_next(&mut self, keys: &mut KeyTable) -> Vec<(u32, Pending)> {
        let Some(Reverse(trigger)) = self.triggers.pop() else { return Vec::new() };
        let Bucket { slots, earliest_event } = self.buckets.remove(&trigger).expect("a trigger has a bucket");
        self.holds.remove(&(earliest_event, trigger));
        let mut due = Vec::with_capacity(slots.len());
        for slots in slots.chunks(256) {
            keys.warm(slots);
            due.extend(slots.iter().map(|&slot| (slot, self.erase(keys, slot, trigger))));
        }
        due.sort_by(|left, right| firing_order(keys, left, right));
        due
    }

    /// A slot's timers, with their triggers.
    pub(crate) fn of(&self, keys: &KeyTable, slot: u32) -> impl Iterator<Item = (u64, Pending)> + use<'_> {
        let first = self.first(keys, slot);
        let more = first.more.then(|| self.more.range((slot, 0, 0)..=(slot, u64::MAX, u64::MAX)));
        let more = more.into_iter().flatten().map(|(&(_, trigger, _), &timer)| (trigger, timer));
        (first.trigger != 0).then_some((first.trigger, first.timer)).into_iter().chain(more)
    }

    /// While a checkpoint is loaded: notes a timer, which cannot fire before [`requeue`](Self::requeue).
    #[inline(always)]
    pub(crate) fn record(&mut self, keys: &mut KeyTable, slot: u32, trigger: u64, timer: Pending) {
        self.len += 1;
        let first = self.first(keys, slot);
        if self.deduplicate && first.trigger == 0 {
            self.set_first(keys, slot, First { trigger, timer, ..first });
        } else {
            self.set_first(keys, slot, First { more: true, ..first });
            self.arrivals += 1;
            self.more.insert((slot, trigger, self.arrivals), timer);
        }
    }

    /// While a checkpoint is loaded: forgets a slot's timers.
    pub(crate) fn forget(&mut self, keys: &mut KeyTable, slot: u32) {
        if self.has_timers(keys, slot) {
            let triggers: Vec<_> = self.of(keys, slot).map(|(trigger, _)| trigger).collect();
            triggers.into_iter().for_each(|trigger| _ = self.erase(keys, slot, trigger));
        }
    }

    /// After a checkpoint is loaded: puts every timer in its bucket.
    pub(crate) fn requeue(&mut self, keys: &KeyTable) {
        for slot in 0..keys.slots() as u32 {
            let First { trigger, timer, .. } = self.first(keys, slot);
            if trigger != 0 {
                self.enqueue(slot, trigger, timer.event_time);
            }
        }
        let more = std::mem::take(&mut self.more);
        more.iter().for_each(|(&(slot, trigger, _), timer)| self.enqueue(slot, trigger, timer.event_time));
        self.more = more;
    }

    #[inline(always)]
    fn first(&self, keys: &KeyTable, slot: u32) -> First {
        First::load(keys.annex(slot, self.annex))
    }

    #[inline(always)]
    fn set_first(&self, keys: &mut KeyTable, slot: u32, first: First) {
        first.store(keys.annex_mut(slot, self.annex));
    }

    /// If the slot has an equal timer, gives it the earlier of the two event times, and says whether that is the new.
    #[inline(always)]
    fn merge(&mut self, keys: &mut KeyTable, slot: u32, trigger: u64, event_time: u32) -> Option<bool> {
        let mut first = self.first(keys, slot);
        if first.trigger == trigger {
            let is_earlier = event_time < first.timer.event_time;
            if is_earlier {
                first.timer.event_time = event_time;
                self.set_first(keys, slot, first);
            }
            Some(is_earlier)
        } else if first.more && self.deduplicate {
            let (_, timer) = self.more.range_mut((slot, trigger, 0)..=(slot, trigger, u64::MAX)).next()?;
            let known = timer.event_time;
            timer.event_time = known.min(event_time);
            Some(event_time < known)
        } else {
            None
        }
    }

    #[inline(always)]
    fn erase(&mut self, keys: &mut KeyTable, slot: u32, trigger: u64) -> Pending {
        self.len -= 1;
        let first = self.first(keys, slot);
        if first.trigger == trigger {
            self.set_first(keys, slot, First { trigger: 0, ..first });
            return first.timer;
        }
        let (&place, &timer) =
            self.more.range((slot, trigger, 0)..).next().expect("a bucket lists only known timers");
        self.more.remove(&place);
        let more = self.more.range((slot, 0, 0)..=(slot, u64::MAX, u64::MAX)).next().is_some();
        self.set_first(keys, slot, First { more, ..first });
        timer
    }

    #[inline(always)]
    fn enqueue(&mut self, slot: u32, trigger: u64, event_time: u32) {
        let Some(bucket) = self.buckets.get_mut(&trigger) else {
            self.buckets.insert(trigger, Bucket { slots: vec![slot], earliest_event: event_time });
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
    fn lower_hold(&mut self, trigger: u64, event_time: u32) {
        if let Some(bucket) =
            self.buckets.get_mut(&trigger).filter(|bucket| event_time < bucket.earliest_event)
        {
            self.holds.remove(&(bucket.earliest_event, trigger));
            self.holds.insert((event_time, trigger));
            bucket.earliest_event = event_time;
        }
    }
}
