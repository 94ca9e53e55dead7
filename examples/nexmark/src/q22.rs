//! Each bid, with the first three directories of its URL.

use crate::q21::{Bid, Offer};
use crate::*;

#[derive(FlowRow)]
struct Answer<'a> {
    #[flow(flatten)]
    offer: Offer<'a>,
    dir1: Option<&'a str>,
    dir2: Option<&'a str>,
    dir3: Option<&'a str>,
}

#[computation(id = "split")]
fn on_bid(bid: Record<Bid>, mut out: Output<Answer>) {
    let mut parts = bid.url.split('/').skip(3);
    out.emit(Answer { offer: bid.offer, dir1: parts.next(), dir2: parts.next(), dir3: parts.next() });
}
