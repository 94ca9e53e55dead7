//! Source handlers, `distribute`, and message ids.

use super::*;

#[derive(FlowRow)]
struct Raw {
    time: u64,
    /// `keep`, `withhold` or `skip`.
    fate: String,
}

fn raw<const N: usize>(records: [(u64, &str); N]) -> [Raw; N] {
    records.map(|(time, fate)| Raw { time, fate: fate.to_owned() })
}

#[computation(id = "filter", spec = false)]
fn filter(raw: Record<Raw>, mut out: Output<Event>) {
    if raw.fate != "skip" {
        out.emit_with(Event { key: 1, time: raw.time }, EmitOptions::new().distribute(raw.fate == "keep"));
    }
}

/// The first row meets the record's fate, and the second is always kept.
#[computation(id = "filter", spec = false)]
fn filter_first_of_two(raw: Record<Raw>, mut out: Output<Event>) {
    let event = Event { key: 1, time: raw.time };
    if raw.fate != "skip" {
        out.emit_with(event, EmitOptions::new().distribute(raw.fate == "keep"));
    }
    out.emit(event);
}

#[computation(id = "main", spec = false)]
fn open_window(event: Message<Event>, mut timers: Timers) {
    timers.add(UnixTime::from_secs(event.time + 10));
}

#[computation(id = "main", spec = false)]
fn close_window(timer: Timer, mut out: Output<Note>) {
    out.emit(note(timer.trigger()));
}

#[computation(id = "main", spec = false)]
fn tell_id(event: Message<Event>, mut out: Output<Note>) {
    out.emit(note(event.meta().id()));
}

fn filtered(rest: &str) -> String {
    let filter = source("filter", "TSwiftOrderedSourceCompanionComputation", "event", TIMED);
    spec(&[filter, transform("main", "event", "note", rest)])
}

fn windows() -> TestPipeline {
    start(&filtered("timer_streams = {timer = {}}"), handlers![filter, open_window, close_window])
}

#[test]
fn undistributed_rows_close_a_window() {
    let mut test = windows();
    test.push(raw([(100, "keep")])).push(raw([(105, "withhold"), (200, "withhold")]));
    assert_eq!(notes(&test), ["110"]);
    assert_eq!(test.output::<Event>(), events([(1, 100)]));
    assert_eq!(test.timers::<Key>("main"), []);
}

#[test]
fn records_dropped_by_silence_leave_a_window_open() {
    let mut test = windows();
    test.push(raw([(100, "keep")])).push(raw([(105, "skip"), (200, "skip")]));
    assert_eq!(notes(&test), [""; 0]);
    assert_eq!(test.watermark("event").as_secs(), 100);
    assert_eq!(notes(test.finish()), ["110"]);
}

#[test]
fn a_source_that_is_mostly_silent_is_told_of_the_flag_once() {
    let warnings = |fate: &str| {
        let log = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
        let records = (1..=5000).map(|time| Raw { time, fate: fate.to_owned() });
        tracing::subscriber::with_default(subscriber, || _ = windows().push(records));
        std::fs::read_to_string(log.path()).unwrap().matches("distribute(false)").count()
    };
    assert_eq!(["skip", "withhold", "keep"].map(warnings), [1, 0, 0]);
}

#[test]
fn an_undistributed_row_uses_up_its_id() {
    let ids = |fate| {
        let mut test = start(&filtered(""), handlers![filter_first_of_two, tell_id]);
        notes(test.push(raw([(100, fate), (101, "keep")])))
    };
    let id = |record: &str, row: &str| format!("0000000000000000-filter_queue:{record}:00-event:{row}");
    assert_eq!(ids("keep"), [id("00", "00"), id("00", "01"), id("01", "00"), id("01", "01")]);
    assert_eq!(ids("withhold"), ids("keep")[1..]);
    assert_eq!(ids("skip")[0], id("00", "00"));
}

#[test]
fn ids_do_not_depend_on_the_workers() {
    #[computation(id = "spread", spec = false)]
    fn spread(event: Message<Event>, #[flow(stream = "spread")] mut out: Output<Event>) {
        (0..event.time % 3).for_each(|key| out.emit(Event { key: event.key + key, time: event.time }));
    }
    #[computation(id = "main", spec = false)]
    fn tell(#[flow(stream = "spread")] event: Message<Event>, mut out: Output<Note>) {
        out.emit(note(format_args!("{} {}", event.meta().id(), event.key)));
    }
    for class in ["TTransformCompanionComputation", "TSwiftMapCompanionComputation"] {
        let spread_spec = keyed("spread", class, "event", "spread", "");
        let spec = spec(&[reader("event"), spread_spec, transform("main", "spread", "note", "")]);
        let ids = |workers| {
            let mut test =
                TestPipeline::builder(&spec).handlers(handlers![spread, tell]).workers(workers).start();
            let mut ids = notes(test.push((1..=3000).map(|time| Event { key: time % 17, time })).finish());
            ids.sort();
            ids.dedup_by(|a, b| a.split(' ').next() == b.split(' ').next());
            ids
        };
        assert_eq!(ids(0).len(), 3000);
        assert_eq!(ids(0), ids(3));
    }
}

#[test]
fn an_id_may_end_in_text_or_in_a_hash_of_the_row() {
    #[computation(id = "filter", spec = false)]
    fn name_rows(raw: Record<Raw>, mut out: Output<Event>) {
        let mut emit =
            |key, suffix| out.emit_with(Event { key, time: raw.time }, EmitOptions::new().id_suffix(suffix));
        emit(1, IdSuffix::Text(raw.fate.clone()));
        emit(1, IdSuffix::PayloadHash);
    }
    let mut test = start(&filtered(""), handlers![name_rows, tell_id]);
    let ids = notes(test.push(raw([(100, "mine"), (100, "mine"), (101, "mine")])));
    let suffixes: Vec<_> = ids.iter().map(|id| id.rsplit(':').next().unwrap()).collect();
    assert_eq!(suffixes[0], "mine");
    assert_eq!(suffixes[1], suffixes[3]);
    assert_ne!(suffixes[1], suffixes[5]);
}

#[test]
fn only_a_source_may_withhold_a_row() {
    #[computation(id = "main", spec = false)]
    fn withhold(_: Message<Event>, mut out: Output<Note>) {
        out.emit_with(note(""), EmitOptions::new().distribute(false));
    }
    let mut test = start(&simple(""), handlers![withhold]);
    assert_fails(|| test.push(events([(1, 100)])), &["`distribute(false)` has a meaning only in a source"]);
}

#[test]
fn every_assigner_format_gives_seconds() {
    #[computation(id = "main", spec = false)]
    fn tell_time(event: Message<AnyRow>, mut out: Output<Note>) {
        out.emit(note(event.event_time()));
    }
    let row = || AnyRow::new().with("key", 1);
    for (format, ty, row) in [
        ("seconds", "uint64", row().with("time", 86_401)),
        ("milli_seconds", "uint64", row().with("time", 86_401_999)),
        ("iso8601", "string", row().with("time", "1970-01-02T03:00:01+03:00")),
    ] {
        let assigner = format!(
            "watermark_strategy = {{event_timestamp_assigner = {{column = time; format = {format}}}}}"
        );
        let reader = source("reader", "TSwiftPassthroughOrderedSourceComputation", "event", &assigner);
        let streams = format!(
            "streams = {{event = {{schema = [{{name = key; type = uint64}}; {{name = time; type = {ty}}}]}}}}"
        );
        let spec = config(&[reader, transform("main", "event", "note", "")], &streams, "");
        assert_eq!(notes(start(&spec, handlers![tell_time]).push([row])), ["86401"], "{format}");
    }
}

#[test]
fn a_read_delay_holds_records_until_the_other_stream_is_ahead() {
    #[computation(id = "main", spec = false)]
    fn tell_stream(#[flow(stream = "event", stream = "held")] event: Message<Event>, mut out: Output<Note>) {
        out.emit(note(format_args!("{} {}", event.meta().stream(), event.time)));
    }
    let delayed = TIMED.replace(
        "event_timestamp",
        r#"watermark_alignment = {read_delays = {event = "5s"}}; event_timestamp"#,
    );
    let held = source("held_reader", "TSwiftPassthroughOrderedSourceComputation", "held", &delayed);
    let mut test = start(
        &spec(&[reader("event"), held, transform("main", "event; held", "note", "")]),
        handlers![tell_stream],
    );
    test.push_to("held", events([(1, 100), (1, 200)])).push(events([(1, 104)]));
    assert_eq!(notes(&test), ["event 104"]);
    assert_eq!(notes(test.push(events([(1, 105)]))), ["event 104", "event 105", "held 100"]);
    assert_eq!(notes(test.clear_outputs().finish()), ["held 200"]);
}

#[test]
fn a_transform_source_keeps_state_for_its_partition() {
    #[computation(id = "numberer", spec = false)]
    fn number(_: Record<Event>, mut count: State<Count>, mut out: Output<Note>) {
        count.get_or_default().count += 1;
        out.emit(note(count.get_or_default().count));
    }
    let state = "parameters = {internal_states = [count]}";
    let spec = spec(&[source("numberer", "TTransformOrderedSourceCompanionComputation", "note", state)]);
    let mut test = start(&spec, handlers![number]);
    assert_eq!(notes(test.push(events([(1, 1), (2, 1)])).push(events([(3, 1)]))), ["1", "2", "3"]);
    assert_eq!(test.states::<AnyRow, Count>().len(), 1);
}
