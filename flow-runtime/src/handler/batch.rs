//! Handlers that see many rows at once.

use std::{fmt, slice, vec};

use arrow::array::RecordBatch;
use flow_core::check::{ParamKind, ParamType};

use super::message::Message;
use super::meta::Meta;
use super::param::{Describe, Param, Sealed, Trigger};
use crate::operator::{Call, Cause, Failure, Hook};
use crate::row::{Payload, misfits};

/// One step's rows of one stream, with keys mixed. It is never empty.
///
/// An [`Output`](crate::Output) beside it makes all the rows the parents of what it emits. State, lookups and
/// timers belong to a key, so they are reached through [`PerRow`]. Embedded, a computation with such a handler
/// runs on one core.
pub struct Batch<'a, T> {
    messages: Vec<Message<'a, T>>,
    call: &'a Call<'a>,
}

impl<'a, T> Batch<'a, T> {
    /// The messages, in order.
    pub fn messages(&self) -> &[Message<'a, T>] {
        &self.messages
    }

    /// The messages, in order.
    pub fn iter(&self) -> slice::Iter<'_, Message<'a, T>> {
        self.messages.iter()
    }

    /// How many messages there are.
    #[expect(clippy::len_without_is_empty, reason = "a batch is never empty")]
    pub fn len(&self) -> usize {
        self.messages.len()
    }

    /// The same rows as a batch of Arrow 60, without a copy. A column that handlers read as text is `Utf8`.
    pub fn arrow(&self) -> RecordBatch {
        self.call.input.rows.batch.slice(self.call.input.picks[0] as usize, self.len())
    }
}

impl<'a, T> IntoIterator for Batch<'a, T> {
    type Item = Message<'a, T>;
    type IntoIter = vec::IntoIter<Message<'a, T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.messages.into_iter()
    }
}

impl<'b, 'a, T> IntoIterator for &'b Batch<'a, T> {
    type Item = &'b Message<'a, T>;
    type IntoIter = slice::Iter<'b, Message<'a, T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: fmt::Debug> fmt::Debug for Batch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<T> Sealed for Batch<'_, T> {}

impl<T: Payload> Describe for Batch<'_, T> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Batch, T::INFO);
    const HOOK: Hook = Hook::Rows(misfits::<T>);
}

impl<T: Payload> Trigger for Batch<'_, T> {
    type Item<'a> = Batch<'a, T::Of<'a>>;

    fn for_each(
        call: &Call<'_>,
        mut handler: impl for<'a> FnMut(Self::Item<'a>, Cause) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut messages = Vec::with_capacity(call.input.picks.len());
        let mut event_time = u64::MAX;
        call.each_row::<T>(|row, position, cause| {
            event_time = event_time.min(cause.event_time);
            messages.push(Message { row, meta: Meta::new(call, position) });
            Ok(())
        })?;
        call.current.set(None);
        handler(Batch { messages, call }, Cause { pick: 0, slot: 0, event_time, whole: true })
    }
}

/// In a [`Batch`] handler: a [`State`](crate::State), [`Lookup`](crate::Lookup), [`Timers`](crate::Timers) or
/// [`Output`](crate::Output) for each message.
///
/// ```
/// # use flow_runtime::prelude::*;
/// # #[derive(FlowRow)] struct Word { word: String }
/// # #[derive(FlowRow, Default)] struct Count { count: u64 }
/// #[computation(id = "count", spec = false)]
/// fn on_words(words: Batch<Word>, mut counts: PerRow<State<Count>>) {
///     for word in &words {
///         counts.of(word).get_or_default().count += 1;
///     }
/// }
/// ```
pub struct PerRow<'c, P: Param> {
    bound: P::Bound<'c>,
}

impl<'c, P: Param> PerRow<'c, P> {
    /// The parameter, as a handler of this one message would get it.
    #[inline]
    pub fn of<'a, T>(&'a mut self, message: &Message<'_, T>) -> P::Item<'a> {
        let meta = message.meta();
        let pick = meta.row - meta.call.input.picks[0] as usize;
        P::item(&mut self.bound, meta.call.cause(pick, meta.row))
    }
}

impl<P: Param> fmt::Debug for PerRow<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerRow").finish_non_exhaustive()
    }
}

impl<P: Param> Sealed for PerRow<'_, P> {}

impl<P: Param> Describe for PerRow<'_, P> {
    const INFO: ParamType<'static> = ParamType { per_row: true, ..P::INFO };
    const HOOK: Hook = P::HOOK;
}

impl<P: Param> Param for PerRow<'_, P> {
    /// A `Batch` handler runs once per call, so it can bind for itself.
    type Bound<'c> = (&'c Call<'c>, usize);
    type Item<'a> = PerRow<'a, P>;

    fn bind<'c>(call: &'c Call<'c>, position: usize) -> Self::Bound<'c> {
        (call, position)
    }

    fn item<'a>(&mut (call, position): &'a mut Self::Bound<'_>, _: Cause) -> PerRow<'a, P> {
        PerRow { bound: P::bind(call, position) }
    }
}
