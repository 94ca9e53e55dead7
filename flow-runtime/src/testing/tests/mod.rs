//! Sources and sinks of a user's own, in runs and under the checks.

mod manual;
mod sinks;
mod sources;

use std::ops::Range;

use flow_runtime::prelude::*;

use crate::{App, Handlers};

#[derive(FlowRow, Clone, Debug, PartialEq)]
struct Line {
    text: String,
}

#[computation(id = "ignore", key = text, spec = false)]
fn ignore(_: Message<Line>) {}

/// Its one stream is `line`.
fn app() -> App {
    App::from_code().handlers(Handlers::new().with(ignore))
}

fn lines(numbers: Range<usize>) -> Vec<Line> {
    numbers.map(|number| Line { text: number.to_string() }).collect()
}

/// The message of the check's panic.
fn verdict(check: impl FnOnce()) -> String {
    crate::panics::catch(check).expect_err("the check has passed")
}
