//! Windows beside the rest of the handler API, in both harnesses and with a spec file.

use std::time::Duration;

use crate::Handlers;
use crate::aggregate::{Count, Sum};
use crate::prelude::*;
use crate::testing::TestPipeline;

#[derive(FlowRow)]
struct Click {
    #[flow(event_time)]
    time: UnixTime,
    user: u64,
}

fn click(second: u64) -> Click {
    Click { time: UnixTime::from_secs(second), user: 1 }
}

#[derive(FlowRow, Debug, PartialEq)]
struct Span {
    start: u64,
    end: u64,
    clicks: u64,
}

#[computation(id = "spans", key = user, session = "10s")]
fn in_session(_: Message<Click>, mut clicks: Window<Count>) {
    clicks.add();
}

#[computation(id = "spans", key = user, sliding = "20s", every = "10s")]
fn in_sliding(_: Message<Click>, mut clicks: Window<Count>) {
    clicks.add();
}

#[computation(id = "spans")]
fn on_closed(window: Closed<u64, Count>, mut out: Output<Span>) {
    out.emit(Span { start: window.start().as_secs(), end: window.end().as_secs(), clicks: window.get() });
}

#[test]
fn a_session_sets_a_timer_when_it_opens_and_again_only_if_it_has_grown() {
    let handlers = Handlers::new().with(in_session).with(on_closed);
    let mut test = TestPipeline::builder(handlers).computation("spans");
    let triggers = |test: &crate::testing::TestComputation| {
        test.timers::<u64>().iter().map(|timer| timer.trigger.as_secs()).collect::<Vec<_>>()
    };
    [100, 105, 108, 118].into_iter().for_each(|second| _ = test.message(click(second), second));
    assert_eq!(triggers(test.run()), [111]);
    assert_eq!(triggers(test.timer(1_u64, 111).run()), [129]);
    assert_eq!(test.output::<Span>(), []);
    let emitted = test.timer(1_u64, 129).timer(1_u64, 129).run().emitted::<Span>();
    let emitted: Vec<_> = emitted.into_iter().map(|it| (it.row, it.event_time.as_secs())).collect();
    assert_eq!(emitted, [(Span { start: 100, end: 128, clicks: 4 }, 128)]);
}

#[test]
fn the_end_of_the_input_closes_more_windows_than_a_chain_of_timers_may_have_links() {
    let builder = TestPipeline::builder(Handlers::new().with(in_sliding).with(on_closed));
    let mut test = builder.set("click.out_of_order=1w").start();
    let spans = test.push((0..1500).rev().map(|number| click(5 + 10 * number))).finish().output::<Span>();
    assert_eq!(spans.len(), 1501);
    assert_eq!(spans[..2], [Span { start: 0, end: 10, clicks: 1 }, Span { start: 0, end: 20, clicks: 2 }]);
}

#[derive(FlowRow, Default)]
struct Sessions {
    count: u64,
}

#[computation(id = "spans")]
fn remember(window: Closed<u64, Count>, mut sessions: State<Sessions>, mut timers: Timers) {
    sessions.get_or_default().count += 1;
    timers.add(UnixTime::from(window.end()) + Duration::from_secs(100));
}

#[computation(id = "spans")]
fn forget(timer: Timer<u64>, mut sessions: State<Sessions>, mut out: Output<Span>) {
    if let Some(Sessions { count }) = sessions.take() {
        out.emit(Span { start: 0, end: timer.trigger().as_secs(), clicks: count });
    }
}

/// It says nothing of windows, and calls its state and its timers by names that the code does not have.
const SPEC: &str = r#"{spec = {
    computations = {
        reader = {
            computation_class_name = "NYT::NFlow::TSwiftPassthroughOrderedSourceComputation";
            source_streams = {queue = {source_class_name = "NYT::NFlow::TQueueSource"}};
            output_stream_ids = [click];
            watermark_strategy = {event_timestamp_assigner = {column = time}};
        };
        spans = {
            computation_class_name = "NYT::NFlow::NCompanion::TTransformCompanionComputation";
            group_by_schema = [{name = hash; expression = "farm_hash(user)"; type = uint64; required = %true};
                               {name = user; type = uint64; required = %true}];
            input_stream_ids = [click];
            output_stream_ids = [span];
            timer_streams = {expiry = {}};
            streams_dependency = {span = [expiry]};
            parameters = {internal_states = [so_far]};
            required_resource_ids = {CompanionManager = {}};
        };
    };
    resources = {CompanionManager = {resource_class_name = "NYT::NFlow::NCompanion::TCompanionManager"}};
}}"#;

#[test]
fn a_closed_window_can_use_state_and_timers_with_and_without_a_spec_file() {
    let handlers = Handlers::new().with(in_session).with(remember).with(forget);
    for mut test in
        [TestPipeline::new(handlers.clone()), TestPipeline::builder(SPEC).handlers(handlers).start()]
    {
        test.push([100, 150, 155].map(click)).advance_watermark(200);
        assert_eq!(test.state::<Sessions>(1_u64).unwrap().count, 2);
        assert_eq!(test.advance_watermark(210).output::<Span>(), [Span { start: 0, end: 210, clicks: 2 }]);
    }
}

#[computation(id = "spans", key = user, tumbling = "1m")]
fn picky(click: Message<Click>, mut clicks: Window<Count>) -> Result<(), Reject> {
    if click.time.as_secs() % 2 == 1 {
        return Err(Reject::new(format!("odd {}", click.time)));
    }
    clicks.add();
    Ok(())
}

#[computation(id = "spans")]
fn reject_late(click: Late<Click>) -> Result<(), Reject> {
    Err(Reject::new(format!("late {}", click.time)))
}

#[test]
fn late_rows_keep_their_place_among_the_others_and_can_be_rejected() {
    let handlers = Handlers::new().with(picky).with(reject_late).with(on_closed);
    let mut test = TestPipeline::builder(handlers).keep_rejects().start();
    test.push([click(130)]).push([10, 121, 20, 30, 122, 123, 40].map(click)).finish();
    let rejects = test.rejects();
    let expected = ["late 10", "odd 121", "late 20", "late 30", "odd 123", "late 40"];
    assert!(
        rejects.len() == 6 && rejects.iter().zip(expected).all(|(it, end)| it.ends_with(end)),
        "{rejects:?}"
    );
    assert_eq!(
        (test.output::<Span>(), test.late_rows("click")),
        (vec![Span { start: 120, end: 180, clicks: 2 }], 4)
    );
}

#[computation(id = "sum", key = user, tumbling = "1m")]
fn overflowing(_: Message<Click>, mut sum: Window<Sum<u8>>) {
    sum.add(200);
}

#[computation(id = "sum")]
fn on_sum(_: Closed<u64, Sum<u8>>) {}

#[test]
#[should_panic(expected = "key: {")]
fn an_overflow_fails_the_run_and_names_the_key() {
    TestPipeline::new(Handlers::new().with(overflowing).with(on_sum)).push([1, 2].map(click));
}

/// A program from before there were windows has these names for types of its own.
mod own_names {
    use super::{Click, Handlers, TestPipeline, click};
    use crate::prelude::*;

    #[derive(FlowRow, Default)]
    struct Count {
        clicks: u64,
    }

    #[derive(FlowRow, Debug, PartialEq)]
    struct Closed {
        clicks: u64,
    }

    type Window<'a> = State<'a, Count>;
    type Late<'a> = Message<'a, Click>;

    trait Merge {
        fn merge(&mut self, clicks: u64);
    }

    impl Merge for Count {
        fn merge(&mut self, clicks: u64) {
            self.clicks += clicks;
        }
    }

    #[computation(id = "own", key = user)]
    fn on_click(_: Late, mut window: Window, mut out: Output<Closed>) {
        window.get_or_default().merge(2);
        out.emit(Closed { clicks: window.get_or_default().clicks });
    }

    #[test]
    fn they_mean_what_they_did() {
        let mut test = TestPipeline::new(Handlers::new().with(on_click));
        assert_eq!(test.push([1, 2].map(click)).output::<Closed>(), [2, 4].map(|clicks| Closed { clicks }));
    }
}
