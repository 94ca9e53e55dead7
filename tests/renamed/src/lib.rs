//! The macros work under another name for the runtime, and their output raises no warning.
#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, missing_debug_implementations, rust_2018_idioms)]
#![deny(unnameable_types, unreachable_pub, unused_lifetimes, unused_qualifications, unused_results)]
#![deny(clippy::pedantic, clippy::nursery)]

use streams::prelude::*;

#[derive(FlowRow)]
struct Hit<'a> {
    #[flow(column_type = "string")]
    id: &'a str,
    #[flow(flatten)]
    place: Place<u8>,
    #[flow(flatten)]
    source: Source,
    #[flow(default = one)]
    weight: Weight,
    #[flow(default)]
    pair: Option<Pair>,
    #[flow(skip)]
    seen: bool,
}

const fn one() -> Weight {
    Weight(1)
}

/// A public row.
#[derive(FlowRow, Debug)]
pub struct Place<T> {
    zone: T,
    #[flow(flatten)]
    nothing: Nothing,
}

#[derive(FlowRow, Debug)]
struct Nothing;

#[derive(FlowRow)]
struct Source {
    kind: Kind,
    flag: Flag,
}

#[derive(FlowRow)]
enum Kind {
    Show,
    Click,
}

#[derive(FlowRow)]
struct Weight(u64);

#[derive(FlowRow)]
struct Pair(u8, f32);

#[derive(FlowRow, Clone, Copy)]
#[flow(via = bool)]
struct Flag(bool);

impl From<bool> for Flag {
    fn from(flag: bool) -> Self {
        Self(flag)
    }
}

impl From<Flag> for bool {
    fn from(flag: Flag) -> Self {
        flag.0
    }
}

#[derive(FlowRow, Default, Clone)]
struct Total {
    weight: u64,
}

#[computation(id = "sum", spec = false)]
fn on_hit(hit: Message<'_, Hit<'_>>, mut state: State<'_, Total>, mut out: Output<'_, Total>) {
    if !hit.seen {
        let total = state.get_or_default();
        total.weight += hit.weight.0;
        out.emit(total.clone());
    }
}
