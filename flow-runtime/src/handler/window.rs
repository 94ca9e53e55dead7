//! The parameters of a computation that has a window.

use std::cell::RefMut;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use flow_core::check::{ParamKind, ParamType};
use flow_core::time::Timestamp;

use super::param::{Describe, Param, Sealed, Trigger};
use crate::aggregate::Merge;
use crate::operator::window::{
    Accumulator, NewColumn, WindowClock, WindowColumn, WindowHook, WindowRoute, new_merging_column,
};
use crate::operator::{AHEAD, Call, Cause, Failure, Hook};
use crate::row::Payload;

/// The accumulator of the window that a [`Message`](crate::Message) falls in, for its key. It derefs to `A`.
///
/// One handler of the computation says what the window is, with `tumbling`, `sliding` or `session` in its
/// `#[computation]`. Every row that reaches the handler opens its window, whether or not the accumulator is changed. A
/// row whose windows have all closed does not reach it, and goes to a [`Late`](crate::Late) handler if there is one.
///
/// In a sliding window this is the accumulator of one pane, and in a session that of the rows so far.
#[derive(Debug)]
pub struct Window<'a, A>(&'a mut A);

impl<A> Deref for Window<'_, A> {
    type Target = A;

    #[inline(always)]
    fn deref(&self) -> &A {
        self.0
    }
}

impl<A> DerefMut for Window<'_, A> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut A {
        self.0
    }
}

fn route_and_column<'c, A: Accumulator>(
    call: &'c Call<'_>,
) -> (&'c WindowRoute, RefMut<'c, WindowColumn<A>>) {
    let route =
        call.route.window.as_ref().expect("linking refuses a window's parameters where there is none");
    (route, call.state(route.state))
}

pub struct BoundWindow<'c, A> {
    call: &'c Call<'c>,
    route: &'c WindowRoute,
    column: RefMut<'c, WindowColumn<A>>,
    clock: WindowClock<'c>,
}

impl<A> Sealed for Window<'_, A> {}

impl<A: Accumulator> Describe for Window<'_, A> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Window, None);
    const HOOK: Hook = Hook::Window(WindowHook::of::<A>());
}

impl<A: Accumulator> Param for Window<'_, A> {
    type Bound<'c> = BoundWindow<'c, A>;
    type Item<'a> = Window<'a, A>;

    fn bind<'c>(call: &'c Call<'c>, _: usize) -> Self::Bound<'c> {
        let (route, column) = route_and_column::<A>(call);
        let clock =
            route.clock(&call.input).expect("the operator has read these times to find the late rows");
        call.input.slots.iter().take(AHEAD).for_each(|&slot| column.hint(slot));
        BoundWindow { call, route, column, clock }
    }

    #[inline(always)]
    fn item<'a>(bound: &'a mut Self::Bound<'_>, cause: Cause) -> Window<'a, A> {
        let BoundWindow { call, route, column, clock } = bound;
        let pick = cause.pick as usize;
        if let Some(&slot) = call.input.slots.get(pick + AHEAD) {
            column.hint(slot);
        }
        let time = clock.time(call.input.picks[pick] as usize);
        Window(
            column
                .accumulator(cause.slot, time, &mut clock.assigner, |end| route.set_timer(call, &cause, end)),
        )
    }
}

/// A window that had a row and that the watermark has passed. It derefs to the accumulator `A`.
///
/// `K` is the key as a scalar or a tuple, or a struct with any of its columns. A key's windows close in the order of
/// their ends.
#[derive(Debug)]
pub struct Closed<K, A> {
    key: K,
    start: Timestamp,
    end: Timestamp,
    event_time: Timestamp,
    value: A,
}

impl<K, A> Closed<K, A> {
    /// The key whose window this is.
    #[inline]
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The first instant of the window; in a session, the time of its first row. It is never before 1970.
    #[inline]
    pub fn start(&self) -> Timestamp {
        self.start
    }

    /// The instant at which the window ends; in a session, the time of its last row plus the gap.
    #[inline]
    pub fn end(&self) -> Timestamp {
        self.end
    }

    /// The window's last instant, whose second the handler's outputs inherit. It is a microsecond before the end, or
    /// in a session the end itself, since a row at that time would still have joined it.
    #[inline]
    pub fn event_time(&self) -> Timestamp {
        self.event_time
    }

    /// The accumulator itself.
    #[inline]
    pub fn into_inner(self) -> A {
        self.value
    }
}

impl<K, A> Deref for Closed<K, A> {
    type Target = A;

    #[inline(always)]
    fn deref(&self) -> &A {
        &self.value
    }
}

impl<K, A> DerefMut for Closed<K, A> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut A {
        &mut self.value
    }
}

impl<K, A> Sealed for Closed<K, A> {}

impl<K: Payload, A: Accumulator> Describe for Closed<K, A> {
    const INFO: ParamType<'static> = ParamType::new(ParamKind::Closed, K::INFO);
    const HOOK: Hook = Hook::Window(WindowHook::of::<A>());
}

impl<K: Payload, A: Accumulator> Trigger for Closed<K, A> {
    type Item<'a> = Closed<K::Of<'a>, A>;

    #[inline(always)]
    fn for_each(
        call: &Call<'_>,
        mut handler: impl for<'a> FnMut(Self::Item<'a>, Cause) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let ((route, mut column), keys) = (route_and_column::<A>(call), call.reader::<K>()?);
        let windows = &route.assigner;
        for (pick, &row) in call.input.picks.iter().enumerate() {
            call.current.set(Some(pick as u32));
            if let Some(&slot) = call.input.slots.get(pick + AHEAD) {
                column.hint(slot);
            }
            let (row, timer) = (row as usize, call.cause(pick, row as usize));
            let awaited = column.next_end(timer.slot);
            while let Some(window) = column.close_next(timer.slot, call.input.triggers[row], windows) {
                let [start, end, event_time] =
                    [window.start, window.end, windows.last_instant(window.end)].map(Timestamp::from_micros);
                let closed = Closed { key: K::read(keys, row)?, start, end, event_time, value: window.value };
                handler(closed, Cause { event_time: windows.event_time(window.end), ..timer })?;
            }
            if let Some(end) = column.next_end(timer.slot).filter(|&end| Some(end) != awaited) {
                route.set_timer(call, &timer, end);
            }
        }
        Ok(())
    }
}

/// Finds out whether a parameter has an accumulator that is [`Merge`]. If so, its own `MERGING` hides [`Unmerged`]'s.
pub struct MergeProbe<P>(PhantomData<P>);

impl<A: Accumulator + Merge> MergeProbe<Window<'_, A>> {
    /// Makes the state of a window that merges.
    pub const MERGING: Option<NewColumn> = Some(new_merging_column::<A>);
}

impl<K, A: Accumulator + Merge> MergeProbe<Closed<K, A>> {
    /// Makes the state of a window that merges.
    pub const MERGING: Option<NewColumn> = Some(new_merging_column::<A>);
}

/// The answer of a [`MergeProbe`] for any other parameter.
pub trait Unmerged {
    /// There is no way to merge.
    const MERGING: Option<NewColumn> = None;
}

impl<P> Unmerged for MergeProbe<P> {}
