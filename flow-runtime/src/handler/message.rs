//! Rows as they reach a handler.

use std::ops::Deref;

use flow_core::check::{ParamKind, ParamType};
use flow_core::time::UnixTime;

use super::meta::Meta;
use super::param::{Describe, Sealed, Trigger};
use crate::operator::{Call, Cause, Failure, Hook};
use crate::row::{Payload, misfits};

/// Defines a first parameter that calls its handler once for each row, and derefs to that row.
macro_rules! row_parameter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name<'a, T> {
            pub(super) row: T,
            pub(super) meta: Meta<'a>,
        }

        impl<'a, T> $name<'a, T> {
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

        impl<T> Deref for $name<'_, T> {
            type Target = T;

            #[inline(always)]
            fn deref(&self) -> &T {
                &self.row
            }
        }

        impl<T> Sealed for $name<'_, T> {}

        impl<T: Payload> Trigger for $name<'_, T> {
            type Item<'a> = $name<'a, T::Of<'a>>;

            #[inline(always)]
            fn for_each(
                call: &Call<'_>,
                mut handler: impl for<'a> FnMut(Self::Item<'a>, Cause) -> Result<(), Failure>,
            ) -> Result<(), Failure> {
                call.each_row::<T>(|row, position, cause| {
                    handler($name { row, meta: Meta::new(call, position) }, cause)
                        .or_else(|failure| call.set_aside(failure, &cause))
                })
            }

            fn only<'a>(call: &'a Call<'a>) -> Result<(Self::Item<'a>, Cause), Failure> {
                let position = call.input.picks[0] as usize;
                let row = T::read(call.reader::<T>()?, position)?;
                Ok(($name { row, meta: Meta::new(call, position) }, call.only_cause()))
            }
        }
    };
}

row_parameter! {
    /// A row of an input stream. It derefs to the row.
    ///
    /// The stream is the one that `T` names, unless the parameter has one or more `#[flow(stream = "…")]`.
    Message
}

row_parameter! {
    /// A raw record of a source computation's source. It derefs to the row.
    Record
}

row_parameter! {
    /// A row that came after all of its windows had closed or, under `ordered`, behind the watermark, and so did not
    /// reach its [`Message`] handler. It derefs to the row, and finds its stream as a `Message` does.
    Late
}

// These stay outside the macro, since the compiler quotes them to whoever forgets `#[derive(FlowRow)]`.
impl<T: Payload> Describe for Message<'_, T> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Message, T::INFO);
    const HOOK: Hook = Hook::Rows(misfits::<T>);
}

impl<T: Payload> Describe for Record<'_, T> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Record, T::INFO);
    const HOOK: Hook = Hook::Rows(misfits::<T>);
}

impl<T: Payload> Describe for Late<'_, T> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Late, T::INFO);
}

impl<T> Late<'_, T> {
    /// When the event happened.
    #[inline]
    pub fn event_time(&self) -> UnixTime {
        self.meta.event_time()
    }
}

impl<T> Message<'_, T> {
    /// When the event happened.
    #[inline]
    pub fn event_time(&self) -> UnixTime {
        self.meta.event_time()
    }

    /// Whether its event time is below the computation's watermark, so that its window may have closed.
    #[inline]
    pub fn is_late(&self) -> bool {
        self.event_time().as_secs() < self.meta.call.watermark
    }
}
