//! The latest bid of each bidder in each auction. The answer is a state.

use crate::*;

#[derive(FlowRow, Clone, PartialEq, PartialOrd)]
pub struct Bid {
    pub seq: u64,
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    pub channel: String,
    pub url: String,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    pub date_time: u64,
    pub extra: String,
}

#[computation(id = "latest", key = (bidder, auction))]
fn on_bid(bid: Message<Bid>, #[flow(state = "answer")] mut latest: State<Bid>) {
    if latest.get().is_none_or(|latest| latest.seq < bid.seq) {
        latest.set(bid.into_inner());
    }
}
