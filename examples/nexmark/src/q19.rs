//! The ten highest bids of each auction. An auction is taken to be over once it has had no bid for a day.

use crate::q18::Bid;
use crate::*;

/// It ranks by price, and then by the earliest `seq`.
type Leaders = Top<(u64, u64, Bid), 10>;

#[derive(FlowRow)]
struct Answer {
    #[flow(flatten)]
    bid: Bid,
    place: u64,
}

#[computation(id = "rank", key = auction, session = "1d")]
fn on_bid(bid: Message<Bid>, mut leaders: Window<Leaders>) {
    leaders.add((bid.price, u64::MAX - bid.seq, bid.into_inner()));
}

#[computation(id = "rank")]
fn on_leaders(leaders: Closed<u64, Leaders>, mut out: Output<Answer>) {
    for (place, (.., bid)) in (1..).zip(leaders.into_inner()) {
        out.emit(Answer { bid, place });
    }
}
