//! The bids in a range of converted prices, with two computed columns.

use crate::q0::Bid;
use crate::*;

#[derive(FlowRow)]
struct Answer<'a> {
    #[flow(flatten)]
    bid: Bid<'a>,
    time_of_day: &'a str,
    c_count: usize,
}

#[computation(id = "calculate")]
fn on_bid(bid: Record<Bid>, mut out: Output<Answer>) {
    let price = bid.price * 908 / 1000;
    if 1_000_000 < price && price < 50_000_000 {
        let time_of_day = match bid.date_time / 3_600_000 % 24 {
            8..=18 => "day",
            7 | 19 => "other",
            _ => "night",
        };
        let c_count = bid.extra.bytes().filter(|&byte| byte == b'c').count();
        out.emit(Answer { bid: Bid { price, ..*bid }, time_of_day, c_count });
    }
}
