//! One error for each field that cannot be a column.
//!
//! A missing trait would be reported wherever the derive's output or a handler mentions the field. So the derive
//! asks a [`Probe`] whether the trait is there, reports a no once, and goes on with [`Invalid`] in its place.

use std::marker::PhantomData;

use super::{FlowRow, Read, RowError, Value};
use crate::const_text::ConstText;
use crate::event_time::EventTimeInfo;
use crate::schema::{Columns, FieldInfo, TypeInfo};

/// Answers questions about `T`. An inherent constant, where it applies, hides the one of [`Otherwise`].
pub struct Probe<T: ?Sized, How = ()>(PhantomData<How>, PhantomData<T>);

impl<T: Value<How>, How> Probe<T, How> {
    /// Whether `T` can be kept in that way.
    pub const IS_VALUE: bool = true;
}

impl<T: FlowRow> Probe<T> {
    /// Whether `T` can be flattened.
    pub const IS_ROW: bool = true;
    /// The event time that flattening `T` brings in.
    pub const EVENT_TIME: Option<EventTimeInfo<'static>> = T::INFO.event_time;
}

/// What a [`Probe`] says when `T` lacks the trait.
pub trait Otherwise {
    /// No.
    const IS_VALUE: bool = false;
    /// No.
    const IS_ROW: bool = false;
    /// None.
    const EVENT_TIME: Option<EventTimeInfo<'static>> = None;
}

impl<T: ?Sized, How> Otherwise for Probe<T, How> {}

/// A probe's answer, as a type.
pub struct Verdict<const FITS: bool>;

/// Chooses between `How` and [`Invalid`].
pub trait Select<How> {
    /// The choice.
    type How;
}

impl<How> Select<How> for Verdict<true> {
    type How = How;
}

impl<How> Select<How> for Verdict<false> {
    type How = Invalid;
}

/// The way to keep a field that has a compile error. It fits every type.
pub struct Invalid;

impl Invalid {
    /// Never called, since the build fails.
    pub fn fail<T>() -> Result<T, RowError> {
        Err(RowError::new("the type has a compile error"))
    }
}

impl<T> Value<Invalid> for T {
    const TYPE: TypeInfo<'static> = TypeInfo::Invalid;
    type Reader = ();
    type Builder = ();

    fn append(_: &mut (), _: &Self) -> Result<(), RowError> {
        Invalid::fail()
    }
}

impl<T> Read<'_, Invalid> for T {
    fn read(_: &(), _: usize) -> Result<Self, RowError> {
        Invalid::fail()
    }
}

/// Fails the build with `message`, unless all is `well`.
#[track_caller]
pub const fn refuse(well: bool, message: &str) {
    assert!(well, "{}", message);
}

/// Unless the field `fits`, fails the build with `message`, the `offers` that would do, and `advice`.
#[track_caller]
pub const fn check_field(
    fits: bool,
    message: &str,
    heading: &str,
    mut offers: &[(&str, bool)],
    advice: &str,
) {
    if fits {
        return;
    }
    let (mut text, mut separator) = (ConstText::new(), heading);
    text.push(message);
    while let [(offer, possible), rest @ ..] = offers {
        if *possible {
            text.push(separator).push(offer);
            separator = ", ";
        }
        offers = rest;
    }
    refuse(false, text.push(advice).as_str());
}

/// Fails the build if a column of `flattened` is also among the `others`.
#[track_caller]
pub const fn check_names(flattened: &[FieldInfo<'_>], others: &[FieldInfo<'_>]) {
    let mut columns = Columns::new(flattened);
    while let Some(column) = columns.next_column() {
        if Columns::new(others).named(column.name).is_some() {
            let mut text = ConstText::new();
            text.push_all(&["this brings in a second column named `", column.name, "`\n"]);
            refuse(false, text.push("give one of them another name with `#[flow(rename = \"…\")]`").as_str());
        }
    }
}
