//! Mistakes that take two handlers to see, in a program with no spec file.

use super::*;

/// Checks that the message has the `parts`, and gives the place of each of the `functions`.
#[track_caller]
fn assert_refused(handlers: Handlers, functions: &[&str], parts: &[&str]) {
    let places: Vec<_> = functions.iter().map(|name| format!("`{name}` ({}:", file!())).collect();
    let places = places.iter().map(String::as_str);
    assert_fails(|| TestPipeline::new(handlers), &places.chain(parts.iter().copied()).collect::<Vec<_>>());
}

#[computation(id = "main", key = key, spec = false)]
fn by_number(_: Message<Event>) {}

#[test]
fn keys_that_differ() {
    #[computation(id = "main", key = text, spec = false)]
    fn by_text(_: Message<Note>) {}
    #[computation(id = "main", spec = false)]
    fn by_nothing(_: Message<Note>) {}

    let parts = ["different keys", "(key: uint64)", "(text: utf8)", "the same types"];
    assert_refused(handlers![by_number, by_text], &["by_number", "by_text"], &parts);
    assert_refused(handlers![by_number, by_nothing], &["by_number", "by_nothing"], &["has no `key`"]);
}

#[test]
fn state_with_no_key() {
    #[computation(id = "main", spec = false)]
    fn count(_: Message<Event>, _: State<Count>) {}

    assert_refused(handlers![count], &["count"], &["`State` belongs to a key", "`key = key`"]);
}

#[derive(FlowRow)]
struct Timed {
    key: u64,
    #[flow(event_time, out_of_order = "1s")]
    time: UnixTime,
}

#[computation(id = "timed", key = key, spec = false)]
fn set(_: Message<Timed>, _: Timers) {}

#[computation(id = "timed", spec = false)]
fn fire(_: Timer) {}

#[test]
fn event_time_timers_behind_an_input_with_no_event_time() {
    #[computation(id = "timed", key = key, spec = false)]
    fn beside(_: Message<Event>) {}
    #[computation(id = "parse", spec = false)]
    fn parse(_: Message<Note>, _: Output<Timed>) {}

    let parts = ["follow event time, and `event` has none", "`#[flow(event_time)]` on the field of `Event`"];
    assert_refused(handlers![set, fire, beside], &["set", "beside"], &parts);
    assert_refused(handlers![set, fire, parse], &["set", "parse"], &["take a `Record<Note>`"]);
}

#[test]
fn cycles() {
    #[computation(id = "there", spec = false)]
    fn there(_: Message<Event>, _: Output<Note>) {}
    #[computation(id = "back", spec = false)]
    fn back(_: Message<Note>, _: Output<Event>) {}
    #[computation(id = "filter", spec = false)]
    fn filter(_: Message<Event>, _out: Output<Event>) {}

    assert_refused(handlers![there, back], &["there", "back"], &["a cycle: `note` -> `event` -> `note`"]);
    assert_refused(
        handlers![filter],
        &["filter"],
        &["`#[flow(stream = \"event_out\")] _out: Output<Event>`"],
    );
}

#[test]
fn two_producers_of_a_stream() {
    #[computation(id = "one", spec = false)]
    fn one(_: Message<Event>, _: Output<Note>) {}
    #[computation(id = "two", spec = false)]
    fn two(_: Message<Event>, _: Output<Note>) {}

    assert_refused(handlers![one, two], &["one", "two"], &["both `one` and `two` emit the stream `note`"]);
}

#[test]
fn types_that_disagree_about_time() {
    #[derive(FlowRow)]
    #[flow(stream = "timed")]
    struct Later {
        #[flow(event_time)]
        received: UnixTime,
    }
    #[derive(FlowRow)]
    #[flow(stream = "timed")]
    struct Patient {
        #[flow(event_time, out_of_order = "1h")]
        time: UnixTime,
    }
    #[computation(id = "other", spec = false)]
    fn later(_: Message<Later>) {}
    #[computation(id = "other", spec = false)]
    fn patient(_: Message<Patient>) {}
    #[computation(id = "timed", spec = false)]
    fn again(_: Timer, #[flow(wall_clock)] _timers: Timers) {}

    assert_refused(handlers![set, fire, later], &["set", "later"], &["disagree about its event time"]);
    assert_refused(handlers![set, fire, patient], &["set", "patient"], &["two bounds", "\"1h\"", "\"1s\""]);
    assert_refused(handlers![set, again], &["set", "again"], &["two clocks"]);
}

#[test]
fn a_timer_handler_with_a_misspelt_id() {
    #[computation(id = "timd", spec = false)]
    fn lost(_: Timer) {}

    assert_refused(
        handlers![set, lost],
        &["lost"],
        &["no handler of `timd` sets timers", "did you mean `id = \"timed\"`?"],
    );
    assert_refused(handlers![set], &["set"], &["none of its handlers takes a `Timer`"]);
    assert_fails(|| TestPipeline::new(handlers![]), &["neither handlers nor a spec file"]);
}
