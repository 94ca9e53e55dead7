//! Emitting rows.

use std::cell::RefMut;
use std::fmt;

use flow_core::check::{ParamKind, ParamType};
use flow_core::row::RowError;
use flow_core::time::{LATEST_EVENT_TIME, UnixTime};

use super::param::{Describe, Param, Sealed};
use crate::operator::{Call, Cause, Collector, IdSuffix, RowMeta, narrowed};
use crate::row::Payload;

/// Emits rows to an output stream: the one that `T` names, unless the parameter has `#[flow(stream = "…")]`.
///
/// A row that cannot be emitted fails the run, or on a cluster the batch, once the handler returns.
pub struct Output<'a, T: Payload> {
    collector: &'a mut Collector<T::Builder>,
    call: &'a Call<'a>,
    barred: Option<&'a str>,
    cause: Cause,
}

impl<T: Payload> Output<'_, T> {
    /// Emits a row. Unless it has a `#[flow(event_time)]` field, it gets its parent's event time.
    ///
    /// A borrowed row may borrow from locals: it is copied at once.
    #[inline(always)]
    pub fn emit(&mut self, row: T::Of<'_>) {
        self.emit_with(row, EmitOptions::new());
    }

    /// As [`emit`](Self::emit), with options.
    #[inline(always)]
    pub fn emit_with(&mut self, row: T::Of<'_>, options: EmitOptions) {
        let event_time = options.event_time.unwrap_or(self.cause.event_time);
        if self.barred.is_some()
            || options.event_time.is_some_and(|time| time > LATEST_EVENT_TIME)
            || !(options.distribute || self.call.route.in_source)
            || matches!(&options.suffix, Some(IdSuffix::Text(text)) if text.is_empty())
        {
            return refuse(self.call, self.cause, self.barred, options.event_time, options.distribute);
        }
        if let Err(error) = T::append(&mut self.collector.builder, &row) {
            return refuse_row(self.call, self.cause, error);
        }
        let order = self.call.workspace.emitted.get();
        self.call.workspace.emitted.set(order.wrapping_add(1));
        let meta = RowMeta {
            event_time: narrowed(event_time),
            cause: self.call.first_cause + self.cause.pick,
            order,
            whole: self.cause.whole,
            distribute: options.distribute,
        };
        self.collector.end_row(meta, options.suffix);
    }
}

// These two take no `&Output`, since that would keep every `Output` in memory and out of registers.
#[cold]
fn refuse(call: &Call<'_>, cause: Cause, barred: Option<&str>, event_time: Option<u64>, distribute: bool) {
    let message = match (barred, event_time) {
        (Some(reason), _) => reason.to_owned(),
        (_, Some(time)) if time > LATEST_EVENT_TIME => format!("an emitted row has {}", bad_event_time(time)),
        _ if !distribute && !call.route.in_source => "`distribute(false)` has a meaning only in a source \
            computation, where it moves the watermark; here, do not emit the row"
            .to_owned(),
        _ => "an id suffix cannot be empty".to_owned(),
    };
    call.raise(&cause, message);
}

#[cold]
fn refuse_row(call: &Call<'_>, cause: Cause, error: RowError) {
    call.raise(&cause, format_args!("cannot emit a row: {}", error.without_row()));
}

pub(super) fn bad_event_time(time: u64) -> String {
    format!("the event time {time}, which is after the year 2100; event times count whole seconds")
}

impl<T: Payload> fmt::Debug for Output<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").finish_non_exhaustive()
    }
}

/// Options of [`Output::emit_with`].
#[derive(Clone, Debug)]
#[must_use]
pub struct EmitOptions {
    distribute: bool,
    event_time: Option<u64>,
    suffix: Option<IdSuffix>,
}

impl EmitOptions {
    /// What [`Output::emit`] uses.
    #[inline]
    pub fn new() -> Self {
        Self { distribute: true, event_time: None, suffix: None }
    }

    /// With `false`, the row reaches no consumer and no sink, yet it moves the watermark and uses up its
    /// message id. A source that drops records this way does not stall event time. Only for sources.
    #[inline]
    pub fn distribute(mut self, distribute: bool) -> Self {
        self.distribute = distribute;
        self
    }

    /// The row's event time, in place of its parent's. A `#[flow(event_time)]` field, or an
    /// `event_timestamp_assigner`, overrides both.
    /// Zero means "not set".
    #[inline]
    pub fn event_time(mut self, time: UnixTime) -> Self {
        self.event_time = Some(time.as_secs()).filter(|&time| time != 0);
        self
    }

    /// How the row's id ends, in a Swift computation. By default it ends in a running number.
    #[inline]
    pub fn id_suffix(mut self, suffix: IdSuffix) -> Self {
        self.suffix = Some(suffix);
        self
    }
}

impl Default for EmitOptions {
    fn default() -> Self {
        Self::new()
    }
}

pub struct BoundOutput<'c, B> {
    collector: RefMut<'c, Collector<B>>,
    call: &'c Call<'c>,
    barred: Option<&'c str>,
}

impl<T: Payload> Sealed for Output<'_, T> {}

impl<T: Payload> Describe for Output<'_, T> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Output, T::INFO);
}

impl<T: Payload> Param for Output<'_, T> {
    type Bound<'c> = BoundOutput<'c, T::Builder>;
    type Item<'a> = Output<'a, T>;

    fn bind<'c>(call: &'c Call<'c>, position: usize) -> Self::Bound<'c> {
        let output = call.index(position);
        let collector =
            RefMut::map(call.workspace.outputs[output].borrow_mut(), |buffer| buffer.collector::<T>());
        BoundOutput { collector, call, barred: call.route.barred_outputs[output].as_deref() }
    }

    #[inline(always)]
    fn item<'a>(bound: &'a mut Self::Bound<'_>, cause: Cause) -> Output<'a, T> {
        let barred = if cause.whole {
            bound.barred.or(bound.call.route.barred_merges.as_deref())
        } else {
            bound.barred
        };
        Output { collector: &mut bound.collector, call: bound.call, barred, cause }
    }
}
