//! The cluster's clock, and the watermarks that its controller publishes.

use std::collections::BTreeMap;

use crate::computation::{Computation, seconds};
use crate::job::Job;

pub struct Watermarks {
    /// It stands still while there is work, and no watermark passes it.
    pub clock: u64,
    published: BTreeMap<String, u64>,
}

impl Watermarks {
    pub fn new(clock: u64) -> Self {
        Self { clock, published: BTreeMap::new() }
    }

    pub fn of(&self, computation: &Computation, stream: &str) -> u64 {
        self.published.get(&computation.global(stream)).copied().unwrap_or(0)
    }

    /// Brings the streams for which `is_chosen` says so up to date with their parents, and tells whether any moved.
    pub fn publish(&mut self, jobs: &[Job<'_>], mut is_chosen: impl FnMut() -> bool) -> bool {
        let mut pending = BTreeMap::new();
        for job in jobs {
            for (stream, earliest) in job.earliest_pending() {
                let time = pending.entry(job.computation.global(stream)).or_insert(earliest);
                *time = earliest.min(*time);
            }
        }
        let mut has_moved = false;
        for job in jobs.iter().filter(|job| job.partition == 0) {
            let computation = job.computation;
            let Computation { sources, visitors, parents, .. } = computation;
            for stream in sources.iter().chain(visitors).chain(parents.keys()).filter(|_| is_chosen()) {
                let name = computation.global(stream);
                let limit = match parents.get(stream) {
                    // A source that has been read to its end follows the clock.
                    None if sources.contains(stream) && pending.contains_key(&name) => {
                        let bound = ["watermark_strategy", "watermark_generator", "out_of_orderness_bound"];
                        Some(job.latest_emitted.saturating_sub(seconds(&computation.spec, &bound)))
                    }
                    parents => {
                        let parents = parents.into_iter().flatten().filter(|parent| *parent != stream);
                        parents.map(|it| self.of(computation, it)).chain(pending.get(&name).copied()).min()
                    }
                };
                let (time, published) =
                    (limit.unwrap_or(u64::MAX).min(self.clock), self.published.entry(name).or_default());
                has_moved |= time > *published;
                *published = time.max(*published);
            }
        }
        has_moved
    }
}
