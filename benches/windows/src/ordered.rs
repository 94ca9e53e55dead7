//! Gives each trade its key's latest quote: in event-time order if the variable `ORDERED` is 1, or else as rows come.

use std::process::ExitCode;

use flow_runtime::prelude::*;
use flow_runtime::{App, Handlers};

/// It is the one that `main!` installs.
#[global_allocator]
static ALLOCATOR: flow_runtime::__private::Allocator = flow_runtime::__private::Allocator;

#[derive(FlowRow)]
struct Quote {
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    time: u64,
    key: u64,
    value: u64,
}

#[derive(FlowRow)]
struct Trade {
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    time: u64,
    key: u64,
    value: u64,
}

#[derive(FlowRow)]
struct Priced {
    time: u64,
    key: u64,
    value: u64,
    quote: Option<u64>,
}

#[computation(id = "join", key = key, ordered = [quote, trade])]
fn in_order(quote: Message<Quote>, mut latest: State<Quote>) {
    latest.set(quote.into_inner());
}

#[computation(id = "join", key = key)]
fn as_they_come(quote: Message<Quote>, mut latest: State<Quote>) {
    latest.set(quote.into_inner());
}

#[computation(id = "join", key = key)]
fn on_trade(trade: Message<Trade>, latest: State<Quote>, mut out: Output<Priced>) {
    let Trade { time, key, value } = trade.into_inner();
    out.emit(Priced { time, key, value, quote: latest.get().map(|quote| quote.value) });
}

fn main() -> ExitCode {
    let handlers = match std::env::var("ORDERED").as_deref() {
        Ok("1") => Handlers::new().with(in_order),
        _ => Handlers::new().with(as_they_come),
    };
    App::from_code().handlers(handlers.with(on_trade)).main()
}
