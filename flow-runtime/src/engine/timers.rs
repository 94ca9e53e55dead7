//! The pending timers of one timer stream in one shard.
//!
//! A timer is found two ways. By key: most keys have one timer, which sits in a column indexed by slot, and the
//! rest go to a tree. By time: each second that has timers has a bucket of slots. Neither allocates per timer
//! in the common case.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use foldhash::HashMap;

use crate::prefetch::prefetch;

/// What a timer carries besides its key and trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pending {
    /// The number of the message that it descends from. It orders equal triggers the same way in any shard.
    pub seq: u64,
    pub event_time: u32,
    /// How many timers, each set by the last, led to it since the input ended.
    pub link: u16,
}

#[derive(Clone, Copy, Default)]
struct First {
    /// 0 where there is none.
    trigger: u64,
    seq: u64,
    event_time: u32,
    link: u16,
    /// Whether the tree has timers of this slot.
    more: bool,
}

impl First {
    fn pending(&self) -> Pending {
        Pending { seq: self.seq, event_time: self.event_time, link: self.link }
    }
}

struct Bucket {
    slots: Vec<u32>,
    earliest_event: u32,
}

#[derive(Default)]
pub(crate) struct TimerQueue {
    deduplicate: bool,
    first: Vec<First>,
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
    pub(crate) fn new(deduplicate: bool) -> Self {
        Self { deduplicate, ..Self::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn grow(&mut self, slots: usize) {
        if slots > self.first.len() {
            self.first.resize(slots, First::default());
        }
    }

    pub(crate) fn warm(&self, slots: &[u32]) {
        slots.iter().for_each(|&slot| prefetch(&self.first[slot as usize]));
    }

    #[inline(always)]
    pub(crate) fn has_timers(&self, slot: u32) -> bool {
        let first = &self.first[slot as usize];
        first.trigger != 0 || first.more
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
    pub(crate) fn add(&mut self, slot: u32, trigger: u64, timer: Pending, wait: bool) -> bool {
        if let Some(known) = self.equal(slot, trigger) {
            let earlier = timer.event_time < *known;
            if earlier {
                *known = timer.event_time;
                self.lower_hold(trigger, timer.event_time);
            }
            return earlier;
        }
        self.record(slot, trigger, timer);
        if wait {
            self.waiting.push((slot, trigger));
        } else {
            self.enqueue(slot, trigger, timer.event_time);
        }
        true
    }

    /// Lets the timers that were told to wait take their turn.
    pub(crate) fn release(&mut self) {
        for (slot, trigger) in std::mem::take(&mut self.waiting) {
            let equal = self.of(slot).filter(|&(at, _)| at == trigger);
            let event_time = equal.map(|(_, timer)| timer.event_time).min().unwrap_or(u32::MAX);
            self.enqueue(slot, trigger, event_time);
        }
    }

    /// Removes the timers with the earliest trigger, and returns them in firing order.
    pub(crate) fn take_next(&mut self) -> Vec<(u32, Pending)> {
        let Some(Reverse(trigger)) = self.triggers.pop() else { return Vec::new() };
        let Bucket { slots, earliest_event } = self.buckets.remove(&trigger).expect("a trigger has a bucket");
        self.holds.remove(&(earliest_event, trigger));
        let mut due = Vec::with_capacity(slots.len());
        for slots in slots.chunks(256) {
            self.warm(slots);
            due.extend(slots.iter().map(|&slot| (slot, self.erase(slot, trigger))));
        }
        due.sort_by_key(|(_, timer)| timer.seq);
        due
    }

    /// A slot's timers, with their triggers.
    pub(crate) fn of(&self, slot: u32) -> impl Iterator<Item = (u64, Pending)> {
        let first = &self.first[slot as usize];
        let more = first.more.then(|| self.more.range((slot, 0, 0)..=(slot, u64::MAX, u64::MAX)));
        let more = more.into_iter().flatten().map(|(&(_, trigger, _), &timer)| (trigger, timer));
        (first.trigger != 0).then(|| (first.trigger, first.pending())).into_iter().chain(more)
    }

    /// While a checkpoint is loaded: notes a timer, which cannot fire before [`requeue`](Self::requeue).
    #[inline(always)]
    pub(crate) fn record(&mut self, slot: u32, trigger: u64, timer: Pending) {
        self.len += 1;
        let first = &mut self.first[slot as usize];
        if self.deduplicate && first.trigger == 0 {
            *first = First {
                trigger,
                seq: timer.seq,
                event_time: timer.event_time,
                link: timer.link,
                more: first.more,
            };
        } else {
            first.more = true;
            self.arrivals += 1;
            self.more.insert((slot, trigger, self.arrivals), timer);
        }
    }

    /// While a checkpoint is loaded: forgets a slot's timers.
    pub(crate) fn forget(&mut self, slot: u32) {
        if self.has_timers(slot) {
            let triggers: Vec<_> = self.of(slot).map(|(trigger, _)| trigger).collect();
            triggers.into_iter().for_each(|trigger| _ = self.erase(slot, trigger));
        }
    }

    /// After a checkpoint is loaded: puts every timer in its bucket.
    pub(crate) fn requeue(&mut self) {
        for slot in 0..self.first.len() {
            let First { trigger, event_time, .. } = self.first[slot];
            if trigger != 0 {
                self.enqueue(slot as u32, trigger, event_time);
            }
        }
        let more = std::mem::take(&mut self.more);
        more.iter().for_each(|(&(slot, trigger, _), timer)| self.enqueue(slot, trigger, timer.event_time));
        self.more = more;
    }

    /// The event time of the timer that a new one would be merged with.
    #[inline(always)]
    fn equal(&mut self, slot: u32, trigger: u64) -> Option<&mut u32> {
        let first = &mut self.first[slot as usize];
        if first.trigger == trigger {
            Some(&mut first.event_time)
        } else if first.more && self.deduplicate {
            let (_, timer) = self.more.range_mut((slot, trigger, 0)..=(slot, trigger, u64::MAX)).next()?;
            Some(&mut timer.event_time)
        } else {
            None
        }
    }

    #[inline(always)]
    fn erase(&mut self, slot: u32, trigger: u64) -> Pending {
        self.len -= 1;
        let first = &mut self.first[slot as usize];
        if first.trigger == trigger {
            first.trigger = 0;
            return first.pending();
        }
        let (&place, &timer) =
            self.more.range((slot, trigger, 0)..).next().expect("a bucket lists only known timers");
        self.more.remove(&place);
        first.more = self.more.range((slot, 0, 0)..=(slot, u64::MAX, u64::MAX)).next().is_some();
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
