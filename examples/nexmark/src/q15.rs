//! Each day's bids, bidders and auctions, in all and by price band.

use crate::bands::{Counts, Seen};
use crate::*;

#[derive(FlowRow)]
struct Bid {
    auction: u64,
    bidder: u64,
    price: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
}

#[computation(id = "count", key = (), tumbling = "1d")]
fn on_bid(bid: Message<Bid>, mut seen: Window<Seen>) {
    seen.add(bid.price, bid.bidder, bid.auction);
}

#[computation(id = "count")]
fn on_day(seen: Closed<(), Seen>, #[flow(stream = "answer")] mut out: Output<Counts>) {
    out.emit(seen.counts(seen.start()));
}
