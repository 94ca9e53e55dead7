//! The code of `docs/recipes.md`.

use super::assert_shows;
use crate::testing::TestPipeline;
use crate::{Handlers, UnixTime};

#[test]
fn the_page_shows_this_code() {
    assert_shows(include_str!("../../../../docs/recipes.md"), include_str!("recipes.rs"));
}

fn at(second: u64) -> UnixTime {
    UnixTime::from_secs(second)
}

mod as_of {
    use flow_runtime::prelude::*;

    use super::{Handlers, TestPipeline};

    #[derive(FlowRow)]
    struct Quote {
        #[flow(event_time, unit = "ms", out_of_order = "1s")]
        time: u64,
        symbol: u64,
        bid: u64,
    }

    #[derive(FlowRow)]
    struct Trade {
        #[flow(event_time, unit = "ms", out_of_order = "1s")]
        time: u64,
        symbol: u64,
        id: u64,
    }

    #[derive(FlowRow, Debug, PartialEq)]
    struct Priced {
        id: u64,
        bid: Option<u64>,
    }

    #[computation(id = "price", key = symbol, ordered = [quote, trade])]
    fn on_quote(quote: Message<Quote>, mut latest: State<Quote>) {
        latest.set(quote.into_inner());
    }

    #[computation(id = "price", key = symbol)]
    fn on_trade(trade: Message<Trade>, latest: State<Quote>, mut out: Output<Priced>) {
        out.emit(Priced { id: trade.id, bid: latest.get().map(|quote| quote.bid) });
    }

    #[test]
    fn a_trade_gets_the_quote_of_its_millisecond_whichever_arrives_first() {
        let mut test = TestPipeline::new(Handlers::new().with(on_quote).with(on_trade));
        let trades = [(9500, 1, 3), (9099, 1, 1), (9499, 1, 2), (9600, 2, 4)];
        test.push(trades.map(|(time, symbol, id)| Trade { time, symbol, id }));
        test.push([(9500, 20), (9100, 10), (9501, 30)].map(|(time, bid)| Quote { time, symbol: 1, bid }));
        assert_eq!(test.output::<Priced>(), []);
        let expected = [(1, None), (2, Some(10)), (3, Some(20)), (4, None)];
        assert_eq!(
            test.advance_watermark(10).output::<Priced>(),
            expected.map(|(id, bid)| Priced { id, bid })
        );
    }
}

mod interval {
    use flow_runtime::prelude::*;

    use super::{Handlers, TestPipeline, at};

    #[derive(FlowRow)]
    struct View {
        #[flow(event_time, out_of_order = "1h")]
        time: UnixTime,
        user: u64,
    }

    #[derive(FlowRow)]
    struct Click {
        #[flow(event_time, out_of_order = "1h")]
        time: UnixTime,
        user: u64,
    }

    #[derive(FlowRow, Debug, PartialEq)]
    struct Credit {
        viewed: UnixTime,
        clicked: UnixTime,
    }

    #[computation(id = "credit", key = user, ordered = [view, click])]
    fn on_view(view: Message<View>, #[flow(ttl = "10m")] mut views: ListState<View>) {
        views.push(view.into_inner());
    }

    #[computation(id = "credit", key = user)]
    fn on_click(click: Message<Click>, #[flow(ttl = "10m")] views: ListState<View>, mut out: Output<Credit>) {
        for view in views.iter() {
            out.emit(Credit { viewed: view.time, clicked: click.time });
        }
    }

    #[test]
    fn a_click_meets_the_views_that_are_less_than_ten_minutes_before_it() {
        let mut test = TestPipeline::new(Handlers::new().with(on_view).with(on_click));
        test.push([1600, 999, 1599, 2300].map(|second| Click { time: at(second), user: 1 }));
        let views = [(1600, 1), (1000, 1), (1500, 2), (1601, 1)];
        test.push(views.map(|(second, user)| View { time: at(second), user })).finish();
        let credit = |(viewed, clicked)| Credit { viewed: at(viewed), clicked: at(clicked) };
        assert_eq!(test.output::<Credit>(), [(1000, 1599), (1600, 1600)].map(credit));
    }
}

mod join {
    use flow_runtime::prelude::*;

    use super::{Handlers, TestPipeline, at};

    #[derive(FlowRow)]
    struct Person<'a> {
        #[flow(event_time)]
        time: UnixTime,
        id: u64,
        name: &'a str,
    }

    #[derive(FlowRow)]
    struct Auction {
        #[flow(event_time)]
        time: UnixTime,
        id: u64,
        seller: u64,
    }

    #[derive(FlowRow, Debug, PartialEq)]
    struct Debut<'a> {
        name: &'a str,
        auction: u64,
    }

    #[derive(FlowRow, Default)]
    struct Sides {
        name: Option<String>,
        auctions: Vec<u64>,
    }

    #[computation(id = "debuts", key = id, tumbling = "1h")]
    fn on_person(person: Message<Person>, mut sides: Window<Sides>) {
        sides.name = Some(person.name.to_owned());
    }

    #[computation(id = "debuts", key = seller)]
    fn on_auction(auction: Message<Auction>, mut sides: Window<Sides>) {
        sides.auctions.push(auction.id);
    }

    #[computation(id = "debuts")]
    fn on_hour(sides: Closed<u64, Sides>, mut out: Output<Debut>) {
        let Some(name) = &sides.name else { return };
        for &auction in &sides.auctions {
            out.emit(Debut { name, auction });
        }
    }

    #[test]
    fn a_window_waits_for_both_streams() {
        let mut test = TestPipeline::new(Handlers::new().with(on_person).with(on_auction).with(on_hour));
        let auction = |second, id, seller| Auction { time: at(second), id, seller };
        test.push([auction(10, 1, 7), auction(20, 2, 8), auction(30, 3, 7), auction(3600, 4, 7)]);
        test.push([Person { time: at(3599), id: 7, name: "seven" }]).finish();
        assert_eq!(test.output::<Debut>(), [1, 3].map(|auction| Debut { name: "seven", auction }));
    }
}

mod deduplication {
    use flow_runtime::prelude::*;

    use super::{Handlers, TestPipeline};

    #[derive(FlowRow)]
    struct Payment {
        #[flow(event_time)]
        time: UnixTime,
        account: u64,
        id: u64,
    }

    #[computation(id = "unique", key = account)]
    fn on_payment(
        payment: Message<Payment>,
        #[flow(state = "seen", ttl = "24h")] mut seen: MapState<u64, ()>,
        #[flow(stream = "unique")] mut out: Output<Payment>,
    ) {
        if !seen.contains_key(&payment.id) {
            seen.insert(payment.id, ());
            out.emit(payment.into_inner());
        }
    }

    #[test]
    fn a_payment_is_dropped_for_a_day_after_its_first_copy() {
        let mut test = TestPipeline::new(Handlers::new().with(on_payment));
        for (time, account, id) in
            [(100, 1, 7), (100, 2, 7), (200, 1, 8), (86_499, 1, 7), (86_500, 1, 7), (86_500, 1, 8)]
        {
            test.advance_watermark(time).push([Payment { time: UnixTime::from_secs(time), account, id }]);
        }
        let unique =
            test.output_of::<Payment>("unique").into_iter().map(|it| (it.time.as_secs(), it.account, it.id));
        assert_eq!(Vec::from_iter(unique), [(100, 1, 7), (100, 2, 7), (200, 1, 8), (86_500, 1, 7)]);
    }
}

mod top {
    use flow_runtime::aggregate::{Count, Top};
    use flow_runtime::prelude::*;

    use super::{Handlers, TestPipeline, at};

    include!("minute_count.rs");

    #[derive(FlowRow)]
    struct Ranked<'a> {
        minute: Timestamp,
        rank: u64,
        page: &'a str,
        views: u64,
    }

    type Leaders = Top<(u64, String), 3>;

    #[computation(id = "rank", key = (), tumbling = "1m")]
    fn on_total(total: Message<Total>, mut leaders: Window<Leaders>) {
        leaders.add((total.views, total.page.to_owned()));
    }

    #[computation(id = "rank")]
    fn on_leaders(leaders: Closed<(), Leaders>, mut out: Output<Ranked>) {
        for (rank, (views, page)) in (1..).zip(leaders.get()) {
            out.emit(Ranked { minute: leaders.start(), rank, page, views: *views });
        }
    }

    #[test]
    fn the_top_three_of_a_minute_come_as_it_closes() {
        let handlers = Handlers::new().with(on_request).with(on_minute).with(on_total).with(on_leaders);
        let mut test = TestPipeline::new(handlers);
        test.push("a b b c c c d d d d".split(' ').map(|page| Request { time: at(70), page }));
        let ranked = test.advance_watermark(120).output::<Ranked>();
        let ranked: Vec<_> =
            ranked.iter().map(|it| (it.minute.as_secs(), it.rank, it.page, it.views)).collect();
        assert_eq!(ranked, [(60, 1, "d", 4), (60, 2, "c", 3), (60, 3, "b", 2)]);
    }
}

mod failures {
    use std::time::Duration;

    use flow_runtime::prelude::*;

    use super::{Handlers, TestPipeline, at};

    #[derive(FlowRow)]
    struct Failure<'a> {
        #[flow(event_time)]
        time: UnixTime,
        client: &'a str,
    }

    #[derive(FlowRow, Debug, PartialEq)]
    struct Alert<'a> {
        time: UnixTime,
        client: &'a str,
    }

    #[computation(id = "alerts", key = client, sliding = "1m", every = "1s")]
    fn on_failure(failure: Message<Failure>, mut times: Window<Vec<UnixTime>>) {
        times.push(failure.time);
    }

    #[computation(id = "alerts")]
    fn on_minute(times: Closed<&str, Vec<UnixTime>>, mut out: Output<Alert>) {
        let last_second = UnixTime::from(times.end() - Duration::from_secs(1));
        if times.get(4) == Some(&last_second) {
            out.emit(Alert { time: last_second, client: times.key() });
        }
    }

    #[test]
    fn the_fifth_failure_within_a_minute_gives_one_alert() {
        let mut test = TestPipeline::new(Handlers::new().with(on_failure).with(on_minute));
        let clients = [
            ("slow", &[100, 115, 130, 145, 160][..]),
            ("disordered", &[159, 100, 115, 130, 145]),
            ("bursts", &[500, 500, 500, 500, 500, 500, 501, 502, 900, 901, 902, 903, 904]),
        ];
        let failures = |(client, seconds): (&'static str, &'static [u64])| {
            seconds.iter().map(move |&second| Failure { time: at(second), client })
        };
        test.push(clients.into_iter().flat_map(failures)).finish();
        let expected = [(159, "disordered"), (500, "bursts"), (904, "bursts")];
        assert_eq!(
            test.output::<Alert>(),
            expected.map(|(second, client)| Alert { time: at(second), client })
        );
    }
}
