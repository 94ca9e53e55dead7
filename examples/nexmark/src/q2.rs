//! The bids in every 123rd auction.

use crate::*;

#[derive(FlowRow)]
struct Bid {
    auction: u64,
    price: u64,
}

#[computation(id = "select")]
fn on_bid(bid: Record<Bid>, #[flow(stream = "answer")] mut out: Output<Bid>) {
    if bid.auction.is_multiple_of(123) {
        out.emit(bid.into_inner());
    }
}
