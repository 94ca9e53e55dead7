//! Counts by price band, which three queries share.

use crate::*;

/// Of all bids, and then of the low, the middle and the high ones.
pub fn bands(price: u64) -> [usize; 2] {
    [0, 1 + usize::from(price >= 10_000) + usize::from(price >= 1_000_000)]
}

#[derive(FlowRow, Default)]
pub struct Seen([(Count, Distinct<u64>, Distinct<u64>); 4]);

#[derive(FlowRow, Default)]
pub struct Counts {
    day: u64,
    bids: u64,
    bids_low: u64,
    bids_mid: u64,
    bids_high: u64,
    bidders: u64,
    bidders_low: u64,
    bidders_mid: u64,
    bidders_high: u64,
    auctions: u64,
    auctions_low: u64,
    auctions_mid: u64,
    auctions_high: u64,
}

impl Seen {
    pub fn add(&mut self, price: u64, bidder: u64, auction: u64) {
        for band in bands(price) {
            let (bids, bidders, auctions) = &mut self.0[band];
            bids.add();
            bidders.add(bidder);
            auctions.add(auction);
        }
    }

    pub fn counts(&self, day: Timestamp) -> Counts {
        let (bands, mut c) = (self.0.each_ref(), Counts { day: day.as_secs() / 86_400, ..Counts::default() });
        [c.bids, c.bids_low, c.bids_mid, c.bids_high] = bands.map(|band| band.0.get());
        [c.bidders, c.bidders_low, c.bidders_mid, c.bidders_high] = bands.map(|band| band.1.get());
        [c.auctions, c.auctions_low, c.auctions_mid, c.auctions_high] = bands.map(|band| band.2.get());
        c
    }
}
