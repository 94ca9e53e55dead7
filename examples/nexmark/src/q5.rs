//! The auctions with the most bids, in windows of 10 s that start every 2 s.

use crate::*;

#[derive(FlowRow)]
struct Bid {
    auction: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
}

#[derive(FlowRow, Clone, Copy)]
struct Answer {
    window_start: u64,
    auction: u64,
    bids: u64,
}

#[computation(id = "count", key = auction, sliding = "10s", every = "2s")]
fn on_bid(_: Message<Bid>, mut bids: Window<Count>) {
    bids.add();
}

#[computation(id = "count")]
fn on_bids(bids: Closed<u64, Count>, #[flow(stream = "count")] mut out: Output<Answer>) {
    out.emit(Answer { window_start: bids.start().as_millis(), auction: *bids.key(), bids: bids.get() });
}

#[computation(id = "best", key = window_start, tumbling = "2s")]
fn on_count(#[flow(stream = "count")] count: Message<Answer>, mut best: Window<ArgMax<u64, Answer>>) {
    best.add(count.bids, || *count);
}

#[computation(id = "best")]
fn on_best(best: Closed<u64, ArgMax<u64, Answer>>, mut out: Output<Answer>) {
    best.into_inner().into_iter().for_each(|answer| out.emit(answer));
}
