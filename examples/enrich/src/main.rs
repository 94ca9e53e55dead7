//! Gives each event the name that a reference table has for its key.
//!
//! In this directory:
//!
//! ```sh
//! cargo run -- run --input event=data/event.csv --input /reference=data/reference.csv --output enriched=-
//! ```

use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Event {
    key: u64,
}

/// A row of the table `/reference`, which something else maintains.
#[derive(FlowRow)]
struct Reference<'a> {
    #[flow(column_type = "string")]
    name: Option<&'a str>,
}

#[derive(FlowRow, Debug, PartialEq)]
struct Enriched<'a> {
    key: u64,
    #[flow(column_type = "string")]
    name: &'a str,
}

/// An event whose key has no name is left out.
#[computation(id = "lookup_join", key = key)]
fn enrich(event: Message<Event>, reference: Lookup<Reference>, mut out: Output<Enriched>) {
    if let Some(&Reference { name: Some(name) }) = reference.get() {
        out.emit(Enriched { key: event.key, name });
    }
}

flow_runtime::main!();

#[cfg(test)]
mod tests;
