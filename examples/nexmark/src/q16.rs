//! Each channel's bids, bidders and auctions on each day, in all and by price band.

use crate::bands::{Counts, Seen};
use crate::*;

#[derive(FlowRow)]
struct Bid<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
}

#[derive(FlowRow, Default)]
struct Day {
    last_minute: Max<u64>,
    seen: Seen,
}

#[derive(FlowRow)]
struct Answer<'a> {
    channel: &'a str,
    last_minute: Max<u64>,
    #[flow(flatten)]
    counts: Counts,
}

#[computation(id = "count", key = channel, tumbling = "1d")]
fn on_bid(bid: Message<Bid>, mut day: Window<Day>) {
    day.last_minute.add(bid.date_time / 60_000 % 1440);
    day.seen.add(bid.price, bid.bidder, bid.auction);
}

#[computation(id = "count")]
fn on_day(closed: Closed<&str, Day>, mut out: Output<Answer>) {
    let counts = closed.seen.counts(closed.start());
    out.emit(Answer { channel: closed.key(), last_minute: closed.last_minute, counts });
}
