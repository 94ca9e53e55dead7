//! A public row may have fields of private types, and the runtime may be reached through another module.
#![deny(warnings, missing_docs, unnameable_types)]

mod facade {
    pub(crate) use flow_runtime as runtime;
}

use facade::runtime::FlowRow;

#[derive(FlowRow)]
enum Kind {
    Show,
}

/// A row.
#[derive(FlowRow)]
#[flow(crate = "facade::runtime")]
pub struct Action<T> {
    kind: Kind,
    payload: T,
    #[cfg(any())]
    absent: char,
}

fn main() {
    assert_eq!(Action::<u8>::schema().columns.len(), 2);
}
