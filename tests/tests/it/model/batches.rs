//! Handlers that take a `Batch`.

use flow_runtime::testing::TestComputation;

use super::*;

#[computation(id = "main", spec = false)]
fn tell_size(events: Batch<Event>, mut out: Output<Note>) {
    out.emit(note(format_args!("{} {}", events.len(), events.arrow().num_rows())));
}

#[test]
fn a_batch_is_a_whole_step_for_any_number_of_workers() {
    let computations = [reader("event"), transform("main", "event", "note", "")];
    let spec = config(&computations, "", "computations = {event_reader = {max_rows_per_batch = 4}}");
    for workers in [0, 3] {
        let mut test = TestPipeline::builder(&spec).handlers(handlers![tell_size]).workers(workers).start();
        assert_eq!(notes(test.push((1..=10).map(|key| Event { key, time: 1 }))), ["4 4", "4 4", "2 2"]);
    }
}

#[test]
fn a_row_made_from_a_batch_has_its_earliest_event_time() {
    let mut main = TestComputation::with_handlers(simple(""), "main", handlers![tell_size]);
    main.message(Event { key: 1, time: 0 }, 20).message(Event { key: 2, time: 0 }, 10).run();
    let [emitted] = &main.emitted::<Note>()[..] else { panic!("expected one row") };
    assert_eq!((&*emitted.row.text, emitted.event_time.as_secs()), ("2 2", 10));
}

#[test]
fn state_and_timers_are_reached_for_each_row() {
    #[computation(id = "main", spec = false)]
    fn count(events: Batch<Event>, mut counts: PerRow<State<Count>>, mut timers: PerRow<Timers>) {
        for event in events.iter().rev() {
            counts.of(event).get_or_default().count += 1;
            timers.of(event).add(UnixTime::from_secs(event.key));
        }
    }
    #[computation(id = "main", spec = false)]
    fn flush(timer: Timer<Key>, count: State<Count>, mut out: Output<Note>) {
        out.emit(note(format_args!("{} {}", timer.key().key, count.get().unwrap().count)));
    }
    let spec = simple("timer_streams = {timer = {}}; parameters = {internal_states = [count]}");
    let mut test = start(&spec, handlers![count, flush]);
    assert_eq!(notes(test.push(events([(20, 1), (10, 1), (20, 1)])).finish()), ["10 1", "20 2"]);
}

#[test]
fn a_swift_map_merges_rows_only_with_relaxed_guarantees() {
    let swift = |rest| {
        spec(&[reader("event"), keyed("main", "TSwiftMapCompanionComputation", "event", "note", rest)])
    };
    let relaxed = swift("parameters = {allow_batching_with_relaxed_guarantees = %true}");
    assert_eq!(notes(start(&relaxed, handlers![tell_size]).push(events([(1, 1), (2, 1)]))), ["2 2"]);
    assert_fails(|| start(&swift(""), handlers![tell_size]), &["gives each row one parent"]);
}

#[test]
fn a_source_may_take_its_records_in_batches() {
    #[computation(id = "decoder", spec = false)]
    fn decode(records: Batch<Key>, mut out: PerRow<Output<Event>>) {
        for record in &records {
            out.of(record).emit(Event { key: record.key, time: records.len() as u64 });
        }
    }
    let spec = spec(&[source("decoder", "TSwiftOrderedSourceCompanionComputation", "event", TIMED)]);
    let mut test = start(&spec, handlers![decode]);
    assert_eq!(test.push([Key { key: 5 }, Key { key: 6 }]).output::<Event>(), events([(5, 2), (6, 2)]));
}
