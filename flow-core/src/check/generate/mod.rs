//! The spec that a program's handlers imply, for a program that has no spec file.
//!
//! `outline` lists what each parameter declares, `mistakes` refuses what needs several handlers to see, in Rust's
//! terms, and `document` writes the YSON. Everything is ordered by name, never by the order of the handlers.

mod document;
mod mistakes;
mod outline;

use self::outline::Outline;
use super::HandlerInfo;
use super::program::ProblemList;
use crate::spec::Diagnostics;
use crate::yson::Node;

/// A whole pipeline config, with placeholders for a cluster's paths. It is `None` if the diagnostics have errors.
pub fn generate(handlers: &[HandlerInfo<'_>]) -> (Option<Node>, Diagnostics) {
    let (outline, mut problems) = (Outline::new(handlers), ProblemList::default());
    mistakes::find(&outline, handlers, &mut problems);
    let document = (!problems.has_errors()).then(|| document::write(&outline));
    (document, problems.finish())
}
