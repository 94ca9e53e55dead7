//! Windows of fractions of a second, in a chain, over two streams, and in a time zone.

use flow_runtime::Handlers;
use flow_runtime::aggregate::{Count, Distinct, First, Last, Sum, Top};
use flow_runtime::prelude::*;

pub fn all() -> Handlers {
    let chain = Handlers::new().with(on_trade).with(on_bar).with(rank).with(on_leaders);
    chain.with(join_trade).with(join_quote).with(on_burst).with(count_quote).with(on_day)
}

#[derive(FlowRow)]
pub struct Trade<'a> {
    #[flow(event_time, unit = "ms", out_of_order = "2s")]
    pub time: u64,
    pub symbol: &'a str,
    pub price: u64,
}

#[derive(FlowRow)]
pub struct Quote<'a> {
    #[flow(event_time, unit = "ms", out_of_order = "2s")]
    pub time: u64,
    pub ticker: &'a str,
    pub venue: &'a str,
}

#[derive(FlowRow, Default, Merge)]
struct Prices {
    open: First<u64>,
    close: Last<u64>,
    total: Sum<u64>,
}

#[derive(FlowRow)]
struct Bar<'a> {
    start: Timestamp,
    symbol: &'a str,
    open: Option<u64>,
    close: Option<u64>,
    total: u64,
}

#[computation(id = "bars", key = symbol, sliding = "900ms", every = "300ms")]
fn on_trade(trade: Message<Trade>, mut prices: Window<Prices>) {
    prices.open.add(Timestamp::from_millis(trade.time), trade.price);
    prices.close.add(Timestamp::from_millis(trade.time), trade.price);
    prices.total.add(trade.price);
}

#[computation(id = "bars")]
fn on_bar(bar: Closed<&str, Prices>, mut out: Output<Bar>) {
    let (open, close, total) = (bar.open.get(), bar.close.get(), bar.total.get());
    out.emit(Bar { start: bar.start(), symbol: bar.key(), open, close, total });
}

type Greatest = Top<(u64, String), 2>;

#[derive(FlowRow)]
struct Leaders {
    start: Timestamp,
    greatest: Vec<(u64, String)>,
}

#[computation(id = "rank", key = (), tumbling = "2s")]
fn rank(bar: Message<Bar>, mut greatest: Window<Greatest>) {
    greatest.add((bar.total, bar.symbol.to_owned()));
}

#[computation(id = "rank")]
fn on_leaders(greatest: Closed<(), Greatest>, mut out: Output<Leaders>) {
    out.emit(Leaders { start: greatest.start(), greatest: greatest.get().to_vec() });
}

#[derive(FlowRow, Default, Merge)]
struct Sides {
    trades: Count,
    venues: Distinct<String>,
}

#[derive(FlowRow)]
struct Span<'a> {
    key: &'a str,
    start: Timestamp,
    end: Timestamp,
    counts: Vec<u64>,
}

#[computation(id = "bursts", key = symbol, session = "250ms")]
fn join_trade(_: Message<Trade>, mut sides: Window<Sides>) {
    sides.trades.add();
}

#[computation(id = "bursts", key = ticker)]
fn join_quote(quote: Message<Quote>, mut sides: Window<Sides>) {
    sides.venues.add(quote.venue);
}

#[computation(id = "bursts")]
fn on_burst(sides: Closed<&str, Sides>, #[flow(stream = "burst")] mut out: Output<Span>) {
    let counts = vec![sides.trades.get(), sides.venues.get()];
    out.emit(Span { key: sides.key(), start: sides.start(), end: sides.end(), counts });
}

#[computation(id = "days", key = venue, tumbling = "1d", zone = "America/New_York")]
fn count_quote(_: Message<Quote>, mut quotes: Window<Count>) {
    quotes.add();
}

#[computation(id = "days")]
fn on_day(day: Closed<&str, Count>, #[flow(stream = "day")] mut out: Output<Span>) {
    out.emit(Span { key: day.key(), start: day.start(), end: day.end(), counts: vec![day.get()] });
}
