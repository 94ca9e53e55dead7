//! The ten highest bids of each auction, once the input has ended.

use crate::q18::Bid;
use crate::*;

/// No event time is this late, so only the end of the input fires such a timer.
const END_OF_INPUT: UnixTime = UnixTime::from_secs(1 << 40);

/// It ranks by price, and then by the earliest `seq`.
type Leaders = Top<(u64, u64, Bid), 10>;

#[derive(FlowRow, Default)]
struct Auction {
    leaders: Leaders,
}

#[derive(FlowRow)]
struct Answer {
    #[flow(flatten)]
    bid: Bid,
    place: u64,
}

#[computation(id = "rank", key = auction)]
fn on_bid(bid: Message<Bid>, mut auction: State<Auction>, mut timers: Timers) {
    let Auction { leaders } = auction.get_or_insert_with(|| {
        timers.add(END_OF_INPUT);
        Auction::default()
    });
    leaders.add((bid.price, u64::MAX - bid.seq, bid.into_inner()));
}

#[computation(id = "rank")]
fn on_end(_: Timer<u64>, mut auction: State<Auction>, mut out: Output<Answer>) {
    let leaders = auction.take().unwrap_or_default().leaders;
    for (place, (.., bid)) in (1..).zip(leaders) {
        out.emit(Answer { bid, place });
    }
}
