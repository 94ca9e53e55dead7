//! `ordered` in the harnesses, and what `check` finds. The compiler's errors are in the compile-fail snapshots.

use std::time::Duration;

use flow_core::spec::SpecSource;
use flow_core::yson::{self, Node};

use crate::Handlers;
use crate::operator::Definition;
use crate::prelude::*;
use crate::testing::{TestComputation, TestPipeline};

#[derive(FlowRow)]
struct Left {
    #[flow(event_time, out_of_order = "10000s")]
    time: Timestamp,
}

#[derive(FlowRow)]
struct Right {
    #[flow(event_time)]
    time: Timestamp,
}

#[derive(FlowRow)]
struct Untimed {
    id: u64,
}

#[derive(FlowRow)]
struct Line {
    text: String,
}

#[computation(id = "join", key = (), ordered = [right, left])]
fn left(row: Message<Left>, mut timers: Timers, mut out: Output<Line>) {
    timers.add(row.event_time() + Duration::from_secs(1));
    out.emit(Line { text: format!("left {}", row.time.as_millis()) });
}

#[computation(id = "join", key = ())]
fn right(row: Message<Right>, mut out: Output<Line>) {
    out.emit(Line { text: format!("right {}", row.time.as_millis()) });
}

#[computation(id = "join")]
fn late(row: Late<Right>, mut out: Output<Line>) {
    out.emit(Line { text: format!("late {}", row.time.as_millis()) });
}

#[computation(id = "join")]
fn tick(timer: Timer<()>, epoch: Epoch, mut timers: Timers, mut out: Output<Line>) {
    if !epoch.input_ended() {
        timers.add(timer.trigger() + Duration::from_secs(1));
    }
    out.emit(Line { text: format!("timer {}", timer.trigger().as_secs()) });
}

fn sound() -> Handlers {
    Handlers::new().with(left).with(right).with(tick)
}

fn texts(lines: Vec<Line>) -> Vec<String> {
    lines.into_iter().map(|line| line.text).collect()
}

#[test]
fn one_batch_comes_in_order_and_its_late_rows_first() {
    let at = Timestamp::from_millis;
    let mut test = TestComputation::new(sound().with(late), "join");
    test.set_watermark(5).message(Left { time: at(6500) }, 6).message(Right { time: at(6500) }, 6);
    test.message(Left { time: at(6000) }, 6).message(Left { time: at(5999) }, 5).timer((), 6);
    test.message(Right { time: at(4000) }, 4).message(Left { time: at(4000) }, 4).run();
    let expected = ["late 4000", "left 5999", "timer 6", "left 6000", "right 6500", "left 6500"];
    assert_eq!(texts(test.output::<Line>()), expected);
}

#[test]
fn a_chain_of_timers_runs_as_long_as_rows_wait_even_if_the_input_has_ended() {
    let mut test = TestPipeline::new(sound());
    test.push([2500, 1].map(|second| Left { time: Timestamp::from_secs(second) })).finish();
    let lines = texts(test.output::<Line>());
    assert_eq!(
        (lines.len(), &lines[2499..]),
        (2502, &["timer 2500", "left 2500000", "timer 2501"].map(String::from)[..])
    );
}

#[computation(id = "join", key = (), ordered = [left, right])]
fn reversed(_: Message<Right>) {}

#[computation(id = "join", key = (), ordered = [rihgt])]
fn misspelled(_: Message<Right>) {}

#[computation(id = "join", key = (), ordered)]
fn untimed(_: Message<Untimed>) {}

#[computation(id = "join", key = ())]
fn batch(_: Batch<Right>) {}

#[computation(id = "join", ordered, spec = false)]
fn keyless(_: Message<Right>) {}

#[computation(id = "join", key = ())]
fn unordered(_: Message<Left>, _: Timers, _: Output<Line>) {}

#[computation(id = "answer")]
fn answer(_: Message<Line>, _: Output<Untimed>) {}

#[computation(id = "join", key = ())]
fn answered(_: Message<Untimed>) {}

#[track_caller]
fn finds(file: Option<&Node>, handlers: Handlers, parts: &[&str]) {
    let definition =
        Definition::new(file.map(|it| SpecSource::new("test.yson", yson::to_text(it))), handlers);
    let (_, diagnostics) = definition.link().unwrap();
    let text = diagnostics.render(&definition.source(), false);
    assert!(diagnostics.iter().count() == 1 && parts.iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn each_mistake_between_handlers_gives_one_error_that_names_them() {
    let (none, half) = (Handlers::new, || Handlers::new().with(left).with(tick));
    for (handlers, parts) in [
        (half().with(reversed), &["different orders", "has `[right, left]`", "has `[left, right]`"][..]),
        (none().with(misspelled), &["lists `rihgt`, which `join` does not read", "streams are `right`"]),
        (none().with(untimed), &["the ordered rows of `join` follow event time", "`untimed` has none"]),
        (half().with(batch), &["cannot have a `Batch` handler", "`left`", "`batch`"]),
        (none().with(keyless), &["has no key", "`keyless`"]),
        (sound().with(answer).with(answered), &["`untimed` comes from its own output", "`left`"]),
    ] {
        finds(None, handlers, parts);
    }
}

#[test]
fn a_spec_file_gains_what_it_lacks_and_must_not_disagree() {
    let printed = |handlers| Definition::new(None, handlers).spec().0.unwrap().document;
    let plain = || Handlers::new().with(unordered).with(right).with(tick);
    finds(Some(&printed(sound())), plain(), &["the spec makes `join` ordered", "`flow_waiting_rows`"]);

    let mut document = printed(plain());
    let mut test = TestPipeline::builder(yson::to_text(&document)).handlers(sound()).start();
    test.push([Left { time: Timestamp::from_secs(7) }])
        .push([Right { time: Timestamp::from_secs(7) }])
        .finish();
    assert_eq!(texts(test.output::<Line>()), ["right 7000", "left 7000", "timer 8"]);

    let timers = document.entry("spec").entry("computations").entry("join").entry("timer_streams");
    timers.as_map_mut().unwrap().entries[0].node =
        Node::map([("streams_with_delays", Node::map([("left", "5s".into())]))]);
    finds(Some(&document), sound(), &["cannot wait behind its rows", "add the delay to the trigger"]);
}
