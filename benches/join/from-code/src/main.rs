//! Wait Click Join with no spec file, to be timed against the example that has one. It takes the same arguments.

use std::time::Duration;

use flow_runtime::prelude::*;

/// A page was served.
#[derive(FlowRow)]
struct Hit<'a> {
    #[flow(column_type = "string")]
    hit_id: &'a str,
    #[flow(event_time, out_of_order = "10s")]
    hit_time: UnixTime,
    #[flow(column_type = "string")]
    hit_payload: &'a str,
}

/// Someone saw a hit, or clicked on it.
#[derive(FlowRow)]
struct Action<'a> {
    #[flow(column_type = "string")]
    hit_id: &'a str,
    hit_time: UnixTime,
    is_click: bool,
    #[flow(event_time, out_of_order = "10s")]
    action_time: UnixTime,
}

/// A hit that was shown. Without a click, `click_time` is 0.
#[derive(FlowRow)]
struct JoinedAction<'a> {
    #[flow(column_type = "string")]
    hit_id: &'a str,
    hit_time: UnixTime,
    is_click: bool,
    show_time: UnixTime,
    click_time: UnixTime,
    #[flow(column_type = "string")]
    hit_payload: &'a str,
}

/// What has arrived for a hit so far.
#[derive(FlowRow, Default)]
#[flow(state = "/join-state")]
struct Pending {
    #[flow(column_type = "string")]
    hit_payload: Option<String>,
    show_time: Option<UnixTime>,
    click_time: Option<UnixTime>,
}

const WAIT_FOR_ACTIONS: Duration = Duration::from_secs(10);

#[computation(id = "join", key = (hit_id, hit_time))]
fn on_hit(hit: Message<Hit>, mut state: State<Pending>, mut timers: Timers) {
    let deadline = hit.hit_time + WAIT_FOR_ACTIONS;
    if hit.event_time() < deadline && !hit.is_late() {
        state.get_or_default().hit_payload = Some(hit.hit_payload.to_owned());
        timers.add_with(deadline, TimerOptions::new().event_time(hit.hit_time));
    }
}

#[computation(id = "join", key = (hit_id, hit_time))]
fn on_action(action: Message<Action>, mut state: State<Pending>, mut timers: Timers) {
    let deadline = action.hit_time + WAIT_FOR_ACTIONS;
    if action.event_time() < deadline && !action.is_late() {
        let pending = state.get_or_default();
        let time = if action.is_click { &mut pending.click_time } else { &mut pending.show_time };
        *time = Some(action.action_time);
        timers.add_with(deadline, TimerOptions::new().event_time(action.hit_time));
    }
}

#[computation(id = "join")]
fn on_deadline(timer: Timer<(&str, UnixTime)>, mut state: State<Pending>, mut out: Output<JoinedAction>) {
    let Some(Pending { hit_payload: Some(payload), show_time, click_time }) = state.take() else { return };
    let (show_time, click_time) = (show_time.unwrap_or_default(), click_time.unwrap_or_default());
    if show_time.as_secs() != 0 {
        let &(hit_id, hit_time) = timer.key();
        let is_click = click_time.as_secs() != 0;
        out.emit(JoinedAction { hit_id, hit_time, is_click, show_time, click_time, hit_payload: &payload });
    }
}

flow_runtime::main!();
