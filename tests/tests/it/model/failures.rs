//! What a failed handler reports.

use super::*;

/// The row's key picks the mistake.
#[computation(id = "main", spec = false)]
fn misbehave(event: Message<Event>, mut timers: Timers, mut out: Output<Note>) -> Result<(), String> {
    match event.key {
        1 => return Err("no such user".to_owned()),
        2 => panic!("out of range"),
        3 => timers.add(UnixTime::from_secs(0)),
        4 => out.emit_with(note(""), EmitOptions::new().event_time(UnixTime::from_secs(1_700_000_000_000))),
        5 => timers.add(UnixTime::from_secs(20)),
        _ => {}
    }
    Ok(())
}

#[computation(id = "main", spec = false)]
fn fail_later(_: Timer) -> Result<(), &'static str> {
    Err("too late")
}

#[test]
fn a_failure_names_the_computation_the_key_and_the_row() {
    let spec = simple("timer_streams = {timer = {}}");
    for workers in [0, 2] {
        let run = |key| {
            let test = TestPipeline::builder(&spec).handlers(handlers![misbehave, fail_later]);
            test.workers(workers).start().push(events([(9, 10), (key, 11), (9, 12)])).finish();
        };
        for (key, reason) in
            [(1, "no such user"), (2, "out of range"), (3, "cannot be set for 0"), (4, "whole seconds")]
        {
            let row = format!("input: {{key = {key}; time = 11}} of `event`");
            let parts =
                ["computation `main` failed", reason, "handler: misbehave", "key: {hash = ", &row, "row 2"];
            assert_fails(|| run(key), &parts);
        }
        assert_fails(|| run(5), &["too late", "key = 5", "the timer of `timer` set for 20"]);
    }
}

#[test]
fn a_null_for_a_plain_field_names_its_row_and_column() {
    #[derive(FlowRow)]
    #[flow(stream = "event")]
    struct Sized {
        size: u64,
    }
    #[computation(id = "main", spec = false)]
    fn read(_: Message<Sized>) {}

    let column = |name| format!("{{name = {name}; type = uint64}};");
    let streams =
        format!("streams = {{event = {{schema = [{}]}}}}", ["key", "time", "size"].map(column).concat());
    let mut test =
        start(&config(&[reader("event"), transform("main", "event", "", "")], &streams, ""), handlers![read]);
    let row = AnyRow::new().with("key", 1).with("time", 1);
    assert_fails(|| test.push([row.clone().with("size", 1), row]), &["row 2", "column `size`", "null"]);
}
