//! Each bid that has a channel id, from its channel's name or else from its URL.

use crate::*;

#[derive(FlowRow)]
pub struct Bid<'a> {
    #[flow(flatten)]
    pub offer: Offer<'a>,
    pub url: &'a str,
}

#[derive(FlowRow, Clone, Copy)]
pub struct Offer<'a> {
    auction: u64,
    bidder: u64,
    price: u64,
    channel: &'a str,
}

#[derive(FlowRow)]
struct Answer<'a> {
    #[flow(flatten)]
    offer: Offer<'a>,
    channel_id: &'a str,
}

const KNOWN: [(&str, &str); 4] = [("apple", "0"), ("google", "1"), ("facebook", "2"), ("baidu", "3")];

#[computation(id = "identify")]
fn on_bid(bid: Record<Bid>, mut out: Output<Answer>) {
    let known = KNOWN.iter().find(|(name, _)| bid.offer.channel.eq_ignore_ascii_case(name));
    let in_url = || bid.url.split_once('?')?.1.split('&').find_map(|pair| pair.strip_prefix("channel_id="));
    if let Some(channel_id) = known.map(|&(_, id)| id).or_else(in_url).filter(|id| !id.is_empty()) {
        out.emit(Answer { offer: bid.offer, channel_id });
    }
}
