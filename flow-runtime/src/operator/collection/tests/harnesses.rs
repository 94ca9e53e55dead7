//! Names, spec files and `TestComputation`.

use std::collections::BTreeMap;

use flow_core::spec::SpecSource;
use flow_core::yson;

use crate::Handlers;
use crate::operator::Definition;
use crate::prelude::*;
use crate::testing::{TestComputation, TestPipeline};

#[derive(FlowRow, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Bid {
    #[flow(event_time, unit = "s")]
    time: u64,
    auction: u64,
}

#[computation(id = "bids", key = auction)]
fn on_bids(
    bids: Batch<Bid>,
    #[flow(ttl = "10s")] mut all: PerRow<ListState<Bid>>,
    mut by_bid: PerRow<MapState<Bid, Option<()>>>,
    mut units: PerRow<MapState<(), (String, Timestamp)>>,
    #[flow(ttl = "5s")] mut last: PerRow<State<Bid>>,
    mut timers: PerRow<Timers>,
) {
    for bid in &bids {
        all.of(bid).push((**bid).clone());
        by_bid.of(bid).insert((**bid).clone(), Some(()).filter(|()| bid.time > 100));
        units.of(bid).insert((), (String::new(), Timestamp::from_secs(bid.time)));
        last.of(bid).set((**bid).clone());
        timers.of(bid).add(UnixTime::from_secs(bid.time + 7));
    }
}

#[derive(FlowRow, Debug, PartialEq)]
struct Left {
    bids: u64,
}

#[computation(id = "bids")]
fn on_timer(_: Timer<u64>, all: ListState<Bid>, mut out: Output<Left>) {
    out.emit(Left { bids: all.len() as u64 });
}

#[computation(id = "bids")]
fn on_timer_with_another_ttl(_: Timer<u64>, #[flow(ttl = "1m")] _: ListState<Bid>) {}

#[computation(id = "bids")]
fn on_timer_with_another_type(_: Timer<u64>, #[flow(state = "bid_list")] _: MapState<u64, Bid>) {}

fn handlers() -> Handlers {
    Handlers::new().with(on_bids).with(on_timer)
}

fn bid(time: u64) -> Bid {
    Bid { time, auction: 1 }
}

#[test]
fn a_computation_shows_its_collections_and_not_the_timers_of_expiry() {
    let mut test = TestComputation::new(handlers(), "bids");
    test.message(bid(100), 100).message(bid(104), 104).run();
    assert_eq!(Vec::from_iter(test.timers::<u64>().iter().map(|it| it.trigger.as_secs())), [107, 111]);
    let by_bid = test.map_of::<Bid, Option<()>>("bid_map", 1_u64);
    assert_eq!(by_bid, BTreeMap::from([(bid(100), None), (bid(104), Some(()))]));
    assert_eq!(test.map_of::<(), (String, Timestamp)>("utf8_timestamp_map", 1_u64).len(), 1);
    assert_eq!(test.set_watermark(108).run().state::<Bid>(1_u64), Some(bid(104)));
    assert_eq!(test.set_watermark(111).timer(1_u64, 107).run().output::<Left>(), [Left { bids: 2 }]);
    assert_eq!((test.state::<Bid>(1_u64), test.list_of::<Bid>("bid_list", 1_u64)), (None, vec![bid(104)]));
}

#[test]
fn a_spec_file_gains_what_expiry_needs_and_then_stays_as_it_is() {
    let printed = |file: Option<&str>| {
        let file = file.map(|text| SpecSource::new("test.yson", text));
        Definition::new(file, handlers()).spec().0.unwrap().document
    };
    let mut document = printed(None);
    let whole = yson::to_text(&document);
    assert!(whole.contains("flow_expiry") && yson::to_text(&printed(Some(&whole))) == whole);
    let node = document.entry("spec").entry("computations").entry("bids");
    node.entry("timer_streams").as_map_mut().unwrap().remove("flow_expiry").unwrap();
    for key in ["streams_dependency", "allow_timer_self_dependency"] {
        node.as_map_mut().unwrap().remove(key).unwrap();
    }
    let mut test = TestPipeline::builder(&*yson::to_text(&document)).handlers(handlers()).start();
    test.push([bid(100), bid(104)]).advance_watermark(112);
    assert_eq!(test.output::<Left>(), [Left { bids: 2 }, Left { bids: 1 }]);
    assert_eq!(test.watermark("left").as_secs(), 112, "a timer of expiry holds no output back");
}

#[test]
fn handlers_that_disagree_about_a_state_are_both_named() {
    for (handlers, parts) in [
        (Handlers::new().with(on_timer_with_another_ttl), ["more than one `ttl`", "has `10s`", "has `1m`"]),
        (
            Handlers::new().with(on_timer_with_another_type),
            ["more than one Rust type", "`ListState` in `on_bids`", "`MapState`"],
        ),
    ] {
        let definition = Definition::new(None, handlers.with(on_bids));
        let (_, diagnostics) = definition.link().unwrap();
        let text = diagnostics.render(&definition.source(), false);
        assert!(diagnostics.iter().count() == 1 && parts.iter().all(|part| text.contains(part)), "{text}");
    }
}

#[computation(id = "recent", key = auction, ordered)]
fn in_order(bid: Message<Bid>, #[flow(ttl = "10s")] mut recent: ListState<u64>, mut out: Output<Left>) {
    recent.push(bid.time);
    out.emit(Left { bids: recent.len() as u64 });
}

#[test]
fn under_ordered_each_row_is_its_own_clock_however_the_watermark_moves() {
    let mut rng = fastrand::Rng::with_seed(3);
    let times: Vec<_> = (0..300).map(|row| 1000 + row - rng.u64(..20)).collect();
    let mut sorted = times.clone();
    sorted.sort_unstable();
    let recent = |row: usize| sorted[..=row].iter().filter(|&time| time + 10 > sorted[row]).count() as u64;
    let expected: Vec<_> = (0..sorted.len()).map(|row| Left { bids: recent(row) }).collect();
    for step in [1, 7, 300] {
        let mut test =
            TestPipeline::builder(Handlers::new().with(in_order)).set("bid.out_of_order=20s").start();
        times.chunks(step).for_each(|times| _ = test.push(times.iter().copied().map(bid)));
        assert_eq!(test.advance_watermark(1305).output::<Left>(), expected, "steps of {step}");
        assert_eq!(
            test.list_of::<u64>("uint64_list", 1_u64),
            sorted[sorted.partition_point(|&time| time <= 1295)..]
        );
    }
    let mut test = TestComputation::new(Handlers::new().with(in_order), "recent");
    times.iter().for_each(|&time| _ = test.message(bid(time), time));
    assert_eq!(test.run().output::<Left>(), expected);
}
