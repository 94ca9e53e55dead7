//! Ordered delivery of two streams and of timers, whose rows then go into a window.

use std::time::Duration;

use flow_runtime::Handlers;
use flow_runtime::aggregate::Count;
use flow_runtime::prelude::*;

use crate::windows::{Quote, Trade};

pub fn all() -> Handlers {
    Handlers::new().with(on_trade).with(on_quote).with(on_timer).with(count_step).with(on_second)
}

/// Each row tells what came before it, so any other order gives other rows.
#[derive(FlowRow)]
struct Step<'a> {
    symbol: &'a str,
    number: u64,
    what: &'a str,
    event_time: UnixTime,
}

#[derive(FlowRow, Default)]
struct Trail {
    steps: u64,
}

fn step(symbol: &str, what: &str, event_time: UnixTime, mut trail: State<Trail>, mut out: Output<Step>) {
    let trail = trail.get_or_default();
    trail.steps += 1;
    out.emit(Step { symbol, number: trail.steps, what, event_time });
}

#[computation(id = "trail", key = symbol, ordered = [trade, quote])]
fn on_trade(trade: Message<Trade>, trail: State<Trail>, mut timers: Timers, out: Output<Step>) {
    timers.add(trade.event_time() + Duration::from_secs(trade.price % 3));
    step(trade.symbol, &format!("trade {}", trade.time), trade.event_time(), trail, out);
}

#[computation(id = "trail", key = ticker)]
fn on_quote(quote: Message<Quote>, trail: State<Trail>, out: Output<Step>) {
    step(quote.ticker, &format!("quote {}", quote.time), quote.event_time(), trail, out);
}

#[computation(id = "trail")]
fn on_timer(timer: Timer<&str>, trail: State<Trail>, mut timers: Timers, out: Output<Step>) {
    if timer.trigger().as_secs().is_multiple_of(2) {
        timers.add(timer.trigger() + Duration::from_secs(3));
    }
    step(timer.key(), &format!("timer {}", timer.trigger().as_secs()), timer.event_time(), trail, out);
}

#[derive(FlowRow)]
struct Pace {
    second: Timestamp,
    steps: u64,
}

#[computation(id = "pace", key = (), tumbling = "1s")]
fn count_step(_: Message<Step>, mut steps: Window<Count>) {
    steps.add();
}

#[computation(id = "pace")]
fn on_second(steps: Closed<(), Count>, mut out: Output<Pace>) {
    out.emit(Pace { second: steps.start(), steps: steps.get() });
}
