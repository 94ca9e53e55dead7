//! Expiry, built on one timer stream so that every host runs it alike.
//!
//! What has expired is removed from a key's state before a handler gets that state, so no read looks at a time. For the
//! keys that no row comes for, a timer does the same. A key waits on one, for its oldest write, and that timer sets the
//! next. A timer that finds nothing due does no harm, so a host may fire one twice. All times here are seconds.

use std::any::TypeId;

use flow_core::check::{HandlerInfo, ParamInfo, ParamKind, ParamType};
use flow_core::time::LATEST_EVENT_TIME;

use super::call::{Call, Cause};
use super::failure::Failure;
use super::hook::Hook;
use super::registry::{Handler, HandlerBody};
use super::write_times::{Expiry, NEVER, Ttl, WriteTimes};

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
    call.set_timer(cause, stream, trigger, trigger.min(LATEST_EVENT_TIME));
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
        calls: None,
        params: &[ParamInfo::new("timer", ParamType::new(ParamKind::Timer, None))],
    },
    module: module_path!(),
    optional: false,
    spec_file: None,
    hooks: &[Hook::None],
    merging: &[],
    function: TypeId::of::<Expiry>,
    body: HandlerBody::Plain(expire),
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
