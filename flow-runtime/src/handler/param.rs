//! The traits that decide what a parameter is.

use std::fmt::Display;

use flow_core::check::ParamType;

use crate::operator::{Call, Cause, Failure, Hook};

/// Out of reach of other crates, which seals the traits below.
pub trait Sealed {}

/// A type that can be a handler's parameter.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a handler",
    label = "not a handler parameter",
    note = "a handler first takes a `Message`, `Closed`, `Late`, `Timer`, `Record`, `Batch` or `Visit`, and then any \
            of `Window`, `State`, `MapState`, `ListState`, `Lookup`, `Output`, `Timers`, `Params`, `DynamicParams`, `Resource`, `Epoch` and `PerRow`"
)]
pub trait Describe: Sealed {
    /// What the checks against the spec need to know.
    const INFO: ParamType<'static>;
    /// What the runtime needs to make for it.
    const HOOK: Hook = Hook::None;
}

/// A first parameter: it says what calls the handler.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the first parameter of a handler",
    label = "the first parameter says what calls the handler",
    note = "start with a `Message`, `Closed`, `Late`, `Timer`, `Record`, `Batch` or `Visit`"
)]
pub trait Trigger: Describe {
    /// `Describe`'s constants. Reached through this trait, a wrong parameter gives one error rather than two.
    const DESCRIPTION: (ParamType<'static>, Hook) = (Self::INFO, Self::HOOK);

    /// The parameter, borrowing from one call.
    type Item<'a>;

    /// Runs `handler` for everything in the call, up to the first failure.
    fn for_each(
        call: &Call<'_>,
        handler: impl for<'a> FnMut(Self::Item<'a>, Cause) -> Result<(), Failure>,
    ) -> Result<(), Failure>;

    /// The only row of a call, for an `async` handler.
    fn only<'a>(_call: &'a Call<'a>) -> Result<(Self::Item<'a>, Cause), Failure> {
        unreachable!("the compiler has checked that an `async` handler takes a row")
    }
}

/// Any other parameter: it says what the handler needs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot follow the first parameter of a handler",
    label = "expected something that the handler needs",
    note = "use `Window`, `State`, `MapState`, `ListState`, `Lookup`, `Output`, `Timers`, `Params`, `DynamicParams`, `Resource`, `Epoch` or `PerRow`"
)]
pub trait Param: Describe {
    /// As [`Trigger::DESCRIPTION`].
    const DESCRIPTION: (ParamType<'static>, Hook) = (Self::INFO, Self::HOOK);

    /// What is looked up once per call.
    type Bound<'c>;
    /// The parameter, for one row.
    type Item<'a>;

    /// Finds what the parameter at `position` stands for.
    fn bind<'c>(call: &'c Call<'c>, position: usize) -> Self::Bound<'c>;

    /// Makes the parameter for one row.
    fn item<'a>(bound: &'a mut Self::Bound<'_>, cause: Cause) -> Self::Item<'a>;
}

/// `<[(); N] as Once<T>>::Checked` is `T`, unless the constant `N` failed to compile: then the compiler takes
/// the whole type for an error that it has reported, and says nothing more about its uses.
pub trait Once<T> {
    /// `T`.
    type Checked;
}

impl<T, const N: usize> Once<T> for [(); N] {
    type Checked = T;
}

/// What a handler may return.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    label = "expected `()` or `Result<(), E>` with `E: Display`",
    note = "rows leave a handler through an `Output` parameter",
    note = "a `Message` or `Record` handler, which has one row to blame, may also return `Result<(), Reject>`"
)]
pub trait HandlerResult<const CAN_REJECT: bool> {
    /// The handler's error, as text.
    fn into_result(self) -> Result<(), Failure>;
}

#[diagnostic::do_not_recommend]
impl<const CAN_REJECT: bool> HandlerResult<CAN_REJECT> for () {
    #[inline(always)]
    fn into_result(self) -> Result<(), Failure> {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl<E: Display, const CAN_REJECT: bool> HandlerResult<CAN_REJECT> for Result<(), E> {
    #[inline(always)]
    fn into_result(self) -> Result<(), Failure> {
        // The alternate form makes `anyhow` and its like print their causes.
        self.map_err(|error| Failure::new(format_args!("{error:#}")))
    }
}
