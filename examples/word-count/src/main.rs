//! Counts words. There is no output stream: the result is the state.
//!
//! In this directory:
//!
//! ```sh
//! cargo run -- run --input words=data/words.csv --output word-state=-
//! ```

use flow_runtime::prelude::*;

#[derive(FlowRow)]
#[flow(stream = "words")]
struct Word<'a> {
    #[flow(column_type = "string")]
    word: &'a str,
}

#[derive(FlowRow, Debug, Default, PartialEq)]
#[flow(state = "word-state")]
struct WordState {
    count: u64,
}

/// The spec groups rows by `word`, so each word has a state of its own.
#[computation(id = "mapper")]
fn count(_: Message<Word>, mut state: State<WordState>) {
    state.get_or_default().count += 1;
}

flow_runtime::main!();

#[cfg(test)]
mod tests;
