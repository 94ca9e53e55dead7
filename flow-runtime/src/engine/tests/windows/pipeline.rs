//! A computation for each kind of window, all of which read one input.

use std::fmt::Write;

use fastrand::Rng;
use flow_core::spec::SpecSource;
use flow_core::yson;

use super::model::Outcome;
use crate::Handlers;
use crate::aggregate::Count;
use crate::engine::tests::Bench;
use crate::operator::Definition;
use crate::prelude::*;

/// Times are in milliseconds.
#[derive(FlowRow, Clone, Copy)]
pub(super) struct Event {
    #[flow(event_time, unit = "ms")]
    pub time: u64,
    pub key: u64,
    pub id: u64,
}

/// An event again, under another name for its key, and with the time of its parent.
#[derive(FlowRow)]
struct Echo {
    owner: u64,
    id: u64,
}

pub(super) const ECHO_ID: u64 = 1_000_000;

#[derive(FlowRow, Default, Merge)]
struct Seen {
    count: Count,
    ids: Vec<u64>,
}

impl Seen {
    fn add(&mut self, id: u64) {
        self.count.add();
        self.ids.push(id);
    }
}

#[derive(FlowRow)]
struct Contents {
    key: u64,
    start: u64,
    end: u64,
    ids: Vec<u64>,
}

#[derive(FlowRow)]
struct Missed {
    id: u64,
}

fn contents<K>(key: u64, window: &Closed<K, Seen>) -> Contents {
    assert_eq!(window.count.get(), window.ids.len() as u64);
    let mut ids = window.ids.clone();
    ids.sort_unstable();
    Contents { key, start: window.start().as_millis(), end: window.end().as_millis(), ids }
}

macro_rules! computations {
    ($($module:ident $id:tt $missed:tt [$($window:tt)*])*) => {
        $(mod $module {
            use super::*;

            #[computation(id = $id, key = key, $($window)*)]
            pub(super) fn on_event(event: Message<Event>, mut seen: Window<Seen>) {
                seen.add(event.id);
            }

            #[computation(id = $id)]
            pub(super) fn on_closed(window: Closed<u64, Seen>, #[flow(stream = $id)] mut out: Output<Contents>) {
                out.emit(contents(*window.key(), &window));
            }

            #[computation(id = $id)]
            pub(super) fn on_late(event: Late<Event>, #[flow(stream = $missed)] mut out: Output<Missed>) {
                out.emit(Missed { id: event.id });
            }
        })*

        /// The streams of each computation's windows and of its late rows.
        const OUTPUTS: &[[&str; 2]] = &[$([$id, $missed]),*];

        fn with_windows(handlers: Handlers) -> Handlers {
            handlers$(.with($module::on_event).with($module::on_closed).with($module::on_late))*
        }
    };
}

computations! {
    joined "joined" "joined_missed" [tumbling = "3s"]
    fine "fine" "fine_missed" [tumbling = "700ms"]
    zoned "zoned" "zoned_missed" [tumbling = "7s", zone = "Asia/Kolkata"]
    sliding "sliding" "sliding_missed" [sliding = "6s", every = "2s"]
    fine_sliding "fine_sliding" "fine_sliding_missed" [sliding = "1500ms", every = "300ms"]
    session "session" "session_missed" [session = "2s"]
    fine_session "fine_session" "fine_session_missed" [session = "900ms"]
}

#[computation(id = "echo")]
fn echo(event: Message<Event>, mut out: Output<Echo>) {
    out.emit(Echo { owner: event.key, id: event.id + ECHO_ID });
}

#[computation(id = "joined", key = owner)]
fn on_echo(echo: Message<Echo>, mut seen: Window<Seen>) {
    seen.add(echo.id);
}

#[computation(id = "chained", key = (), tumbling = "1s")]
fn on_window(
    #[flow(stream = "joined", stream = "fine_sliding", stream = "session")] window: Message<Contents>,
    mut seen: Window<Seen>,
) {
    seen.add(window.end);
}

#[computation(id = "chained")]
fn on_second(second: Closed<(), Seen>, #[flow(stream = "chained")] mut out: Output<Contents>) {
    out.emit(contents(0, &second));
}

#[derive(Clone)]
pub(super) struct Case {
    pub events: Vec<Event>,
    /// In seconds.
    pub bound: u64,
    pub step_rows: usize,
}

impl Case {
    /// Times are multiples of 100 ms, so that many are equal, or lie on a boundary or exactly a gap apart.
    pub(super) fn random(rng: &mut Rng, rows: usize) -> Self {
        let (mut now, keys, pace) = (1_700_000_000_000, rng.u64(1..6), rng.u64(2..9));
        let event = |id| {
            now += 100 * if rng.u8(..40) == 0 { rng.u64(..200) } else { rng.u64(..pace) };
            let behind = 100 * rng.choice([0, 0, 10, 40, 150]).map(|most| rng.u64(..=most)).unwrap();
            Event { time: now - behind, key: rng.u64(..keys), id }
        };
        let events = (0..rows as u64).map(event).collect();
        Self { events, bound: rng.u64(..4), step_rows: rng.choice([1, 2, 7, 40]).unwrap() }
    }

    pub(super) fn bench(&self) -> Bench {
        let handlers = with_windows(Handlers::new().with(echo).with(on_echo).with(on_window).with(on_second));
        self.bench_of(handlers, &[OUTPUTS.as_flattened(), &["chained"]].concat())
    }

    /// Each event, with the watermark in milliseconds that it arrives under.
    pub(super) fn arrivals(&self) -> Vec<(Event, u64)> {
        let (mut rows, mut latest) = (Vec::new(), self.events[0].time);
        for step in self.events.chunks(self.step_rows) {
            rows.extend(step.iter().map(|&event| (event, (latest / 1000 - self.bound) * 1000)));
            latest = step.iter().fold(latest, |latest, event| latest.max(event.time));
        }
        rows
    }

    /// Only a spec file can set the size of a step, so this is the printed spec with that added.
    pub(super) fn bench_of(&self, handlers: Handlers, outputs: &[&'static str]) -> Bench {
        let mut document = Definition::new(None, handlers.clone()).spec().0.unwrap().document;
        let mut set =
            |path: &str, value| *path.split('.').fold(&mut document, |it, key| it.entry(key)) = value;
        set("dynamic_spec.computations.event_reader.max_rows_per_batch", (self.step_rows as u64).into());
        set(
            "spec.computations.event_reader.watermark_strategy.watermark_generator.out_of_orderness_bound",
            format!("{}s", self.bound).into(),
        );
        let file = SpecSource::new("test.yson", yson::to_text(&document));
        let (pipeline, diagnostics) = Definition::new(Some(file), handlers).link().unwrap();
        assert!(diagnostics.is_empty(), "{diagnostics}");
        let bench = Bench::new(pipeline.unwrap(), outputs);
        bench.write("event/1.csv", &csv(&self.events));
        bench
    }
}

pub(super) fn csv(events: &[Event]) -> String {
    let mut text = "time,key,id\n".to_owned();
    events.iter().for_each(|Event { time, key, id }| writeln!(text, "{time},{key},{id}").unwrap());
    text
}

/// Each key's windows must have come in the order of their ends.
pub(super) fn outcome(bench: &Bench) -> Outcome {
    let number = |value: &serde_json::Value| value.as_u64().unwrap();
    let mut outcome = Outcome::default();
    for id in OUTPUTS.iter().map(|[id, _]| *id).chain(["chained"]) {
        let window = |row: &serde_json::Value| {
            let ids = row["ids"].as_array().unwrap().iter().map(number).collect();
            (number(&row["key"]), number(&row["end"]), number(&row["start"]), ids)
        };
        let mut windows: Vec<_> = bench.rows(id).iter().map(window).collect();
        windows.sort_by_key(|window| window.0);
        outcome.windows.insert(id, windows);
    }
    for &[id, missed] in OUTPUTS {
        let mut ids: Vec<_> = bench.rows(missed).iter().map(|row| number(&row["id"])).collect();
        ids.sort_unstable();
        outcome.missed.insert(id, ids);
    }
    outcome
}
