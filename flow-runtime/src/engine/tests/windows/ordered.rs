//! Ordered delivery against a model that sorts all of the input at once.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::pipeline::{Case, Event};
use super::run_through_crashes;
use crate::Handlers;
use crate::engine::tests::Bench;
use crate::engine::{Job, LateFate};
use crate::prelude::*;

/// An event again, with its exact time.
#[derive(FlowRow)]
struct Twin {
    #[flow(event_time)]
    time: Timestamp,
    owner: u64,
    id: u64,
}

/// An event again, with only the second of its parent.
#[derive(FlowRow)]
struct Coarse {
    key: u64,
    id: u64,
}

#[derive(FlowRow)]
struct Call {
    key: u64,
    text: String,
    message: String,
}

/// It shows in what order a key's state saw the calls, whatever the order of the output.
#[derive(FlowRow, Default)]
struct Calls {
    count: u64,
}

#[computation(id = "copy")]
fn copy(event: Message<Event>, mut twins: Output<Twin>, mut coarse: Output<Coarse>) {
    if event.id.is_multiple_of(2) {
        twins.emit(Twin { time: Timestamp::from_millis(event.time), owner: event.key, id: event.id });
    }
    if event.id.is_multiple_of(7) {
        coarse.emit(Coarse { key: event.key, id: event.id });
    }
}

fn call(key: u64, what: &str, message: String, calls: &mut State<'_, Calls>, epoch: Epoch<'_>) -> Call {
    let count = calls.get().map_or(0, |it| it.count);
    calls.set(Calls { count: count + 1 });
    let time = if epoch.input_ended() { 0 } else { epoch.watermark().as_secs() };
    Call { key, text: format!("{count}: {what} at {time}"), message }
}

/// The timer that a row sets: for a time that has passed, for its own second, or for a later one.
fn trigger_of(id: u64, second: u64) -> Option<u64> {
    id.is_multiple_of(3).then(|| second + id % 8 - 2)
}

/// The timer that a timer sets.
fn successor(trigger: u64) -> Option<u64> {
    trigger.is_multiple_of(4).then_some(trigger + 1 + trigger % 3)
}

macro_rules! computations {
    ($($module:ident $id:tt)*) => {$(mod $module {
        use super::*;

        #[computation(id = $id, key = owner, ordered = [twin])]
        pub(super) fn on_twin(
            twin: Message<Twin>, mut calls: State<Calls>, epoch: Epoch, #[flow(stream = $id)] mut out: Output<Call>,
        ) {
            out.emit(call(twin.owner, &format!("twin {}", twin.id), twin.meta().id(), &mut calls, epoch));
        }

        #[computation(id = $id, key = key)]
        pub(super) fn on_coarse(
            row: Message<Coarse>, mut calls: State<Calls>, epoch: Epoch, #[flow(stream = $id)] mut out: Output<Call>,
        ) {
            out.emit(call(row.key, &format!("coarse {}", row.id), row.meta().id(), &mut calls, epoch));
        }
    })*};
}

computations!(timed "timed" plain "plain");

#[computation(id = "plain", key = key)]
fn on_plain(
    event: Message<Event>,
    mut calls: State<Calls>,
    epoch: Epoch,
    #[flow(stream = "plain")] mut out: Output<Call>,
) {
    assert!(!event.is_late());
    out.emit(call(event.key, &format!("event {}", event.id), event.meta().id(), &mut calls, epoch));
}

#[computation(id = "plain")]
fn on_late(event: Late<Event>, #[flow(stream = "missed")] mut out: Output<Call>) {
    out.emit(Call { key: event.key, text: event.id.to_string(), message: event.meta().id() });
}

#[computation(id = "timed", key = key)]
fn on_timed(
    event: Message<Event>,
    mut calls: State<Calls>,
    mut timers: Timers,
    epoch: Epoch,
    #[flow(stream = "timed")] mut out: Output<Call>,
) {
    trigger_of(event.id, event.time / 1000).into_iter().for_each(|it| timers.add(UnixTime::from_secs(it)));
    out.emit(call(event.key, &format!("event {}", event.id), event.meta().id(), &mut calls, epoch));
}

#[computation(id = "timed")]
fn on_timer(
    timer: Timer<u64>,
    mut calls: State<Calls>,
    mut timers: Timers,
    epoch: Epoch,
    #[flow(stream = "timed")] mut out: Output<Call>,
) {
    let trigger = timer.trigger().as_secs();
    successor(trigger).into_iter().for_each(|it| timers.add(UnixTime::from_secs(it)));
    out.emit(call(*timer.key(), &format!("timer {trigger}"), timer.meta().id(), &mut calls, epoch));
}

#[computation(id = "windowed", key = key, ordered, sliding = "3s", every = "1500ms")]
fn on_pane(event: Message<Event>, mut ids: Window<Vec<u64>>) {
    ids.push(event.id);
}

#[computation(id = "windowed")]
fn on_window(ids: Closed<u64, Vec<u64>>, #[flow(stream = "windowed")] mut out: Output<Call>) {
    out.emit(Call {
        key: *ids.key(),
        text: format!("{} {:?}", ids.end().as_millis(), *ids),
        message: String::new(),
    });
}

/// What an ordered computation emits is never late for the next.
#[computation(id = "next", key = (), ordered)]
fn on_call(#[flow(stream = "timed", stream = "plain", stream = "windowed")] _: Message<Call>) {}

const OUTPUTS: [&str; 4] = ["timed", "plain", "windowed", "missed"];

fn bench(case: &Case) -> Bench {
    let handlers = Handlers::new().with(copy).with(on_plain).with(on_late).with(on_timed).with(on_timer);
    let handlers =
        handlers.with(timed::on_twin).with(timed::on_coarse).with(plain::on_twin).with(plain::on_coarse);
    case.bench_of(handlers.with(on_pane).with(on_window).with(on_call), &OUTPUTS)
}

/// The texts of each output and key, in order.
type Texts = BTreeMap<(&'static str, u64), Vec<String>>;

fn expected(case: &Case) -> Texts {
    let (mut texts, mut rows) = (Texts::new(), Vec::new());
    for (Event { time, key, id }, watermark) in case.arrivals() {
        if time < watermark {
            texts.entry(("missed", key)).or_default().push(id.to_string());
            continue;
        }
        // The listed stream goes first, and the others by name.
        rows.extend(id.is_multiple_of(2).then_some((time, 0, id, "twin", key)));
        rows.extend(id.is_multiple_of(7).then_some((time / 1000 * 1000, 1, id, "coarse", key)));
        rows.push((time, 2, id, "event", key));
    }
    rows.sort_unstable();
    let last_second = rows.last().unwrap().0 / 1000;
    // A timer that is after every row sees that the input has ended, unless the watermark reached it before that.
    let last_watermark = case.events.iter().map(|it| it.time / 1000).max().unwrap() - case.bound;
    assert!(last_watermark <= last_second);
    for key in rows.iter().map(|row| row.4).collect::<BTreeSet<_>>() {
        let own: Vec<_> = rows.iter().filter(|row| row.4 == key).collect();
        for output in ["timed", "plain"] {
            let (mut calls, mut timers) = (Vec::new(), BTreeSet::new());
            let mut seconds = own.chunk_by(|left, right| left.0 / 1000 == right.0 / 1000);
            loop {
                let rows = seconds.next();
                let second = rows.map_or(u64::MAX, |rows| rows[0].0 / 1000);
                while let Some(trigger) = timers.first().copied().filter(|&it| it <= second) {
                    timers.pop_first();
                    timers.extend(successor(trigger));
                    calls.push(format!(
                        "timer {trigger} at {}",
                        if trigger > last_second { 0 } else { trigger }
                    ));
                }
                let Some(rows) = rows else { break };
                for (_, _, id, stream, _) in rows {
                    timers
                        .extend(trigger_of(*id, second).filter(|_| (output, *stream) == ("timed", "event")));
                    calls.push(format!("{stream} {id} at {second}"));
                }
            }
            texts.insert(
                (output, key),
                (0..).zip(calls).map(|(count, call)| format!("{count}: {call}")).collect(),
            );
        }
        let mut windows = BTreeMap::<_, Vec<_>>::new();
        for (time, _, id, ..) in own.iter().filter(|row| row.3 == "event") {
            [1, 2]
                .into_iter()
                .for_each(|panes| windows.entry((time / 1500 + panes) * 1500).or_default().push(id));
        }
        texts.insert(("windowed", key), windows.iter().map(|(end, ids)| format!("{end} {ids:?}")).collect());
    }
    texts
}

#[track_caller]
fn assert_texts(bench: &Bench, expected: &Texts, what: &str) {
    let mut texts = Texts::new();
    for output in OUTPUTS {
        for row in bench.rows(output) {
            let text = row["text"].as_str().unwrap().to_owned();
            texts.entry((output, row["key"].as_u64().unwrap())).or_default().push(text);
        }
    }
    assert!(texts.keys().eq(expected.keys()), "{what}");
    for ((place, found), expected) in texts.iter().zip(expected.values()) {
        let same = found.iter().zip(expected).take_while(|(found, expected)| found == expected).count();
        assert_eq!(found.get(same), expected.get(same), "{what}: {place:?}");
    }
}

/// Returns how many rows were late.
fn agrees_with_the_model(case: &Case, seed: u64) -> usize {
    let (bench, expected, mut first) = (bench(case), expected(case), None);
    let missed =
        expected.iter().filter(|((output, _), _)| *output == "missed").map(|(_, ids)| ids.len()).sum();
    for workers in [0, 2, 5] {
        bench.forget_runs();
        let report = bench.run(Job { workers, ..bench.job() }).unwrap();
        assert_texts(&bench, &expected, &format!("seed {seed}, {workers} workers"));
        let rows = OUTPUTS.map(|output| bench.rows(output));
        assert!(
            rows == *first.get_or_insert_with(|| rows.clone()),
            "seed {seed}: the order depends on the workers"
        );
        for stream in report.streams.iter().filter(|it| it.name != "twin" && it.name != "coarse") {
            let late = stream.late.as_ref().map(|late| (late.fate, late.rows as usize));
            let counted = (stream.name == "event" && missed > 0).then_some((LateFate::MissedTurn, missed));
            assert_eq!(late, counted, "seed {seed}: {}", stream.name);
        }
        assert!(report.computations.iter().all(|it| it.waiting_rows.unwrap_or(0) == 0));
    }
    missed
}

#[test]
fn disordered_rows_and_their_timers_come_in_the_models_order_for_any_workers_and_steps() {
    let case = |seed| Case::random(&mut Rng::with_seed(seed), 10 + 12 * seed as usize);
    let missed: usize = (0..14).map(|seed| agrees_with_the_model(&case(seed), seed)).sum();
    assert!(missed > 50, "only {missed} rows were late");
}

/// Small rounds stay on one thread, and only many keys let calls grow long.
#[test]
fn rows_that_spread_over_threads_come_in_the_models_order() {
    let mut case = Case { step_rows: 1000, ..Case::random(&mut Rng::with_seed(78), 4000) };
    for event in &mut case.events {
        (event.time, event.key) =
            (1_700_000_000_000 + event.time % 1_700_000_000_000 / 3000 * 100, event.id * 7 % 61);
    }
    agrees_with_the_model(&case, 78);
}

#[test]
fn rows_within_the_bound_come_in_the_same_order_for_any_step() {
    let case = Case { bound: 20, ..Case::random(&mut Rng::with_seed(5), 200) };
    for step_rows in [1, 13, 1000] {
        assert_eq!(agrees_with_the_model(&Case { step_rows, ..case.clone() }, 5), 0);
    }
}

#[test]
fn crashes_with_changing_workers_change_no_row_and_no_message_id() {
    let mut crashes = 0;
    for seed in 200..204 {
        let mut rng = Rng::with_seed(seed);
        let case =
            Case { step_rows: rng.usize(3..8), bound: 2 + 4 * (seed % 3), ..Case::random(&mut rng, 60) };
        let bench = bench(&case);
        bench.run(bench.job()).unwrap();
        let undisturbed = OUTPUTS.map(|output| bench.rows(output));
        bench.forget_runs();
        crashes += run_through_crashes(&bench, 30, &mut rng);
        assert_texts(&bench, &expected(&case), &format!("seed {seed}"));
        assert!(OUTPUTS.map(|output| bench.rows(output)) == undisturbed, "seed {seed}");
    }
    assert!(crashes > 5, "only {crashes} runs crashed");
}
