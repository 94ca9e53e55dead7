//! Maps, lists and expiry, in the order of arrival and in that of event time.

use std::time::Duration;

use flow_runtime::Handlers;
use flow_runtime::prelude::*;

use crate::windows::{Quote, Trade};

pub fn all() -> Handlers {
    Handlers::new().with(keep).with(keep_recent).with(look_again).with(drop_copies)
}

#[derive(FlowRow)]
struct Contents<'a> {
    symbol: &'a str,
    time: u64,
    counts: Vec<(u64, u64)>,
    prices: Vec<u64>,
    previous: Option<u64>,
}

fn contents<'a>(
    symbol: &'a str,
    time: u64,
    counts: &MapState<u64, u64>,
    prices: &ListState<u64>,
) -> Contents<'a> {
    let counts = counts.into_iter().map(|(&key, &count)| (key, count)).collect();
    Contents { symbol, time, counts, prices: prices.into_iter().copied().collect(), previous: None }
}

#[computation(id = "keep", key = symbol)]
fn keep(
    trade: Message<Trade>,
    mut counts: MapState<u64, u64>,
    mut prices: ListState<u64>,
    #[flow(stream = "kept")] mut out: Output<Contents>,
) {
    *counts.get_or_default(trade.price % 7) += 1;
    counts.remove(&(trade.time % 11));
    prices.push(trade.price);
    match trade.price % 8 {
        0 => prices.clear(),
        1..4 => _ = prices.pop_front(),
        _ => {}
    }
    out.emit(contents(trade.symbol, trade.time, &counts, &prices));
}

#[derive(FlowRow)]
struct Previous {
    price: u64,
}

/// Under `ordered`, what has expired does not depend on when the watermark moves.
#[computation(id = "recent", key = symbol, ordered)]
fn keep_recent(
    trade: Message<Trade>,
    #[flow(state = "counts", ttl = "2s")] mut counts: MapState<u64, u64>,
    #[flow(state = "prices", ttl = "3s")] mut prices: ListState<u64>,
    #[flow(ttl = "1s")] mut previous: State<Previous>,
    mut timers: Timers,
    #[flow(stream = "recent")] mut out: Output<Contents>,
) {
    *counts.get_or_default(trade.price % 7) += 1;
    prices.push(trade.price);
    let contents = contents(trade.symbol, trade.time, &counts, &prices);
    out.emit(Contents { previous: previous.get().map(|it| it.price), ..contents });
    previous.set(Previous { price: trade.price });
    timers.add(trade.event_time() + Duration::from_secs(2));
}

#[computation(id = "recent")]
fn look_again(
    timer: Timer<&str>,
    #[flow(state = "counts")] counts: MapState<u64, u64>,
    #[flow(state = "prices")] prices: ListState<u64>,
    #[flow(stream = "recent")] mut out: Output<Contents>,
) {
    out.emit(contents(timer.key(), timer.trigger().as_secs(), &counts, &prices));
}

/// The copies of a row are far closer together than the `ttl`.
#[computation(id = "unique", key = ticker)]
fn drop_copies(
    quote: Message<Quote>,
    #[flow(state = "seen", ttl = "4s")] mut seen: MapState<u64, ()>,
    #[flow(stream = "unique")] mut out: Output<Quote>,
) {
    if seen.insert(quote.time / 1000, ()).is_none() {
        out.emit(quote.into_inner());
    }
}
