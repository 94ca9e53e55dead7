//! The checks that need the whole program.

use super::*;

#[computation(id = "main", spec = false)]
fn on_event(_: Message<Event>, _: Output<Note>) {}

#[computation(id = "main", spec = false)]
fn on_event_again(_: Message<Event>) {}

#[test]
fn a_computation_needs_a_handler() {
    let spec =
        spec(&[reader("event"), transform("main", "event", "note", ""), transform("more", "event", "", "")]);
    let parts =
        ["computation `more` has no handler", "the program has handlers for `main`", "use the_crate as _;"];
    assert_fails(|| start(&spec, handlers![on_event]), &parts);
}

#[test]
fn an_input_stream_needs_a_handler() {
    let spec = spec(&[reader("event"), reader("other"), transform("main", "event; other", "note", "")]);
    assert_fails(|| start(&spec, handlers![on_event]), &["input stream `other` of `main` has no handler"]);
}

#[test]
fn a_stream_has_one_handler() {
    let parts = ["stream `event` has 2 handlers", "`on_event` (tests/", "`on_event_again` (tests/"];
    assert_fails(|| start(&simple(""), handlers![on_event, on_event_again]), &parts);
}

#[test]
fn a_reader_must_fit_what_the_writer_emits() {
    #[derive(FlowRow)]
    #[flow(stream = "copy")]
    struct Signed {
        time: i64,
    }
    #[computation(id = "first", spec = false)]
    fn write(_: Message<Event>, #[flow(stream = "copy")] _: Output<Event>) {}
    #[computation(id = "second", spec = false)]
    fn read(_: Message<Signed>) {}

    let spec = spec(&[
        reader("event"),
        transform("first", "event", "copy", ""),
        transform("second", "copy", "", ""),
    ]);
    let parts = [
        "field `time` of `Signed` is int64, but column `time` of stream `copy` is uint64",
        "`Event` in `write`",
    ];
    assert_fails(|| start(&spec, handlers![write, read]), &parts);
}

#[test]
fn a_state_has_one_type_even_if_two_look_alike() {
    mod elsewhere {
        #[derive(flow_runtime::FlowRow)]
        pub struct Count {
            count: u64,
        }
    }
    #[computation(id = "main", spec = false)]
    fn on_row(_: Message<Event>, _: State<Count>, _: Output<Note>) {}
    #[computation(id = "main", spec = false)]
    fn on_timer(_: Timer, _: State<elsewhere::Count>) {}

    let spec = simple("timer_streams = {timer = {}}; parameters = {internal_states = [count]}");
    assert_fails(
        || start(&spec, handlers![on_row, on_timer]),
        &["state `count` of `main` has more than one Rust type"],
    );
}

#[test]
fn all_problems_are_shown_at_once_with_their_lines() {
    #[derive(serde::Deserialize)]
    struct Settings {
        wait: std::time::Duration,
    }
    #[computation(id = "main", spec = false)]
    fn wait(_: Message<Event>, settings: Params<Settings>, mut out: Output<Note>) {
        out.emit(note(settings.wait.as_secs()));
    }
    #[computation(id = "absent", spec = false)]
    fn stray(_: Message<Event>) {}

    let parts = [
        "cannot read the parameters of `main`",
        "parameters = {wait = soon}",
        "needed by `wait`",
        "the spec has no computation `absent`",
        "stream `event` has 2 handlers",
    ];
    assert_fails(|| start(&simple("parameters = {wait = soon}"), handlers![wait, stray, on_event]), &parts);
}

#[test]
fn an_optional_handler_is_left_out_of_a_spec_that_lacks_it() {
    #[computation(id = "absent", spec = false, optional)]
    fn spare(_: Message<Event>) {}

    let mut test = start(&simple(""), handlers![on_event, spare]);
    assert_eq!(test.push(events([(1, 1)])).output::<Event>().len(), 1);
}

#[test]
fn only_a_handler_can_be_listed() {
    assert_fails(|| handlers![simple], &["simple` is not a handler"]);
}
