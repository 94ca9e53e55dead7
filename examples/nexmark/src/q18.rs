//! The latest bid of each bidder in each auction. The answer is a state.

use crate::*;

#[derive(FlowRow, PartialEq, PartialOrd)]
pub struct Bid<Text> {
    pub seq: u64,
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    pub channel: Text,
    pub url: Text,
    pub date_time: u64,
    pub extra: Text,
}

#[computation(id = "latest", key = (bidder, auction))]
fn on_bid(bid: Message<Bid<String>>, #[flow(state = "answer")] mut latest: State<Bid<String>>) {
    if latest.get().is_none_or(|latest| latest.seq < bid.seq) {
        latest.set(bid.into_inner());
    }
}
