//! When the slots of a state with a `ttl` were written. All times here are seconds.

use crate::segmented::SegmentedVec;

/// It is later than any event time.
pub(crate) const NEVER: u32 = u32::MAX;

/// A state's `ttl`, with what it needs to know of its computation.
#[derive(Clone, Copy)]
pub(crate) struct Ttl {
    pub seconds: u64,
    pub timer_stream: u32,
    /// Whether nothing else of the computation waits for the watermark, so that a timer can remove all that it has passed.
    pub waits_alone: bool,
}

/// What a state with a `ttl` keeps besides its values.
pub struct Expiry {
    pub(crate) ttl: Ttl,
    pub(crate) times: SegmentedVec<WriteTimes>,
    /// How many values or entries it has removed.
    pub(crate) expired: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct WriteTimes {
    /// Nothing in the slot was last written before this. Unless it is [`NEVER`], a timer is set for its expiry or sooner.
    pub oldest: u32,
    /// The latest write of a plain value. It is `None` for one that was stored before its state had a `ttl`.
    pub latest: Option<u32>,
}

impl Default for WriteTimes {
    fn default() -> Self {
        Self { oldest: NEVER, latest: None }
    }
}

impl Expiry {
    pub(crate) fn new(ttl: Ttl) -> Self {
        Self { ttl, times: SegmentedVec::default(), expired: 0 }
    }

    /// The latest write that has expired by this time, if the slot may have such a write.
    #[inline]
    pub(crate) fn cutoff(&self, slot: u32, clock: u64) -> Option<u32> {
        let cutoff = clock.checked_sub(self.ttl.seconds)?.min(u64::from(NEVER - 1)) as u32;
        (self.times[slot as usize].oldest <= cutoff).then_some(cutoff)
    }
}
