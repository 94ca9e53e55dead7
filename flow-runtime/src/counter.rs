//! Counts that handlers keep for an operator's eyes.
//!
//! Each thread adds to a cache line of its own, with no locked instruction, and a reader sums the lines.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, Once};

use crate::system::lock;

/// So many threads get a line each. Any others share one more.
const OWN_LINES: usize = 63;

static USED: Mutex<Vec<&'static Counter>> = Mutex::new(Vec::new());
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed);
}

/// A count of your own, cheap enough to add to for every row.
///
/// From its first use it shows in the closing summary, on the status page, and in `/metrics` as
/// `flow_counter_total{name="…"}`. Counters of one name are summed. It belongs to the process and is in no
/// checkpoint, so it starts from zero with the process: keep a count that must be exact in a state.
///
/// ```
/// use flow_runtime::Counter;
///
/// static CLICKS: Counter = Counter::new("clicks");
///
/// CLICKS.increment();
/// CLICKS.add(2);
/// assert_eq!(CLICKS.get(), 3);
/// ```
pub struct Counter {
    name: &'static str,
    listed: Once,
    lines: [Line; OWN_LINES + 1],
}

#[repr(align(64))]
struct Line(AtomicU64);

impl Counter {
    /// A counter at zero, for a `static`.
    #[must_use]
    pub const fn new(name: &'static str) -> Self {
        Self { name, listed: Once::new(), lines: [const { Line(AtomicU64::new(0)) }; OWN_LINES + 1] }
    }

    /// Adds one.
    #[inline]
    pub fn increment(&'static self) {
        self.add(1);
    }

    /// Adds `amount`.
    #[inline]
    pub fn add(&'static self, amount: u64) {
        self.listed.call_once(|| lock(&USED).push(self));
        match self.lines[..OWN_LINES].get(THREAD.with(|thread| *thread)) {
            Some(Line(own)) => own.store(own.load(Ordering::Relaxed).wrapping_add(amount), Ordering::Relaxed),
            None => drop(self.lines[OWN_LINES].0.fetch_add(amount, Ordering::Relaxed)),
        }
    }

    /// The sum so far, over all threads.
    pub fn get(&self) -> u64 {
        self.lines.iter().map(|line| line.0.load(Ordering::Relaxed)).fold(0, u64::wrapping_add)
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counter").field("name", &self.name).field("value", &self.get()).finish()
    }
}

/// Every counter that has been used, by name.
pub(crate) fn totals() -> BTreeMap<&'static str, u64> {
    let mut totals = BTreeMap::<_, u64>::new();
    for counter in lock(&USED).iter() {
        let total = totals.entry(counter.name).or_default();
        *total = total.wrapping_add(counter.get());
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_addition_is_lost_among_more_threads_than_lines() {
        static FIRST: Counter = Counter::new("crowded");
        static NAMESAKE: Counter = Counter::new("crowded");
        std::thread::scope(|scope| {
            for _ in 0..100 {
                scope.spawn(|| (0..1000).for_each(|_| FIRST.increment()));
            }
        });
        NAMESAKE.add(7);
        assert_eq!(FIRST.get(), 100_000);
        assert_eq!(totals()["crowded"], 100_007);
    }
}
