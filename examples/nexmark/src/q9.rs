//! Each auction with its winning bid.

use crate::*;

#[derive(FlowRow, Default, Clone)]
pub struct Lot {
    item_name: String,
    description: String,
    initial_bid: u64,
    reserve: u64,
    expires: u64,
    seller: u64,
    pub category: u64,
}

#[derive(FlowRow, Default)]
pub struct Auction {
    id: u64,
    #[flow(flatten)]
    pub lot: Lot,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    pub date_time: u64,
    pub extra: String,
}

#[derive(FlowRow)]
struct Bid<'a> {
    seq: u64,
    auction: u64,
    bidder: u64,
    price: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
    extra: &'a str,
}

#[derive(FlowRow, Default)]
struct Answer {
    #[flow(flatten)]
    auction: Auction,
    seq: u64,
    bidder: u64,
    price: u64,
    bid_date_time: u64,
    bid_extra: String,
}

#[computation(id = "sell", key = id, ordered = [auction, bid])]
fn on_auction(auction: Message<Auction>, mut sale: State<Answer>, mut timers: Timers) {
    timers.add(UnixTime::from_secs(auction.lot.expires / 1000 + 1));
    sale.set(Answer { auction: auction.into_inner(), seq: u64::MAX, ..Answer::default() });
}

#[computation(id = "sell", key = auction)]
fn on_bid(bid: Message<Bid>, mut sale: State<Answer>) {
    let Some(best) = sale.get_mut().filter(|best| bid.date_time <= best.auction.lot.expires) else { return };
    if (bid.price, best.seq) > (best.price, bid.seq) {
        (best.seq, best.bidder, best.price, best.bid_date_time) =
            (bid.seq, bid.bidder, bid.price, bid.date_time);
        bid.extra.clone_into(&mut best.bid_extra);
    }
}

#[computation(id = "sell")]
fn on_end(_: Timer<u64>, mut sale: State<Answer>, mut out: Output<Answer>) {
    sale.take().into_iter().filter(|sale| sale.seq != u64::MAX).for_each(|sale| out.emit(sale));
}
