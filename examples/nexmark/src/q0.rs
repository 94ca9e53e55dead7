//! Five columns of each bid.

use crate::*;

#[derive(FlowRow)]
pub struct Bid<'a> {
    pub auction: u64,
    pub bidder: u64,
    pub price: u64,
    pub date_time: u64,
    pub extra: &'a str,
}

#[computation(id = "copy")]
fn on_bid(bid: Record<Bid>, #[flow(stream = "answer")] mut out: Output<Bid>) {
    out.emit(bid.into_inner());
}
