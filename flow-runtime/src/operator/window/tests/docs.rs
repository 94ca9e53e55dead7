//! The code of `docs/windows.md`.

use crate::operator::tests::assert_shows;
use crate::testing::TestPipeline;
use crate::{Handlers, UnixTime};

#[test]
fn the_page_shows_this_code() {
    let code = concat!(include_str!("../../tests/minute_count.rs"), include_str!("docs.rs"));
    assert_shows(include_str!("../../../../../docs/windows.md"), code);
}

fn at(second: u64) -> UnixTime {
    UnixTime::from_secs(second)
}

mod counting {
    use flow_runtime::aggregate::Count;
    use flow_runtime::prelude::*;

    use super::{Handlers, TestPipeline, at};

    include!("../../tests/minute_count.rs");

    #[computation(id = "count")]
    fn on_late(request: Late<Request>, #[flow(stream = "missed")] mut out: Output<Request>) {
        out.emit(request.into_inner());
    }

    #[test]
    fn a_minute_takes_rows_until_the_watermark_reaches_its_end() {
        let request = |second| Request { time: at(second), page: "/" };
        let mut test = TestPipeline::new(Handlers::new().with(on_request).with(on_minute).with(on_late));
        test.push([request(60), request(129)]).push([request(61)]);
        assert_eq!((test.output::<Total>().len(), test.late_rows("request")), (0, 0));
        test.push([request(130)]).push([request(119)]).finish();
        let totals: Vec<_> =
            test.output::<Total>().iter().map(|it| (it.minute.as_secs(), it.views)).collect();
        assert_eq!(totals, [(60, 2), (120, 2)]);
        let missed: Vec<_> = test.output_of::<Request>("missed").iter().map(|it| it.time.as_secs()).collect();
        assert_eq!((missed, test.late_rows("request")), (vec![119], 1));
    }
}

mod bars {
    use flow_runtime::aggregate::{First, Last, Max, Sum};
    use flow_runtime::prelude::*;

    use super::{Handlers, TestPipeline};

    #[derive(FlowRow)]
    struct Trade {
        #[flow(event_time)]
        time: Timestamp,
        price: f64,
        shares: u64,
    }

    #[derive(FlowRow, Default, Merge)]
    struct Prices {
        open: First<f64>,
        close: Last<f64>,
        high: Max<f64>,
        volume: Sum<u64>,
    }

    #[computation(id = "bars", key = (), sliding = "200ms", every = "100ms")]
    fn on_trade(trade: Message<Trade>, mut prices: Window<Prices>) {
        prices.open.add(trade.time, trade.price);
        prices.close.add(trade.time, trade.price);
        prices.high.add(trade.price);
        prices.volume.add(trade.shares);
    }

    #[derive(FlowRow)]
    struct Bar {
        start: Timestamp,
        #[flow(flatten)]
        prices: Prices,
    }

    #[computation(id = "bars")]
    fn on_bar(bar: Closed<(), Prices>, mut out: Output<Bar>) {
        out.emit(Bar { start: bar.start(), prices: bar.into_inner() });
    }

    #[test]
    fn a_fraction_of_a_second_holds_exactly_its_rows_and_closes_with_the_next_second() {
        let mut test = TestPipeline::new(Handlers::new().with(on_trade).with(on_bar));
        let trades = [(5_100_000, 3.0), (5_099_999, 7.0), (5_950_000, 1.0)];
        test.push(trades.map(|(micros, price)| Trade {
            time: Timestamp::from_micros(micros),
            price,
            shares: 1,
        }));
        assert!(test.output::<Bar>().is_empty());
        let shown = |Bar { start, prices: it }: Bar| {
            (
                start.as_millis(),
                [it.open.get(), it.close.get(), it.high.get()].map(Option::unwrap),
                it.volume.get(),
            )
        };
        let bars: Vec<_> = test.advance_watermark(6).output::<Bar>().into_iter().map(shown).collect();
        assert_eq!(
            bars,
            [(4900, [7.0; 3], 1), (5000, [7.0, 3.0, 7.0], 2), (5100, [3.0; 3], 1), (5800, [1.0; 3], 1)]
        );
    }
}

mod days {
    use flow_runtime::aggregate::Count;
    use flow_runtime::prelude::*;

    use super::{Handlers, TestPipeline, at};

    #[derive(FlowRow)]
    struct Hour {
        #[flow(event_time)]
        time: UnixTime,
    }

    #[derive(FlowRow)]
    struct Day {
        start: Timestamp,
        hours: Count,
    }

    #[computation(id = "days", key = (), tumbling = "1d", zone = "America/New_York")]
    fn on_hour(_: Message<Hour>, mut hours: Window<Count>) {
        hours.add();
    }

    #[computation(id = "days")]
    fn on_day(day: Closed<(), Count>, mut out: Output<Day>) {
        out.emit(Day { start: day.start(), hours: *day });
    }

    #[test]
    fn the_days_of_a_year_start_at_local_midnight() {
        const NEW_YEAR: u64 = 1_704_085_200;
        let mut test = TestPipeline::new(Handlers::new().with(on_hour).with(on_day));
        test.push((0..366 * 24).map(|hour| Hour { time: at(NEW_YEAR + hour * 3600) })).finish();
        let days = test.output::<Day>();
        let odd = days.iter().filter(|day| day.hours.get() != 24).map(|day| (day.start, day.hours.get()));
        let expected =
            [(1_710_046_800, 23), (1_730_606_400, 25)].map(|(at, hours)| (Timestamp::from_secs(at), hours));
        assert_eq!((days.len(), odd.collect::<Vec<_>>()), (366, expected.into()));
    }
}
