//! What handlers take for the present.

use super::batches::Out;
use super::*;
use crate::prelude::*;

#[computation(id = "clock", spec = false)]
fn tell_time(_: Timer, epoch: Epoch, mut out: Output<Out>) {
    out.emit(Out { text: &epoch.now().as_secs().to_string() });
}

#[computation(id = "clock", spec = false)]
fn ignore(_: Message<batches::Text>) {}

#[test]
fn a_wall_clock_timer_never_fires_before_now_though_this_machines_clock_is_behind() {
    let now = |time_type: &str, trigger: u64| {
        let spec = format!(
            "{TRANSFORM} input_stream_ids = [a]; output_stream_ids = [out];
             timer_streams = {{timer = {{time_type = {time_type}}}}}"
        );
        let request = request("clock", &spec, &[("a", "text: utf8"), ("out", "text: utf8")]);
        let handlers = Handlers::new().with(tell_time).with(ignore);
        let lines = run(handlers, &request.timer("timer", "x", Some(trigger))).unwrap();
        lines[0].strip_prefix("t0 -> 1: ").unwrap().parse::<u64>().unwrap()
    };
    let (past, future) = (1_000_000_000, 4_000_000_000);
    assert_eq!([now("current_time", future), now("system_time", future)], [future; 2]);
    for time in [now("current_time", past), now("event_time", future)] {
        assert!(past < time && time < future);
    }
}
