//! Each bid, with its row of the table `/side`.

use crate::*;

#[derive(FlowRow, Clone, Copy)]
struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
    date_time: u64,
}

#[derive(FlowRow)]
struct KeyedBid {
    key: u64,
    #[flow(flatten)]
    bid: Bid,
}

#[derive(FlowRow)]
struct Side {
    value: String,
}

#[derive(FlowRow)]
struct Answer<'a> {
    #[flow(flatten)]
    bid: Bid,
    value: &'a str,
}

#[computation(id = "key")]
fn on_bid(bid: Record<Bid>, mut out: Output<KeyedBid>) {
    out.emit(KeyedBid { key: bid.auction % 10_000, bid: *bid });
}

#[computation(id = "join", key = key)]
fn on_keyed_bid(keyed: Message<KeyedBid>, side: Lookup<Side>, mut out: Output<Answer>) {
    if let Some(Side { value }) = side.get() {
        out.emit(Answer { bid: keyed.bid, value });
    }
}
