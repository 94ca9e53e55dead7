//! Each bid, with its price in another currency.

use crate::q0::Bid;
use crate::*;

#[computation(id = "convert")]
fn on_bid(bid: Record<Bid>, #[flow(stream = "answer")] mut out: Output<Bid>) {
    out.emit(Bid { price: bid.price * 908 / 1000, ..*bid });
}
