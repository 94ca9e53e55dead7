//! The programming model, through the test harnesses.

mod async_calls;
mod batches;
mod failures;
mod from_code;
mod from_code_mistakes;
mod graphs;
mod harness;
mod parameters;
mod rejects;
mod sources;
mod start_up;
mod timers;

use std::panic::{AssertUnwindSafe, catch_unwind};

use flow_runtime::Handlers;
use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

/// Handlers of many specs are linked into this program, so each test lists its own.
macro_rules! handlers {
    ($($function:path),*) => { flow_runtime::Handlers::new()$(.with($function))* };
}
use handlers;

#[derive(FlowRow, Clone, Copy, Debug, PartialEq)]
struct Event {
    key: u64,
    time: u64,
}

fn events<const N: usize>(rows: [(u64, u64); N]) -> [Event; N] {
    rows.map(|(key, time)| Event { key, time })
}

#[derive(FlowRow, Clone, Copy, Debug, PartialEq)]
struct Key {
    key: u64,
}

#[derive(FlowRow, Debug, Default, PartialEq)]
struct Count {
    count: u64,
}

/// What a handler has to say.
#[derive(FlowRow, Debug, PartialEq)]
struct Note {
    text: String,
}

fn note(text: impl ToString) -> Note {
    Note { text: text.to_string() }
}

fn notes(test: &TestPipeline) -> Vec<String> {
    test.output::<Note>().into_iter().map(|note| note.text).collect()
}

const TIMED: &str = "watermark_strategy = {
    event_timestamp_assigner = {column = time}; watermark_generator = {out_of_orderness_bound = 0}
};";

/// A source computation. `class` is one of the spec's, and `rest` any other keys.
fn source(id: &str, class: &str, output: &str, rest: &str) -> String {
    format!(
        "{id} = {{computation_class_name = {class}; output_stream_ids = [{output}];
            source_streams = {{{id}_queue = {{source_class_name = TQueueSource}}}}; {rest}}};\n"
    )
}

/// Copies a source to `stream`. Its watermark is the largest `time`.
fn reader(stream: &str) -> String {
    source(&format!("{stream}_reader"), "TSwiftPassthroughOrderedSourceComputation", stream, TIMED)
}

/// A computation that groups its inputs by `key`.
fn keyed(id: &str, class: &str, inputs: &str, outputs: &str, rest: &str) -> String {
    format!(
        r#"{id} = {{computation_class_name = {class}; input_stream_ids = [{inputs}]; output_stream_ids = [{outputs}];
            group_by_schema = [
                {{name = hash; expression = "farm_hash(key)"; type = uint64; required = %true}};
                {{name = key; type = uint64}};
            ];
            {rest}}};
"#
    )
}

fn transform(id: &str, inputs: &str, outputs: &str, rest: &str) -> String {
    keyed(id, "TTransformCompanionComputation", inputs, outputs, rest)
}

fn spec(computations: &[String]) -> String {
    config(computations, "", "")
}

/// `rest` has other keys of `spec`, and `dynamic` those of `dynamic_spec`.
fn config(computations: &[String], rest: &str, dynamic: &str) -> String {
    format!(
        "{{spec = {{computations = {{\n{}}}; {rest}}}; dynamic_spec = {{{dynamic}}}}}",
        computations.concat()
    )
}

/// `event`, to the computation `main`, to `note`.
fn simple(rest: &str) -> String {
    spec(&[reader("event"), transform("main", "event", "note", rest)])
}

fn start(spec: &str, handlers: Handlers) -> TestPipeline {
    TestPipeline::builder(spec).handlers(handlers).start()
}

/// Checks that the harness fails the test, with a message that has each of `parts`.
#[track_caller]
fn assert_fails<T>(test: impl FnOnce() -> T, parts: &[&str]) {
    let panic = catch_unwind(AssertUnwindSafe(|| drop(test()))).expect_err("it should fail");
    let message =
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied()).unwrap();
    for part in parts {
        assert!(message.contains(part), "expected {part:?} in:\n{message}");
    }
}
