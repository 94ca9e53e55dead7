//! Refusing one row without ending the run.

use std::fmt::Display;

use super::param::HandlerResult;
use crate::operator::Failure;

/// Why a [`Message`](crate::Message) or [`Record`](crate::Record) handler refuses its row.
///
/// With `--rejects`, the row is written there with its place and this reason, and the run goes on. Without that
/// flag, and on a cluster, it is a failure like any other.
///
/// `?` turns any error that can be displayed into a `Reject`. Like any early return, it undoes nothing: rows that the
/// handler has emitted, state that it has changed and timers that it has set all stay. So check first, and then act.
///
/// ```
/// # use flow_runtime::prelude::*;
/// # #[derive(FlowRow)] struct Line<'a> { line: &'a str }
/// # #[derive(FlowRow)] struct Reading<'a> { sensor: &'a str, value: f64 }
/// #[computation(id = "parse", spec = false)]
/// fn parse(record: Record<Line>, mut out: Output<Reading>) -> Result<(), Reject> {
///     let (sensor, value) = record.line.split_once('=').ok_or("expected SENSOR=VALUE")?;
///     out.emit(Reading { sensor, value: value.parse()? });
///     Ok(())
/// }
/// ```
// It must not implement `Display` itself, or the conversion below would overlap with `From<T> for T`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    reason: String,
}

impl Reject {
    /// A refusal for this reason.
    #[cold]
    pub fn new(reason: impl Display) -> Self {
        // The alternate form makes `anyhow` and its like print their causes.
        Self { reason: format!("{reason:#}") }
    }

    /// What is wrong with the row.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl<E: Display> From<E> for Reject {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

#[diagnostic::do_not_recommend]
impl HandlerResult<true> for Result<(), Reject> {
    #[inline(always)]
    fn into_result(self) -> Result<(), Failure> {
        self.map_err(|reject| Failure::rejection(reject.reason))
    }
}
