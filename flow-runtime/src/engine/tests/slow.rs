//! Slow handlers: they run side by side, and a step of theirs is cut for checkpoints and stops with no change in results.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use flow_core::key::farm_fingerprint;

use super::Bench;
use super::pipeline::{self, START, csv, mix};
use crate::engine::graph::Plan;
use crate::engine::{Job, Monitor, Phase};
use crate::operator::{Definition, Handlers, Pipeline};
use crate::prelude::*;
use crate::system::lock;

const WORKERS: usize = 3;
/// What a step has by default.
const STEP_ROWS: u64 = 1000;

type StopCondition = Box<dyn Fn(u64, &Monitor) -> bool + Send + Sync>;

/// What a test tells the handlers of one run, and learns from them.
#[derive(Default)]
struct Control {
    delay: Duration,
    /// It is asked after each row that reaches `fold`, with the number of those.
    should_stop: Option<StopCondition>,
    monitor: Arc<Monitor>,
    calls: AtomicU64,
    in_flight: AtomicU64,
    peak: AtomicU64,
    folded: AtomicU64,
    calls_after_stop: AtomicU64,
}

static CONTROL: LazyLock<Mutex<Arc<Control>>> = LazyLock::new(Mutex::default);

impl Control {
    fn begin_call() -> Arc<Self> {
        let control = lock(&CONTROL).clone();
        control.calls.fetch_add(1, SeqCst);
        control.calls_after_stop.fetch_add(control.monitor.is_stopping().into(), SeqCst);
        control.peak.fetch_max(control.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        control
    }

    fn block() {
        let control = Self::begin_call();
        thread::sleep(control.delay);
        control.in_flight.fetch_sub(1, SeqCst);
    }

    async fn wait() {
        let control = Self::begin_call();
        match control.delay {
            Duration::ZERO => tokio::task::yield_now().await,
            delay => tokio::time::sleep(delay).await,
        }
        control.in_flight.fetch_sub(1, SeqCst);
    }

    fn run(self, bench: &Bench) -> Arc<Self> {
        static ONE_RUN: Mutex<()> = Mutex::new(());
        let (_alone, control) = (lock(&ONE_RUN), Arc::new(self));
        *lock(&CONTROL) = control.clone();
        let job = Job { workers: WORKERS, checkpoint_interval: Some(Duration::ZERO), ..bench.durable_job() };
        crate::engine::run(&bench.pipeline, job, &control.monitor).unwrap();
        control
    }
}

#[derive(FlowRow)]
struct Event {
    key: u64,
    #[flow(event_time, out_of_order = "2s")]
    time: UnixTime,
    value: u64,
}

#[derive(FlowRow)]
struct Answer {
    key: u64,
    #[flow(event_time, out_of_order = "2s")]
    time: UnixTime,
    parent: String,
}

fn answer(event: &Event, parent: crate::Meta<'_>, mut out: Output<Answer>) {
    (0..event.value % 3)
        .for_each(|_| out.emit(Answer { key: event.key, time: event.time, parent: parent.id() }));
}

#[computation(id = "ask", spec = false)]
fn block_in_map(event: Message<Event>, out: Output<Answer>) {
    Control::block();
    answer(&event, event.meta(), out);
}

#[computation(id = "ask", spec = false, key = key)]
fn block_with_state(event: Message<Event>, mut digest: State<Digest>, out: Output<Answer>) {
    Control::block();
    digest.get_or_default().value += event.value;
    answer(&Event { value: digest.get_or_default().value, ..*event }, event.meta(), out);
}

#[computation(id = "ask", spec = false)]
fn block_in_source(event: Record<Event>, out: Output<Answer>) {
    Control::block();
    answer(&event, event.meta(), out);
}

#[computation(id = "ask", spec = false, concurrency = 3)]
async fn wait_in_map(event: Message<Event>, out: Output<Answer>) {
    Control::wait().await;
    answer(&event, event.meta(), out);
}

#[computation(id = "ask", spec = false, concurrency = 3)]
async fn wait_in_source(event: Record<Event>, out: Output<Answer>) {
    Control::wait().await;
    answer(&event, event.meta(), out);
}

#[derive(FlowRow, Default)]
struct Digest {
    value: u64,
}

#[derive(FlowRow)]
struct Folded {
    key: u64,
    digest: u64,
}

/// Any change in order, ids, watermarks or the times at which timers fire shows in what it emits.
#[computation(id = "fold", spec = false, key = key)]
fn fold(answer: Message<Answer>, epoch: Epoch, mut digest: State<Digest>, mut timers: Timers) {
    let (digest, ids) = (digest.get_or_default(), answer.meta().id() + &answer.parent);
    digest.value = mix(digest.value, [farm_fingerprint(ids.as_bytes()), epoch.watermark().as_secs()]);
    timers.add(answer.time + Duration::from_secs(1));
    let control = lock(&CONTROL).clone();
    let folded = control.folded.fetch_add(1, SeqCst) + 1;
    if control.should_stop.as_ref().is_some_and(|should_stop| should_stop(folded, &control.monitor)) {
        control.monitor.stop();
    }
}

#[computation(id = "fold", spec = false)]
fn on_timer(timer: Timer<u64>, mut digest: State<Digest>, mut out: Output<Folded>) {
    let digest = digest.get_or_default();
    digest.value = mix(digest.value, [farm_fingerprint(timer.meta().id().as_bytes()), 0]);
    out.emit(Folded { key: *timer.key(), digest: digest.value });
}

/// With this, no step may be cut.
#[computation(id = "whole", spec = false)]
fn on_answers(_: Batch<Answer>) {}

fn linked(handlers: Handlers) -> Pipeline {
    let (pipeline, diagnostics) = Definition::new(None, handlers).link().unwrap();
    pipeline.unwrap_or_else(|| panic!("{diagnostics}"))
}

/// Two files with more than a step each, in which some rows are late.
fn bench(handlers: Handlers) -> Bench {
    let (bench, mut rng) =
        (Bench::new(linked(handlers.with(fold).with(on_timer)), &["folded"]), Rng::with_seed(1));
    let source = bench.pipeline.spec.computations.iter().find(|it| it.kind.is_source()).unwrap();
    for file in 0..2 {
        let event = |row| pipeline::Event {
            key: rng.u64(..40),
            time: START + row / 50 - rng.u64(..4),
            value: rng.u64(..9),
        };
        let events: Vec<_> = (0..STEP_ROWS + 300).map(event).collect();
        bench.write(&format!("{}/{file}.csv", source.outputs[0]), &csv(&events));
    }
    bench
}

fn is_cut_without_changing_results(handlers: Handlers) {
    let whole = bench(handlers.clone().with(on_answers));
    assert_eq!(Control::default().run(&whole).calls.load(SeqCst), 2 * (STEP_ROWS + 300));

    let bench = bench(handlers);
    let has_progress = |_, monitor: &Monitor| {
        let report = monitor.report();
        report.inputs.iter().any(|it| it.rows > 20) && report.checkpoint.is_some_and(|it| it.number > 2)
    };
    let delay = Duration::from_millis(40);
    let slow = Control { delay, should_stop: Some(Box::new(has_progress)), ..Control::default() }.run(&bench);
    assert_eq!(slow.monitor.report().phase, Phase::Stopped);
    assert!(slow.calls.load(SeqCst) < STEP_ROWS, "no report or checkpoint came within the first step");
    assert!(slow.calls_after_stop.load(SeqCst) < 50, "the stop waited for many calls");
    assert_eq!(slow.peak.load(SeqCst), WORKERS as u64);

    for rows in [1, 7, 100, 300, 2, 150] {
        Control { should_stop: Some(Box::new(move |folded, _| folded >= rows)), ..Control::default() }
            .run(&bench);
    }
    assert_eq!(Control::default().run(&bench).monitor.report().phase, Phase::Finished);
    assert!(whole.rows("folded").len() > 100);
    assert!(bench.rows("folded") == whole.rows("folded"));
}

#[test]
fn a_blocking_map_is_cut() {
    is_cut_without_changing_results(Handlers::new().with(block_in_map));
}

#[test]
fn a_blocking_handler_with_state_is_cut() {
    is_cut_without_changing_results(Handlers::new().with(block_with_state));
}

#[test]
fn a_blocking_source_is_cut() {
    is_cut_without_changing_results(Handlers::new().with(block_in_source));
}

#[test]
fn an_async_map_is_cut() {
    is_cut_without_changing_results(Handlers::new().with(wait_in_map));
}

#[test]
fn an_async_source_is_cut() {
    is_cut_without_changing_results(Handlers::new().with(wait_in_source));
}

#[test]
fn a_step_stays_whole_where_a_cut_would_change_results() {
    #[computation(id = "fold", spec = false, key = key)]
    fn rejoin(_: Message<Event>) {}

    #[computation(id = "fold", spec = false, key = key)]
    fn join_another_input(_: Message<Digested>) {}

    #[derive(FlowRow)]
    struct Digested {
        key: u64,
        #[flow(event_time)]
        time: UnixTime,
    }

    let may_cut = |handlers: Handlers| {
        let plan = Plan::new(&linked(handlers.with(block_in_map).with(fold).with(on_timer)), 1).unwrap();
        plan.may_cut_steps_of(plan.streams[plan.stream("event").unwrap()].producer.unwrap())
    };
    assert!(may_cut(Handlers::new()));
    assert!(may_cut(Handlers::new().with(join_another_input)));
    assert!(!may_cut(Handlers::new().with(rejoin)));
    assert!(!may_cut(Handlers::new().with(on_answers)));
}
