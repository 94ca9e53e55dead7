//! What `check` finds. The compiler's errors are in the compile-fail snapshots.

use flow_core::spec::SpecSource;
use flow_core::yson;

use crate::Handlers;
use crate::aggregate::Count;
use crate::operator::Definition;
use crate::prelude::*;

#[derive(FlowRow)]
struct Timed {
    #[flow(event_time)]
    time: Timestamp,
}

#[derive(FlowRow)]
struct Other {
    #[flow(event_time)]
    time: Timestamp,
}

#[derive(FlowRow)]
struct Untimed {
    id: u64,
}

#[computation(id = "count", key = (), tumbling = "1m")]
fn minutes(_: Message<Timed>, _: Window<Count>) {}

#[computation(id = "count", key = (), tumbling = "10ms")]
fn instants(_: Message<Timed>, _: Window<Count>) {}

#[computation(id = "count", key = (), tumbling = "1h")]
fn hours(_: Message<Other>, _: Window<Count>) {}

#[computation(id = "count", key = (), tumbling = "1m")]
fn untimed(_: Message<Untimed>, _: Window<Count>) {}

#[computation(id = "count", key = ())]
fn shares(_: Message<Other>, _: Window<Count>) {}

#[computation(id = "count", key = ())]
fn coarse(_: Message<Untimed>, _: Window<Count>) {}

#[computation(id = "map")]
fn drop_time(_: Message<Timed>, _: Output<Untimed>) {}

#[computation(id = "count", key = ())]
fn beside(_: Message<Other>) {}

#[computation(id = "count", key = ())]
fn takes_the_name(_: Message<Other>, #[flow(state = "open_windows")] _: State<Untimed>) {}

#[computation(id = "count")]
fn closed(_: Closed<(), Count>) {}

#[computation(id = "count")]
fn closed_as_number(_: Closed<(), u64>) {}

#[computation(id = "count")]
fn late(_: Late<Other>) {}

#[track_caller]
fn finds(file: Option<String>, handlers: Handlers, parts: &[&str]) {
    let definition = Definition::new(file.map(|text| SpecSource::new("test.yson", text)), handlers);
    let (_, diagnostics) = definition.link().unwrap();
    let text = diagnostics.render(&definition.source(), false);
    assert!(diagnostics.iter().count() == 1 && parts.iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn each_mistake_between_handlers_gives_one_error_that_names_them() {
    let (none, sound) = (Handlers::new, || Handlers::new().with(minutes).with(closed));
    for (handlers, parts) in [
        (none().with(minutes), &["reads its windows when they close", "`minutes`", "takes a `Closed`"][..]),
        (
            none().with(untimed).with(closed),
            &["the windows of `count` follow event time", "`untimed` has none"],
        ),
        (none().with(shares).with(closed), &["`count` has no window", "`shares`", "`closed`", "tumbling ="]),
        (sound().with(hours), &["different windows", "has `tumbling 1m`", "has `tumbling 1h`"]),
        (none().with(minutes).with(closed_as_number), &["more than one accumulator", "Count`", "`u64`"]),
        (sound().with(closed), &["has 2 `Closed` handlers"]),
        (sound().with(beside).with(late), &["adds the rows of `other` to a window", "`late`"]),
        (sound().with(shares).with(late).with(late), &["several `Late` handlers"]),
        (sound().with(takes_the_name), &["under the name `open_windows`"]),
        (
            none().with(instants).with(closed).with(drop_time).with(coarse),
            &["`Untimed` has no exact time", "`coarse`"],
        ),
    ] {
        finds(None, handlers, parts);
    }
}

#[test]
fn a_spec_file_must_agree_about_the_window_and_should_give_its_rows_a_time() {
    let printed = |handlers| Definition::new(None, handlers).spec().0.unwrap().document;
    let mut document = printed(Handlers::new().with(minutes).with(closed));
    let parts = ["`tumbling 10ms`, but in the spec it is `tumbling 1m`"];
    finds(Some(yson::to_text(&document)), Handlers::new().with(instants).with(closed), &parts);

    let reader = document.entry("spec").entry("computations").entry("timed_reader");
    reader.as_map_mut().unwrap().remove("watermark_strategy");
    let file = yson::to_text(&document).replace("timed", "untimed");
    finds(
        Some(file),
        Handlers::new().with(untimed).with(closed),
        &["warning", "the spec gives `untimed` none"],
    );
}
