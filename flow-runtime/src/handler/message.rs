//! Rows as they reach a handler.

use std::ops::Deref;

use flow_core::check::{ParamKind, ParamType};
use flow_core::time::UnixTime;

use super::call::{Call, Cause, Failure};
use super::meta::Meta;
use super::param::{Describe, Hook, Sealed, Trigger, info};
use super::payload::{Payload, misfits};

/// A row of an input stream. It derefs to the row.
///
/// The stream is the one that `T` names, unless the parameter has one or more `#[flow(stream = "…")]`.
#[derive(Debug)]
pub struct Message<'a, T> {
    row: T,
    meta: Meta<'a>,
    watermark: u64,
}

impl<'a, T> Message<'a, T> {
    #[inline(always)]
    pub(super) fn new(row: T, meta: Meta<'a>, watermark: u64) -> Self {
        Self { row, meta, watermark }
    }

    /// When the event happened.
    #[inline]
    pub fn event_time(&self) -> UnixTime {
        self.meta.event_time()
    }

    /// Whether its event time is below the computation's watermark, so that its window may have closed.
    #[inline]
    pub fn is_late(&self) -> bool {
        self.event_time().as_secs() < self.watermark
    }

    /// The row itself.
    #[inline]
    pub fn into_inner(self) -> T {
        self.row
    }

    /// Its id, stream and key.
    #[inline]
    pub fn meta(&self) -> Meta<'a> {
        self.meta
    }
}

impl<T> Deref for Message<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.row
    }
}

impl<T> Sealed for Message<'_, T> {}

impl<T: Payload> Describe for Message<'_, T> {
    const INFO: ParamType<'static> = info(ParamKind::Message, T::INFO);
    const HOOK: Hook = Hook::Rows(misfits::<T>);
}

impl<T: Payload> Trigger for Message<'_, T> {
    type Item<'a> = Message<'a, T::Of<'a>>;

    #[inline(always)]
    fn for_each(
        call: &Call<'_>,
        mut handler: impl for<'a> FnMut(Self::Item<'a>, Cause) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let watermark = call.input.time.watermark();
        call.each_row::<T>(|row, meta, cause| {
            handler(Message::new(row, meta, watermark), cause)
                .or_else(|failure| call.set_aside(failure, &cause))
        })
    }
}

/// A raw record of a source computation's source. It derefs to the row.
#[derive(Debug)]
pub struct Record<'a, T> {
    row: T,
    meta: Meta<'a>,
}

impl<'a, T> Record<'a, T> {
    /// The row itself.
    #[inline]
    pub fn into_inner(self) -> T {
        self.row
    }

    /// Its id and source stream.
    #[inline]
    pub fn meta(&self) -> Meta<'a> {
        self.meta
    }
}

impl<T> Deref for Record<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.row
    }
}

impl<T> Sealed for Record<'_, T> {}

impl<T: Payload> Describe for Record<'_, T> {
    const INFO: ParamType<'static> = info(ParamKind::Record, T::INFO);
    const HOOK: Hook = Hook::Rows(misfits::<T>);
}

impl<T: Payload> Trigger for Record<'_, T> {
    type Item<'a> = Record<'a, T::Of<'a>>;

    #[inline(always)]
    fn for_each(
        call: &Call<'_>,
        mut handler: impl for<'a> FnMut(Self::Item<'a>, Cause) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        call.each_row::<T>(|row, meta, cause| {
            handler(Record { row, meta }, cause).or_else(|failure| call.set_aside(failure, &cause))
        })
    }
}
