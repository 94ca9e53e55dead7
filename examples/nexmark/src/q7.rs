//! The highest bids in each 10 s.

use crate::*;

#[derive(FlowRow)]
struct Bid<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
    extra: &'a str,
}

#[derive(FlowRow)]
struct Answer {
    auction: u64,
    bidder: u64,
    price: u64,
    date_time: u64,
    extra: String,
}

#[computation(id = "highest", key = (), tumbling = "10s")]
fn on_bid(bid: Message<Bid>, mut highest: Window<ArgMax<u64, Answer>>) {
    let Bid { auction, bidder, price, date_time, extra } = *bid;
    highest.add(price, || Answer { auction, bidder, price, date_time, extra: extra.to_owned() });
}

#[computation(id = "highest")]
fn on_highest(highest: Closed<(), ArgMax<u64, Answer>>, mut out: Output<Answer>) {
    highest.into_inner().into_iter().for_each(|answer| out.emit(answer));
}
