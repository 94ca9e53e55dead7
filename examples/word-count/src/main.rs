//! Counts words: `cargo run -- run --input words=data/words.csv --output word-state=-`
#![cfg_attr(rustfmt, rustfmt_skip)]
use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Words<'a> { #[flow(column_type = "string")] word: &'a str }
#[derive(FlowRow, Default)]
struct Count { count: u64 }

#[computation(id = "mapper", key = word)]
fn count(_: Message<Words>, #[flow(state = "word-state")] mut state: State<Count>) {
    state.get_or_default().count += 1;
}

flow_runtime::main!();
