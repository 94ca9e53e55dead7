//! A pipeline whose output shows any change in order, lateness or timing.
//!
//! `left` and `right` go to `window`, whose timers emit summaries, which `fold` regroups by another key. In a cycle,
//! `window` also asks `responder` about some rows. Every stage mixes all that it sees into a digest.

use std::fmt::Write;

use fastrand::Rng;

use super::{Bench, checked, source, transform};
use crate::operator::Handlers;
use crate::prelude::*;

pub(super) const START: u64 = 1_700_000_000;

#[derive(FlowRow, Clone, Copy, Debug)]
pub(super) struct Event {
    pub key: u64,
    pub time: u64,
    pub value: u64,
}

#[derive(FlowRow)]
struct Summary {
    group: u64,
    value: u64,
}

#[derive(FlowRow)]
struct Request {
    group: u64,
    key: u64,
    time: u64,
}

#[derive(FlowRow)]
struct Folded {
    group: u64,
    digest: u64,
    id: String,
}

#[derive(FlowRow, Default)]
#[flow(state = "digest")]
struct Digest {
    value: u64,
    links: u64,
    /// Makes checkpoints large enough to be compacted.
    padding: String,
}

#[derive(serde::Deserialize)]
struct Window {
    padding: usize,
}

pub(super) fn mix(digest: u64, values: [u64; 2]) -> u64 {
    values.iter().fold(digest, |digest, value| {
        (digest ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23) | 1 << 40
    })
}

/// The rows that the source of `right` emits for a record, each with whether it is distributed.
pub(super) fn expand(event: Event) -> Vec<(Event, bool)> {
    match event.value % 7 {
        0 => vec![],
        1 => vec![(event, false)],
        2 => vec![
            (event, false),
            (Event { key: event.key + 1, ..event }, true),
            (Event { time: event.time + 2, ..event }, true),
        ],
        _ => vec![(event, true)],
    }
}

pub(super) fn deadline(time: u64) -> u64 {
    time / 10 * 10 + 10
}

/// The timer that a firing one sets: a later one, or one that is due already.
pub(super) fn next_timer(digest: u64, links: u64, trigger: u64) -> Option<u64> {
    [Some(trigger + 5), Some(trigger - 1), None, None][digest as usize % 4].filter(|_| links < 2)
}

#[computation(id = "right_reader", spec = false)]
fn on_record(record: Record<Event>, #[flow(stream = "right")] mut out: Output<Event>) {
    expand(*record)
        .into_iter()
        .for_each(|(event, is_sent)| out.emit_with(event, EmitOptions::new().distribute(is_sent)));
}

#[computation(id = "right_reader", spec = false)]
fn on_records(records: Batch<Event>, #[flow(stream = "right")] mut out: PerRow<Output<Event>>) {
    for record in &records {
        for (event, is_sent) in expand(**record) {
            out.of(record).emit_with(event, EmitOptions::new().distribute(is_sent));
        }
    }
}

fn absorb(event: &Message<Event>, window: &Window, state: &mut State<Digest>) {
    let digest = state.get_or_default();
    digest.value = mix(digest.value, [event.value, event.is_late().into()]);
    digest.padding = "x".repeat(window.padding);
}

#[computation(id = "window", spec = false)]
fn on_event(
    #[flow(stream = "left", stream = "right")] event: Message<Event>,
    window: Params<Window>,
    mut state: State<Digest>,
    mut timers: Timers,
) {
    absorb(&event, &window, &mut state);
    timers.add(UnixTime::from_secs(deadline(event.time)));
}

#[computation(id = "window", spec = false)]
fn on_event_in_cycle(
    #[flow(stream = "left", stream = "right")] event: Message<Event>,
    window: Params<Window>,
    mut state: State<Digest>,
    mut timers: Timers,
    mut out: Output<Request>,
) {
    absorb(&event, &window, &mut state);
    timers.add(UnixTime::from_secs(deadline(event.time)));
    if event.value.is_multiple_of(3) {
        out.emit(Request { group: event.value % 4, key: event.key, time: event.time });
    }
}

#[computation(id = "responder", spec = false)]
fn on_request(
    request: Message<Request>,
    mut state: State<Digest>,
    #[flow(stream = "echo")] mut out: Output<Event>,
) {
    let digest = state.get_or_default();
    digest.value = mix(digest.value, [request.key, request.is_late().into()]);
    out.emit(Event { key: request.key, time: request.time, value: digest.value });
}

#[computation(id = "window", spec = false)]
fn on_echo(#[flow(stream = "echo")] event: Message<Event>, window: Params<Window>, mut state: State<Digest>) {
    absorb(&event, &window, &mut state);
}

#[computation(id = "window", spec = false)]
fn on_deadline(timer: Timer, mut state: State<Digest>, mut timers: Timers, mut out: Output<Summary>) {
    let Some(digest) = state.get_mut() else { return };
    digest.value = mix(digest.value, [timer.trigger().as_secs(), timer.event_time().as_secs()]);
    out.emit(Summary { group: digest.value % 5, value: digest.value });
    digest.links += 1;
    match next_timer(digest.value, digest.links - 1, timer.trigger().as_secs()) {
        Some(trigger) => timers.add(UnixTime::from_secs(trigger)),
        None => state.clear(),
    }
}

fn fold(summary: &Message<Summary>, batch: usize, mut state: State<Digest>, mut out: Output<Folded>) {
    let digest = state.get_or_default();
    digest.value = mix(digest.value, [summary.value, 2 * batch as u64 + u64::from(summary.is_late())]);
    out.emit(Folded { group: summary.group, digest: digest.value, id: summary.meta().id() });
}

#[computation(id = "fold", spec = false)]
fn on_summary(summary: Message<Summary>, state: State<Digest>, out: Output<Folded>) {
    fold(&summary, 0, state, out);
}

#[computation(id = "fold", spec = false)]
fn on_summaries(batch: Batch<Summary>, mut state: PerRow<State<Digest>>, mut out: PerRow<Output<Folded>>) {
    batch.iter().for_each(|summary| fold(summary, batch.len(), state.of(summary), out.of(summary)));
}

#[derive(Debug)]
pub(super) struct Case {
    /// The files of `left` and of `right`, in the order of their names.
    pub files: [Vec<Vec<Event>>; 2],
    pub bounds: [u64; 2],
    pub batch_rows: [usize; 2],
    pub has_batch_handlers: bool,
    pub has_cycle: bool,
    pub padding: usize,
}

impl Case {
    /// Times rise with jitter, and now and then jump back by more than any bound.
    pub(super) fn random(rng: &mut Rng, rows: usize) -> Self {
        let (keys, span) = (rng.choice([3, 40, 5000]).unwrap(), rng.choice([20, 300]).unwrap());
        let mut files = || {
            let (count, overlap) = (rng.choice([1, 1, 2, 3, 5, 23]).unwrap(), rng.bool());
            let mut files = vec![Vec::new(); count];
            for row in 0..rows {
                let back = if rng.u8(..20) == 0 { rng.u64(..60) } else { rng.u64(..6) };
                let time = START + (row * span / rows) as u64 - back;
                let file = if overlap { rng.usize(..count) } else { row * count / rows };
                files[file].push(Event { key: rng.u64(..keys), time, value: rng.u64(..1000) });
            }
            rng.shuffle(&mut files);
            files
        };
        let files = [files(), files()];
        let sizes = if rows > 1000 { [100, 1000, 5000] } else { [1, 7, 64] };
        Self {
            files,
            bounds: [rng.u64(..8), rng.u64(..8)],
            batch_rows: [rng.choice(sizes).unwrap(), rng.choice(sizes).unwrap()],
            has_batch_handlers: rng.u8(..3) == 0,
            has_cycle: rng.u8(..3) == 0,
            padding: 0,
        }
    }

    pub(super) fn bench(&self) -> Bench {
        let bound = |side: usize| {
            format!("watermark_generator = {{out_of_orderness_bound = \"{}s\"}}", self.bounds[side])
        };
        let states = format!("parameters = {{internal_states = [digest]; padding = {}}}", self.padding);
        let timers = "timer_streams = {timer = {}}; allow_timer_self_dependency = %true";
        let mut spec = source("left", false, &bound(0)) + &source("right", true, &bound(1));
        let mut handlers = Handlers::new().with(on_deadline);
        // Consumers come first, so that the order of the spec is no help to the engine.
        spec += &transform(
            "fold",
            "group",
            &format!("input_stream_ids = [summary]; output_stream_ids = [folded]; {states}"),
        );
        let streams = if self.has_cycle {
            spec += &transform(
                "responder",
                "group",
                &format!("input_stream_ids = [request]; output_stream_ids = [echo]; {states}"),
            );
            handlers = handlers.with(on_event_in_cycle).with(on_request).with(on_echo);
            "input_stream_ids = [left; right; echo]; output_stream_ids = [summary; request];
             streams_dependency = {request = [left; right]; summary = [timer]; timer = [left; right; echo; timer]}"
        } else {
            handlers = handlers.with(on_event);
            "input_stream_ids = [left; right]; output_stream_ids = [summary];
             streams_dependency = {summary = [timer]; timer = [left; right; timer]}"
        };
        spec += &transform("window", "key", &format!("{streams}; {timers}; {states}"));
        handlers = match self.has_batch_handlers {
            true => handlers.with(on_records).with(on_summaries),
            false => handlers.with(on_record).with(on_summary),
        };
        let [left, right] = self.batch_rows;
        let dynamic = format!(
            "left_reader = {{max_rows_per_batch = {left}}}; right_reader = {{max_rows_per_batch = {right}}}"
        );
        let bench = Bench::new(checked(&spec, &dynamic, handlers), &["folded"]);
        for (side, files) in ["left", "right"].iter().zip(&self.files) {
            for (number, events) in files.iter().enumerate() {
                bench.write(&format!("{side}/{number:03}.csv"), &csv(events));
            }
        }
        bench
    }
}

pub(super) fn csv(events: &[Event]) -> String {
    let mut text = "key,time,value\n".to_owned();
    events.iter().for_each(|Event { key, time, value }| writeln!(text, "{key},{time},{value}").unwrap());
    text
}

/// The group, digest and id of each row of `folded`: by group, and in their order within it.
pub(super) fn folded(bench: &Bench) -> Vec<(u64, u64, String)> {
    let number = |value: &serde_json::Value| value.as_u64().unwrap();
    let rows = bench.rows("folded");
    let mut rows: Vec<_> =
        rows.iter().map(|it| (number(&it["group"]), number(&it["digest"]), it["id"].to_string())).collect();
    rows.sort_by_key(|&(group, ..)| group);
    rows
}
