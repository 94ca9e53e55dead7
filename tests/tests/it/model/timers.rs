//! Timers, clocks and visits.

use std::time::Duration;

use super::*;

const TIMER: &str = "timer_streams = {timer = {}}";
const CHAINED: &str = "timer_streams = {timer = {streams = [event]}};
    streams_dependency = {timer = [event; timer]}; allow_timer_self_dependency = %true";

/// The row's key is the trigger.
#[computation(id = "main", spec = false)]
fn set_at_key(event: Message<Event>, mut timers: Timers) {
    timers.add(UnixTime::from_secs(event.key));
}

#[computation(id = "main", spec = false)]
fn tell_trigger(timer: Timer, mut out: Output<Note>) {
    out.emit(note(timer.trigger()));
}

#[test]
fn a_timer_set_by_a_timer_takes_its_place_in_order() {
    #[computation(id = "main", spec = false)]
    fn set_two(_: Message<Event>, mut timers: Timers) {
        [30, 10].into_iter().for_each(|trigger| timers.add(UnixTime::from_secs(trigger)));
    }
    #[computation(id = "main", spec = false)]
    fn set_between(timer: Timer, mut timers: Timers, mut out: Output<Note>) {
        out.emit(note(timer.trigger()));
        if timer.trigger().as_secs() == 10 {
            timers.add(UnixTime::from_secs(20));
        }
    }
    let test = || start(&simple(CHAINED), handlers![set_two, set_between]);
    assert_eq!(notes(test().push(events([(1, 1)])).advance_watermark(100)), ["10", "20", "30"]);
    assert_eq!(notes(test().push(events([(1, 1)])).finish()), ["10", "20", "30"]);
}

#[test]
fn an_endless_chain_of_timers_is_cut_at_the_end_of_input() {
    #[computation(id = "main", spec = false)]
    fn set_next(timer: Timer, mut timers: Timers, mut out: Output<Note>) {
        out.emit(note(timer.trigger()));
        timers.add(timer.trigger() + Duration::from_secs(1));
    }
    #[computation(id = "main", spec = false)]
    fn set_same(timer: Timer, mut timers: Timers, mut out: Output<Note>) {
        out.emit(note(timer.trigger()));
        timers.add(timer.trigger());
    }
    for handlers in [handlers![set_at_key, set_next], handlers![set_at_key, set_same]] {
        let fired = notes(start(&simple(CHAINED), handlers).push(events([(10, 1)])).finish()).len();
        assert!((1000..=1001).contains(&fired), "{fired} fired");
    }
}

#[test]
fn equal_timers_are_one_with_the_smaller_event_time() {
    let mut test = start(&simple(TIMER), handlers![set_at_key, tell_trigger]);
    test.push(events([(1, 1)])).clear_outputs().push(events([(50, 7), (50, 5), (50, 9)]));
    let timers: Vec<_> =
        test.timers::<Key>("main").iter().map(|it| (it.key.key, it.event_time.as_secs())).collect();
    assert_eq!(timers, [(50, 5)]);
    assert_eq!(test.advance_watermark(49).watermark("note").as_secs(), 5);
    assert_eq!(notes(test.advance_watermark(50)), ["50"]);
    assert_eq!(test.watermark("note").as_secs(), 50);
}

#[test]
fn a_timer_stream_may_keep_equal_timers() {
    let spec = simple("timer_streams = {timer = {deduplicate_equal_timestamps = %false}}");
    let mut test = start(&spec, handlers![set_at_key, tell_trigger]);
    assert_eq!(notes(test.push(events([(50, 7), (50, 5)])).finish()), ["50", "50"]);
}

#[test]
fn a_delay_holds_timers_back() {
    let spec = simple(r#"timer_streams = {timer = {streams_with_delays = {event = "5s"}}}"#);
    let mut test = start(&spec, handlers![set_at_key, tell_trigger]);
    assert_eq!(notes(test.push(events([(50, 1)])).advance_watermark(54)), [""; 0]);
    assert_eq!(notes(test.advance_watermark(55)), ["50"]);
}

#[test]
fn wall_clock_timers_follow_the_clock_and_not_the_watermark() {
    for time_type in ["current_time", "system_time"] {
        let spec = simple(&format!("timer_streams = {{timer = {{time_type = {time_type}}}}}"));
        let mut test =
            TestPipeline::builder(spec).handlers(handlers![set_at_key, tell_trigger]).now(40).start();
        test.push(events([(50, 1)])).advance_watermark(100).advance_clock(Duration::from_secs(9));
        assert_eq!(notes(&test), [""; 0], "{time_type}");
        assert_eq!(notes(test.advance_clock(Duration::from_secs(1))), ["50"], "{time_type}");
    }
}

#[test]
fn each_timer_stream_has_its_handler() {
    #[computation(id = "main", spec = false)]
    fn set_both(
        _: Message<Event>,
        #[flow(timer = "soon")] mut soon: Timers,
        #[flow(timer = "late")] mut late: Timers,
    ) {
        soon.add(UnixTime::from_secs(10));
        late.add(UnixTime::from_secs(20));
    }
    #[computation(id = "main", spec = false)]
    fn on_soon(#[flow(timer = "soon")] timer: Timer<Key>, mut out: Output<Note>) {
        out.emit(note(format_args!("soon {}", timer.key().key)));
    }
    #[computation(id = "main", spec = false)]
    fn on_late(#[flow(timer = "late")] timer: Timer, epoch: Epoch, mut out: Output<Note>) {
        out.emit(note(format_args!("{} {}", timer.meta().stream(), epoch.input_ended())));
    }
    let mut test =
        start(&simple("timer_streams = {late = {}; soon = {}}"), handlers![set_both, on_soon, on_late]);
    assert_eq!(notes(test.push(events([(7, 1)])).advance_watermark(15).finish()), ["soon 7", "late true"]);
}

#[test]
fn a_visitor_sweeps_the_keys_that_have_state() {
    #[computation(id = "main", spec = false)]
    fn count(_: Message<Event>, mut count: State<Count>) {
        count.get_or_default().count += 1;
    }
    #[computation(id = "main", spec = false)]
    fn expire(visit: Visit<Key>, mut count: State<Count>, mut out: Output<Note>) {
        out.emit(note(format_args!("{} {}", visit.key().key, count.take().unwrap().count)));
    }
    let rest = "key_visitor_streams = {sweep = {}}; streams_dependency = {note = [sweep]};
        parameters = {internal_states = [count]}";
    let dynamic = r#"computations = {main = {key_visitor_streams = {sweep = {period = "1m"}}}}"#;
    let spec = config(&[reader("event"), transform("main", "event", "note", rest)], "", dynamic);
    let mut test = start(&spec, handlers![count, expire]);
    assert_eq!(notes(test.push(events([(1, 1), (1, 2)]))), [""; 0]);
    assert_eq!(notes(test.advance_clock(Duration::from_secs(150))), ["1 2"]);
    assert_eq!(notes(test.push(events([(2, 3)])).finish()), ["1 2", "2 1"]);
    assert_eq!(test.states::<Key, Count>(), []);
}
