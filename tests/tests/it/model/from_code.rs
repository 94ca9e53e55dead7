//! Pipelines whose spec comes from their handlers. This package has a `pipeline.yson`, hence `spec = false`.

use std::time::Duration;

use flow_runtime::testing::TestComputation;

use super::*;

#[derive(FlowRow, Clone, Copy)]
struct Person<'a> {
    id: u64,
    name: &'a str,
    #[flow(event_time)]
    time: UnixTime,
}

#[derive(FlowRow, Clone, Copy)]
struct Auction {
    id: u64,
    seller: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    time: u64,
}

#[derive(FlowRow, Debug, PartialEq)]
struct SellerName {
    name: String,
}

#[derive(FlowRow, Debug, Default, PartialEq)]
struct Listed {
    auctions: Vec<u64>,
}

#[computation(id = "join", key = id, spec = false)]
fn on_person(person: Message<Person>, mut name: State<SellerName>, mut timers: Timers) {
    name.set(SellerName { name: person.name.to_owned() });
    timers.add(person.time + Duration::from_secs(10));
}

#[computation(id = "join", key = seller, spec = false)]
fn on_auction(auction: Message<Auction>, mut listed: State<Listed>) {
    assert_eq!(auction.meta().key().get::<u64>("id_or_seller").unwrap(), auction.seller);
    listed.get_or_default().auctions.push(auction.id);
}

#[computation(id = "join", spec = false)]
fn on_due(timer: Timer<u64>, name: State<SellerName>, listed: State<Listed>, mut out: Output<Note>) {
    let auctions = listed.get().map_or(&[][..], |listed| &listed.auctions);
    out.emit(note(format_args!("{} {} {auctions:?}", timer.key(), name.get().unwrap().name)));
}

fn person(id: u64, name: &str) -> Person<'_> {
    Person { id, name, time: UnixTime::from_secs(100) }
}

#[test]
fn keys_are_matched_by_position_and_not_by_name() {
    for (workers, handlers) in
        [(0, handlers![on_person, on_auction, on_due]), (3, handlers![on_due, on_auction, on_person])]
    {
        let mut test = TestPipeline::builder(handlers).workers(workers).start();
        test.push([person(1, "ann"), person(2, "bob")]);
        test.push([(2, 1), (1, 2), (7, 1)].map(|(id, seller)| Auction { id, seller, time: 105_999 }));
        assert_eq!((test.watermark("person").as_secs(), test.watermark("auction").as_secs()), (100, 101));
        assert_eq!(test.state_of::<Listed>("listed", 1), Some(Listed { auctions: vec![2, 7] }));
        assert_eq!(
            test.states_of::<u64, SellerName>("seller_name")[1],
            (2, SellerName { name: "bob".into() })
        );
        assert_eq!(test.timers::<u64>("join").iter().map(|timer| timer.key).sum::<u64>(), 3);

        // The timers wait for the auctions too, although only people set them.
        assert_eq!(notes(test.advance_watermark_of("person", 110)), [""; 0]);
        assert_eq!(notes(test.advance_watermark_of("auction", 110)), ["1 ann [2, 7]", "2 bob [1]"]);
    }
}

#[test]
fn one_batch_needs_no_spec() {
    let mut join = TestComputation::new(handlers![on_person, on_auction, on_due], "join");
    join.set_state(5, SellerName { name: "eve".into() });
    join.message(Auction { id: 9, seller: 5, time: 1000 }, 1).timer(5, 10).run();
    assert_eq!(join.output::<Note>(), [note("5 eve [9]")]);
    assert_fails(|| join.state::<Listed>((5, 6)), &["the key is (id_or_seller), and this has 2 values"]);
}

#[derive(FlowRow, Clone, Copy, Debug, PartialEq)]
enum Side {
    Buy,
    Sell,
}

#[derive(FlowRow, Clone, Copy)]
struct Trade<'a> {
    #[flow(column_type = "string", rename = "Ticker Symbol")]
    symbol: &'a str,
    side: Side,
    hash: Option<i16>,
    #[flow(event_time)]
    at: Timestamp,
}

fn trade(symbol: &str, millis: u64) -> Trade<'_> {
    Trade { symbol, side: Side::Sell, hash: None, at: Timestamp::from_millis(millis) }
}

#[test]
fn a_key_reads_as_a_tuple() {
    #[computation(id = "main", key = (symbol, side, hash), spec = false)]
    fn set(trade: Message<Trade>, mut timers: Timers) {
        timers.add(trade.at.into());
    }
    #[computation(id = "main", spec = false)]
    fn fire(timer: Timer<(&str, Side, Option<i16>)>, mut out: Output<Note>) {
        out.emit(note(format_args!("{:?} {}", timer.key(), timer.trigger())));
    }

    let mut test = TestPipeline::new(handlers![set, fire]);
    test.push([Trade { side: Side::Buy, hash: Some(-1), ..trade("a", 5900) }, trade("b", 6000)]).finish();
    assert_eq!(notes(&test), [r#"("a", Buy, Some(-1)) 5"#, r#"("b", Sell, None) 6"#]);
}

#[test]
fn the_empty_key_is_one_key_for_all_rows() {
    #[computation(id = "main", key = (), spec = false)]
    fn count(_: Message<Trade>, mut count: State<Count>, mut timers: Timers) {
        count.get_or_default().count += 1;
        timers.add(UnixTime::from_secs(60));
    }
    #[computation(id = "main", spec = false)]
    fn report(_: Timer<()>, count: State<Count>, mut out: Output<Note>) {
        out.emit(note(count.get().unwrap().count));
    }

    let mut test = TestPipeline::builder(handlers![count, report]).workers(3).start();
    test.push(["a", "b", "c"].map(|symbol| trade(symbol, 1000))).finish();
    assert_eq!((notes(&test), test.state::<Count>(())), (vec!["3".to_owned()], Some(Count { count: 3 })));
}

#[derive(FlowRow)]
struct Settled {
    #[flow(event_time, unit = "ns")]
    on: i64,
}

#[computation(id = "watch", spec = false)]
fn watch(settled: Message<Settled>, mut out: Output<Note>) {
    out.emit(note(settled.event_time()));
}

#[test]
fn maps_keep_the_order_and_an_emitted_time_replaces_the_parents() {
    #[computation(id = "settle", spec = false)]
    fn settle(trade: Message<Trade>, mut out: Output<Settled>) {
        out.emit(Settled { on: (trade.at + Duration::from_secs(7)).as_micros() as i64 * 1000 });
    }

    for workers in [0, 3] {
        let mut test = TestPipeline::builder(handlers![settle, watch]).workers(workers).start();
        test.push((1..9000).map(|second| trade("a", second * 1000 + 999)));
        assert!(notes(&test).into_iter().eq((8..9007).map(|second| second.to_string())));
    }
}

#[test]
fn a_maps_rows_have_one_order_and_the_same_ids_for_any_workers() {
    #[computation(id = "split", spec = false)]
    fn split(trade: Message<Trade>, #[flow(stream = "all")] mut all: Output<Key>, mut some: Output<Key>) {
        let key = trade.at.as_secs();
        (0..key % 3).for_each(|_| all.emit(Key { key }));
        if key % 700 < 5 {
            some.emit(Key { key });
        }
    }
    #[computation(id = "show", key = (), spec = false)]
    fn show(#[flow(stream = "all", stream = "key")] row: Message<Key>, mut out: Output<Note>) {
        out.emit(note(format_args!("{} {} {}", row.key, row.meta().stream(), row.meta().id())));
    }

    let shown = [0, 2, 5].map(|workers| {
        let mut test = TestPipeline::builder(handlers![split, show]).workers(workers).start();
        notes(test.push((1..9000).map(|second| trade("a", second * 1000))))
    });
    let expected = (1..9000_u64).flat_map(|key| {
        let all = (0..key % 3).map(move |_| format!("{key} all"));
        all.chain((key % 700 < 5).then(|| format!("{key} key")))
    });
    let (rows, ids): (Vec<_>, std::collections::BTreeSet<_>) =
        shown[0].iter().map(|it| it.rsplit_once(' ').unwrap()).unzip();
    assert!(expected.eq(rows.iter().copied()) && ids.len() == rows.len());
    assert!(shown[0] == shown[1] && shown[0] == shown[2]);
}

#[test]
fn a_table_calls_its_key_as_the_handler_that_looks_rows_up_does() {
    #[derive(FlowRow)]
    struct Seller {
        seller: u64,
    }
    #[computation(id = "join", key = id, spec = false)]
    fn ignore(_: Message<Person>) {}
    #[computation(id = "join", key = seller, spec = false)]
    fn find(_: Message<Auction>, name: Lookup<SellerName>, mut out: Output<Note>) {
        out.emit(note(&name.get().unwrap().name));
    }

    let table = [(Seller { seller: 4 }, SellerName { name: "ann".into() })];
    let mut test = TestPipeline::builder(handlers![ignore, find]).table(table).start();
    test.push([person(4, "other")]).push([Auction { id: 1, seller: 4, time: 1000 }]);
    assert_eq!(notes(&test), ["ann"]);
}

#[test]
fn a_record_gives_its_event_time_to_what_it_emits() {
    #[computation(id = "read", spec = false)]
    fn read(record: Record<Auction>, mut out: Output<Key>) {
        out.emit(Key { key: record.meta().event_time().as_secs() });
    }
    #[computation(id = "watch", spec = false)]
    fn watch(key: Message<Key>, mut out: Output<Note>) {
        out.emit(note(format_args!("{} {}", key.key, key.event_time())));
    }

    let mut test = TestPipeline::builder(handlers![read, watch]).keep_rejects().start();
    test.push_to("auction", [50_500, u64::MAX].map(|time| Auction { id: 1, seller: 1, time }));
    assert_eq!((notes(&test), test.watermark("key").as_secs()), (vec!["50 50".to_owned()], 46));
    assert!(matches!(&test.rejects()[..], [reason] if reason.contains("after the year 2100")));
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    limit: u64,
}

struct Greeting(String);

#[derive(serde::Deserialize)]
struct GreetingSettings {
    text: String,
}

impl FlowResource for Greeting {
    type Params = GreetingSettings;

    fn load(settings: GreetingSettings) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self(settings.text))
    }
}

#[computation(id = "greet", key = seller, spec = false)]
fn greet(
    _: Message<Auction>,
    limits: Params<Limits>,
    greeting: Resource<Greeting>,
    name: Lookup<SellerName>,
    mut count: State<Count>,
    mut out: Output<Note>,
) {
    count.get_or_default().count += 1;
    if count.get_or_default().count <= limits.limit {
        out.emit(note(format_args!("{} {}", greeting.0, name.get().unwrap().name)));
    }
}

#[test]
fn tables_and_resources_are_declared_by_use_and_settings_reach_them() {
    let test = TestPipeline::builder(handlers![greet])
        .table_of("/seller_name", [(1, SellerName { name: "ann".into() })]);
    let mut test = test.set("greet.limit=2").set("greeting.text=007").set("auction.out_of_order=1m").start();
    test.push([Auction { id: 1, seller: 1, time: 100_000 }; 3]);
    assert_eq!(notes(&test), ["007 ann"; 2]);
    assert_eq!(test.watermark("auction").as_secs(), 40);
}

#[test]
fn a_wrong_or_missing_setting_is_refused_with_the_right_one() {
    let start =
        |setting| TestPipeline::builder(handlers![greet]).set("greeting.text=hi").set(setting).start();
    assert_fails(|| start("greet.limt=2"), &["did you mean `greet.limit`?"]);
    assert_fails(|| start("other.size=2"), &["`auction.out_of_order`, `greet.limit` and `greeting.text`"]);
    assert_fails(|| start("auction.out_of_order=5"), &["`5` is not a duration"]);
    assert_fails(|| start("auction.out_of_order=5s"), &["`limit` is missing", "--set greet.limit=VALUE"]);
    assert_fails(|| start("greet.limit=many"), &["cannot read the parameters of `greet`", "many"]);
    assert_fails(|| start("limit=2"), &["NAME.KEY=VALUE"]);
}

#[test]
fn timers_may_set_timers_and_visits_may_emit() {
    #[computation(id = "main", key = id, spec = false)]
    fn begin(_: Message<Person>, mut count: State<Count>, mut timers: Timers) {
        count.set(Count { count: 0 });
        timers.add(UnixTime::from_secs(101));
    }
    #[computation(id = "main", spec = false)]
    fn tick(timer: Timer, mut count: State<Count>, mut timers: Timers) {
        count.get_or_default().count += 1;
        if timer.trigger().as_secs() < 103 {
            timers.add(timer.trigger() + Duration::from_secs(1));
        }
    }
    #[computation(id = "main", spec = false)]
    fn sweep(visit: Visit<u64>, count: State<Count>, mut out: Output<Note>) {
        out.emit(note(format_args!("{} {}", visit.key(), count.get().unwrap().count)));
    }

    let mut test = TestPipeline::new(handlers![begin, tick, sweep]);
    assert_eq!(notes(test.push([person(8, "ann")]).finish()), ["8 3"]);
}
