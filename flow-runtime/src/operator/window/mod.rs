//! Windows, built on one state and one timer stream so that every host runs them alike.
//!
//! `assigner` and `zone` say which window a time is in, `column` keeps each key's open windows, `route` ties a
//! handler to both, and `clock` is time within one call.
//! Times here are microseconds, but for watermarks and triggers, which are seconds.
//!
//! A key waits on one timer, for the first of its windows to close, and that timer sets the next. A timer that finds
//! nothing due does nothing, so a host may fire one twice.

mod assigner;
mod clock;
mod column;
mod panes;
mod route;
#[cfg(test)]
mod tests;
mod zone;

pub(crate) use clock::WindowClock;
pub use column::{Accumulator, NewColumn, WindowHook};
pub(crate) use column::{WindowColumn, new_merging_column};
pub(crate) use route::WindowRoute;
