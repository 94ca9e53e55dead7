//! Each bidder's bids, in sessions that a gap of over 10 s ends.

use crate::*;

#[derive(FlowRow)]
struct Bid {
    bidder: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
}

#[derive(FlowRow)]
struct Answer {
    bidder: u64,
    bids: u64,
    session_start: u64,
    session_end: u64,
}

#[computation(id = "sessions", key = bidder, session = "10s")]
fn on_bid(_: Message<Bid>, mut bids: Window<Count>) {
    bids.add();
}

#[computation(id = "sessions")]
fn on_session(bids: Closed<u64, Count>, mut out: Output<Answer>) {
    let (session_start, session_end) = (bids.start().as_millis(), bids.end().as_millis());
    out.emit(Answer { bidder: *bids.key(), bids: bids.get(), session_start, session_end });
}
