//! Each auction's bids and prices on each day.

use crate::bands::bands;
use crate::*;

#[derive(FlowRow)]
struct Bid {
    auction: u64,
    price: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
}

#[derive(FlowRow, Default, Clone, Copy)]
struct Totals {
    bids: Count,
    bids_low: Count,
    bids_mid: Count,
    bids_high: Count,
    min_price: Min<u64>,
    max_price: Max<u64>,
    sum_price: Sum<u64>,
}

#[derive(FlowRow)]
struct Answer {
    auction: u64,
    day: u64,
    #[flow(flatten)]
    totals: Totals,
    avg_price: u64,
}

#[computation(id = "total", key = auction, tumbling = "1d")]
fn on_bid(bid: Message<Bid>, mut totals: Window<Totals>) {
    let Totals { bids, bids_low, bids_mid, bids_high, min_price, max_price, sum_price } = &mut *totals;
    let counts = [bids, bids_low, bids_mid, bids_high];
    bands(bid.price).into_iter().for_each(|band| counts[band].add());
    min_price.add(bid.price);
    max_price.add(bid.price);
    sum_price.add(bid.price);
}

#[computation(id = "total")]
fn on_day(totals: Closed<u64, Totals>, mut out: Output<Answer>) {
    let (day, avg_price) = (totals.start().as_secs() / 86_400, totals.sum_price.get() / totals.bids.get());
    out.emit(Answer { auction: *totals.key(), day, totals: *totals, avg_price });
}
