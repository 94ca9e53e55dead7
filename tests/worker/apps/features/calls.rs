//! `async` handlers of records and of two streams, whose calls end out of order.

use std::time::Duration;

use flow_runtime::Handlers;
use flow_runtime::aggregate::Count;
use flow_runtime::prelude::*;

use crate::windows::{Quote, Trade};

pub fn all() -> Handlers {
    Handlers::new().with(on_record).with(on_sale).with(on_quote).with(count_answer).with(on_second)
}

#[derive(FlowRow)]
struct Sale<'a> {
    #[flow(event_time, unit = "ms", out_of_order = "2s")]
    time: u64,
    symbol: &'a str,
    price: u64,
}

#[derive(FlowRow)]
struct Answer<'a> {
    symbol: &'a str,
    value: u64,
}

async fn ask(value: u64) -> u64 {
    tokio::time::sleep(Duration::from_millis(value % 3)).await;
    value + 1
}

#[computation(id = "sell", concurrency = 8)]
async fn on_record(trade: Record<Trade>, mut out: Output<Sale>) {
    out.emit(Sale { time: trade.time, symbol: trade.symbol, price: ask(trade.price).await });
}

#[computation(id = "ask", key = symbol, concurrency = 16, timeout = "1m")]
async fn on_sale(sale: Message<Sale>, mut out: Output<Answer>) {
    for value in 0..sale.price % 3 {
        out.emit(Answer { symbol: sale.symbol, value: ask(sale.price + value).await });
    }
}

#[computation(id = "ask", key = ticker)]
async fn on_quote(quote: Message<Quote>, mut out: Output<Answer>) {
    out.emit(Answer { symbol: quote.ticker, value: ask(quote.time).await });
}

#[derive(FlowRow)]
struct Pace<'a> {
    second: Timestamp,
    symbol: &'a str,
    answers: u64,
}

#[computation(id = "pace", key = symbol, tumbling = "1s")]
fn count_answer(_: Message<Answer>, mut answers: Window<Count>) {
    answers.add();
}

#[computation(id = "pace")]
fn on_second(answers: Closed<&str, Count>, mut out: Output<Pace>) {
    out.emit(Pace { second: answers.start(), symbol: answers.key(), answers: answers.get() });
}
