//! Each bid in category 10, with its auction.

use crate::q9::{Auction, Lot};
use crate::q18::Bid;
use crate::*;

/// An auction of another category is known, but not kept.
#[derive(FlowRow)]
struct Known {
    auction: Option<Box<Auction>>,
}

#[derive(FlowRow)]
struct Answer<'a> {
    #[flow(flatten)]
    bid: Bid,
    #[flow(flatten)]
    lot: Lot,
    auction_date_time: u64,
    auction_extra: &'a str,
}

fn emit(bid: Bid, known: &Known, out: &mut Output<Answer>) {
    if let Some(Auction { lot, date_time, extra, .. }) = known.auction.as_deref() {
        out.emit(Answer { bid, lot: lot.clone(), auction_date_time: *date_time, auction_extra: extra });
    }
}

#[computation(id = "join", key = id)]
fn on_auction(a: Message<Auction>, mut known: State<Known>, mut bids: Waiting, mut out: Output<Answer>) {
    let auction = (a.lot.category == 10).then(|| Box::new(a.into_inner()));
    let known = known.get_or_insert_with(|| Known { auction });
    std::iter::from_fn(|| bids.pop_front()).for_each(|bid| emit(bid, known, &mut out));
}

#[computation(id = "join", key = auction)]
fn on_bid(bid: Message<Bid>, known: State<Known>, mut bids: Waiting, mut out: Output<Answer>) {
    match known.get() {
        Some(known) => emit(bid.into_inner(), known, &mut out),
        None => bids.push(bid.into_inner()),
    }
}

type Waiting<'a> = ListState<'a, Bid>;
