//! The harnesses' own behaviour, and what they say to a test that is wrong.

use flow_runtime::testing::TestComputation;

use super::*;

#[computation(id = "main", spec = false)]
fn on_event(event: Message<Event>, mut count: State<Count>, mut timers: Timers, mut out: Output<Note>) {
    count.get_or_default().count += 1;
    timers.add(UnixTime::from_secs(50));
    out.emit(note(format_args!("message {}", event.key)));
}

#[computation(id = "main", spec = false)]
fn on_timer(timer: Timer<Key>, mut out: Output<Note>) {
    out.emit(note(format_args!("timer {} {}", timer.key().key, timer.event_time())));
}

#[computation(id = "main", spec = false)]
fn on_visit(visit: Visit<Key>, epoch: Epoch, mut out: Output<Note>) {
    out.emit(note(format_args!("visit {} {}", visit.key().key, epoch.now())));
}

fn main_spec() -> String {
    simple(
        "timer_streams = {timer = {}}; key_visitor_streams = {sweep = {}};
         streams_dependency = {note = [event; timer; sweep]}; parameters = {internal_states = [count]}",
    )
}

fn computation() -> TestComputation {
    TestComputation::with_handlers(main_spec(), "main", handlers![on_event, on_timer, on_visit])
}

fn pipeline() -> TestPipeline {
    start(&main_spec(), handlers![on_event, on_timer, on_visit])
}

#[test]
fn a_batch_has_messages_then_timers_then_visits() {
    let mut main = computation();
    main.set_now(77).visit_in("sweep", Key { key: 1 }).timer_in("timer", Key { key: 2 }, 50, 40);
    main.message(Event { key: 3, time: 0 }, 10).run();
    assert_eq!(main.output::<Note>(), ["message 3", "timer 2 40", "visit 1 77"].map(note));
}

#[test]
fn a_run_shows_each_timer_and_keeps_only_state() {
    let (mut main, event) = (computation(), Event { key: 1, time: 0 });
    main.set_state(event, Count { count: 5 }).message(event, 10).message(event, 11).run();
    assert_eq!(
        main.timers::<Key>().iter().map(|timer| timer.event_time.as_secs()).collect::<Vec<_>>(),
        [10, 11]
    );
    main.run();
    assert_eq!((main.output::<Note>(), main.timers::<Key>()), (vec![], vec![]));
    assert_eq!(main.state(event), Some(Count { count: 7 }));
}

#[test]
fn a_wrong_name_gets_the_right_one() {
    assert_fails(|| pipeline().output_of::<Note>("notes"), &["no stream `notes`; did you mean `note`?"]);
    assert_fails(
        || pipeline().push_to("clicks", events([])).now(),
        &["no source `clicks`, only `event_reader_queue`"],
    );
    assert_fails(|| pipeline().output::<AnyRow>(), &["does not say which stream", "`event` and `note`"]);
    assert_fails(|| pipeline().timers::<Key>("mian"), &["no computation `mian`"]);
}

#[test]
fn a_row_that_does_not_fit_is_refused() {
    assert_fails(|| pipeline().push([Key { key: 1 }]).now(), &["cannot push", "column `time`"]);
    assert_fails(|| pipeline().state::<Count>(note("")), &["this is no key", "column `key`"]);
    assert_fails(|| _ = computation().set_state(Key { key: 1 }, note("")), &["no value of `count`"]);
    assert_fails(|| pipeline().finish().push(events([(1, 1)])).now(), &["after `finish`"]);
}

#[test]
fn a_large_push_arrives_whole_and_in_order() {
    let rows: Vec<_> = (1..=30_000).map(|time| Event { key: 1, time }).collect();
    let mut test = pipeline();
    test.push(events([])).push(rows.iter().copied());
    assert_eq!(test.output::<Event>(), rows);
    assert_eq!(test.state(Key { key: 1 }), Some(Count { count: 30_000 }));
}
