//! Timers and visits: calls that bring a key and no payload.

use std::fmt;

use flow_core::check::{ParamKind, ParamType};
use flow_core::time::{LATEST_EVENT_TIME, UnixTime};

use super::meta::Meta;
use super::output::bad_event_time;
use super::param::{Describe, Param, Sealed, Trigger};
use crate::operator::{Call, Cause, Failure};
use crate::row::{AnyRow, Payload};

/// A timer that is due. `K` is the key as a scalar or a tuple, or a struct with any of its columns.
///
/// The handler serves every timer stream of its computation, unless the parameter has `#[flow(timer = "…")]`.
#[derive(Debug)]
pub struct Timer<'a, K = AnyRow> {
    key: K,
    meta: Meta<'a>,
}

impl<'a, K> Timer<'a, K> {
    /// The key that the timer was set for.
    #[inline]
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The time that it was set for.
    #[inline]
    pub fn trigger(&self) -> UnixTime {
        UnixTime::from_secs(self.meta.call.input.triggers[self.meta.row])
    }

    /// The event time that it carries, and that the handler's outputs inherit.
    #[inline]
    pub fn event_time(&self) -> UnixTime {
        self.meta.event_time()
    }

    /// Its id and timer stream.
    #[inline]
    pub fn meta(&self) -> Meta<'a> {
        self.meta
    }
}

impl<K> Sealed for Timer<'_, K> {}

impl<K: Payload> Describe for Timer<'_, K> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Timer, K::INFO);
}

impl<K: Payload> Trigger for Timer<'_, K> {
    type Item<'a> = Timer<'a, K::Of<'a>>;

    #[inline(always)]
    fn for_each(
        call: &Call<'_>,
        mut handler: impl for<'a> FnMut(Self::Item<'a>, Cause) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        call.each_row::<K>(|key, row, cause| handler(Timer { key, meta: Meta::new(call, row) }, cause))
    }
}

/// A key that has state, met by a key visitor's sweep. `K` is as for a [`Timer`].
#[derive(Debug)]
pub struct Visit<'a, K = AnyRow> {
    key: K,
    meta: Meta<'a>,
}

impl<'a, K> Visit<'a, K> {
    /// The key that is visited.
    #[inline]
    pub fn key(&self) -> &K {
        &self.key
    }

    /// Its id and key visitor stream.
    #[inline]
    pub fn meta(&self) -> Meta<'a> {
        self.meta
    }
}

impl<K> Sealed for Visit<'_, K> {}

impl<K: Payload> Describe for Visit<'_, K> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Visit, K::INFO);
}

impl<K: Payload> Trigger for Visit<'_, K> {
    type Item<'a> = Visit<'a, K::Of<'a>>;

    #[inline(always)]
    fn for_each(
        call: &Call<'_>,
        mut handler: impl for<'a> FnMut(Self::Item<'a>, Cause) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        call.each_row::<K>(|key, row, cause| handler(Visit { key, meta: Meta::new(call, row) }, cause))
    }
}

/// Sets timers for the current key. A timer is never replaced or cancelled, so its handler must put up
/// with one that is no longer wanted.
///
/// With several timer streams, `#[flow(timer = "…")]` on the parameter picks one. With `#[flow(wall_clock)]` the
/// timers follow the clock rather than event time.
pub struct Timers<'a> {
    bound: &'a BoundTimers<'a>,
    cause: Cause,
}

impl Timers<'_> {
    /// Fires once the watermark, or the clock, reaches `trigger`. Equal timers of a key fire once.
    #[inline]
    pub fn add(&mut self, trigger: UnixTime) {
        self.add_with(trigger, TimerOptions::new());
    }

    /// As [`add`](Self::add), with options.
    #[inline]
    pub fn add_with(&mut self, trigger: UnixTime, options: TimerOptions) {
        let BoundTimers { call, stream, barred } = *self.bound;
        let trigger = trigger.as_secs();
        let event_time = options.event_time.unwrap_or(self.cause.event_time);
        if barred.is_some() || trigger == 0 || trigger == u64::MAX || event_time > LATEST_EVENT_TIME {
            return self.bound.refuse(self.cause, trigger, event_time);
        }
        call.set_timer(&self.cause, stream, trigger, event_time);
    }
}

impl BoundTimers<'_> {
    #[cold]
    fn refuse(&self, cause: Cause, trigger: u64, event_time: u64) {
        let message = match self.barred {
            Some(reason) => reason.to_owned(),
            None if event_time > LATEST_EVENT_TIME => format!("a timer has {}", bad_event_time(event_time)),
            None => format!(
                "a timer cannot be set for {trigger}: triggers lie between 0 and infinity, both left out"
            ),
        };
        self.call.raise(&cause, message);
    }
}

impl fmt::Debug for Timers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timers").finish_non_exhaustive()
    }
}

/// Options of [`Timers::add_with`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct TimerOptions {
    event_time: Option<u64>,
}

impl TimerOptions {
    /// What [`Timers::add`] uses.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The event time that the timer carries, in place of its parent's. While the timer is pending, the
    /// watermarks of the outputs that depend on it do not pass this time. Zero means "not set".
    #[inline]
    pub fn event_time(mut self, time: UnixTime) -> Self {
        self.event_time = Some(time.as_secs()).filter(|&time| time != 0);
        self
    }
}

#[derive(Clone, Copy)]
pub struct BoundTimers<'c> {
    call: &'c Call<'c>,
    stream: u32,
    barred: Option<&'c str>,
}

impl Sealed for Timers<'_> {}

impl Describe for Timers<'_> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Timers, None);
}

impl Param for Timers<'_> {
    type Bound<'c> = BoundTimers<'c>;
    type Item<'a> = Timers<'a>;

    fn bind<'c>(call: &'c Call<'c>, position: usize) -> BoundTimers<'c> {
        let stream = call.index(position);
        BoundTimers { call, stream: stream as u32, barred: call.route.barred_timers[stream].as_deref() }
    }

    #[inline(always)]
    fn item<'a>(bound: &'a mut BoundTimers<'_>, cause: Cause) -> Timers<'a> {
        Timers { bound, cause }
    }
}
