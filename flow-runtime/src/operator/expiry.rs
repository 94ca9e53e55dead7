//! Expiry, built on one timer stream so that every host runs it alike.
//!
//! What has expired is removed from a key's state before a handler gets that state, so no read looks at a time. For the
//! keys that no row comes for, a timer does the same. A key waits on one, for its oldest write, and that timer sets the
//! next. A timer that finds nothing due does no harm, so a host may fire one twice. All times here are seconds.

use std::any::TypeId;

use flow_core::check::{HandlerInfo, ParamInfo, ParamKind, ParamType};
use flow_core::time::LATEST_EVENT_TIME;

use super::call::{Call, Cause, Failure, NewTimer};
use super::hook::Hook;
use super::registry::Handler;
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

impl Call<'_> {
    /// The time by which a handler sees its states. A timer's is its trigger, however far the watermark has jumped.
    #[inline]
    pub(crate) fn expiry_clock(&self, cause: &Cause) -> u64 {
        match self.input.triggers {
            [] => self.time_in_hand(cause),
            triggers => triggers[self.input.picks[cause.pick as usize] as usize].min(self.watermark),
        }
    }
}

impl Cause {
    /// The time that its writes have.
    #[inline(always)]
    pub(crate) fn write_time(&self) -> u32 {
        self.event_time.min(LATEST_EVENT_TIME) as u32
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

    #[inline]
    pub(crate) fn recorder<'a>(&'a mut self, call: &'a Call<'a>, cause: Cause) -> WriteRecorder<'a> {
        WriteRecorder { times: &mut self.times[cause.slot as usize], ttl: &self.ttl, call, cause }
    }
}

/// Takes note that one row has written to a state.
pub(crate) struct WriteRecorder<'a> {
    times: &'a mut WriteTimes,
    ttl: &'a Ttl,
    call: &'a Call<'a>,
    cause: Cause,
}

impl WriteRecorder<'_> {
    #[inline]
    pub(crate) fn value_removed(&mut self) {
        self.times.latest = None;
    }

    #[inline(never)]
    pub(crate) fn value_written(&mut self) {
        let latest = self.times.latest.unwrap_or(0).max(self.cause.write_time());
        self.times.latest = Some(latest);
        self.written(latest);
    }

    #[inline]
    pub(crate) fn written(&mut self, time: u32) {
        if time < self.times.oldest {
            self.times.oldest = time;
            set_timer(self.call, &self.cause, self.ttl.timer_stream, u64::from(time) + self.ttl.seconds);
        }
    }
}

fn set_timer(call: &Call<'_>, cause: &Cause, stream: u32, trigger: u64) {
    call.workspace.timers.borrow_mut().push(NewTimer {
        trigger,
        event_time: trigger.min(LATEST_EVENT_TIME),
        slot: cause.slot,
        cause: call.first_cause + cause.pick,
        stream,
    });
}

/// The handler of the timer stream.
pub(super) static EXPIRE: Handler = Handler {
    info: HandlerInfo {
        computation: "",
        function: "expire",
        file: file!(),
        line: line!(),
        window: None,
        ordered: None,
        params: &[ParamInfo {
            name: "timer",
            ty: ParamType {
                kind: ParamKind::Timer,
                row: None,
                per_row: false,
                resource_class: None,
                collection: None,
            },
            overrides: &[],
            key: None,
            wall_clock: false,
            ttl: None,
            argument: "",
        }],
    },
    module: module_path!(),
    optional: false,
    spec_file: None,
    hooks: &[Hook::None],
    merging: &[],
    function: TypeId::of::<Expiry>,
    run: expire,
};

fn expire(call: &Call<'_>) -> Result<(), Failure> {
    let mut states: Vec<_> = call.workspace.states.iter().map(|state| state.borrow_mut()).collect();
    let mut states: Vec<_> =
        states.iter_mut().filter_map(|it| Some((it.slots().expiry().as_ref()?.ttl, it))).collect();
    for (pick, &row) in call.input.picks.iter().enumerate() {
        let (cause, trigger) = (call.cause(pick, row as usize), call.input.triggers[row as usize]);
        let next = states.iter_mut().filter_map(|(ttl, state)| {
            let clock = if ttl.waits_alone { trigger.max(call.watermark) } else { trigger };
            let oldest = state.expire(cause.slot, clock, call.watermark);
            (oldest != NEVER).then_some((u64::from(oldest) + ttl.seconds, ttl.timer_stream))
        });
        if let Some((trigger, stream)) = next.min() {
            set_timer(call, &cause, stream, trigger);
        }
    }
    Ok(())
}
