//! The mean of the winning prices in each category. The answer is a state.

use crate::*;

#[derive(FlowRow)]
struct Auction {
    id: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
    expires: u64,
    category: u64,
}

#[derive(FlowRow)]
struct Bid {
    auction: u64,
    price: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
}

#[derive(FlowRow)]
struct Sale {
    category: u64,
    expires: u64,
    price: Max<u64>,
}

#[derive(FlowRow, Default)]
struct Answer {
    sales: Count,
    total: Sum<u64>,
    avg_price: u64,
}

#[computation(id = "sell", key = id, ordered = [auction, bid])]
fn on_auction(auction: Message<Auction>, mut sale: State<Sale>, mut timers: Timers) {
    sale.set(Sale { category: auction.category, expires: auction.expires, price: Max::default() });
    timers.add(UnixTime::from_secs(auction.expires / 1000 + 1));
}

#[computation(id = "sell", key = auction)]
fn on_bid(bid: Message<Bid>, mut sale: State<Sale>) {
    if let Some(sale) = sale.get_mut().filter(|sale| bid.date_time <= sale.expires) {
        sale.price.add(bid.price);
    }
}

#[computation(id = "sell")]
fn on_end(_: Timer<u64>, mut sale: State<Sale>, mut out: Output<Sale>) {
    sale.take().into_iter().for_each(|sale| out.emit(sale));
}

#[computation(id = "average", key = category)]
fn on_sale(sale: Message<Sale>, mut answer: State<Answer>) {
    let Some(price) = sale.price.get() else { return };
    let Answer { sales, total, avg_price } = answer.get_or_default();
    sales.add();
    total.add(price);
    *avg_price = total.get() / sales.get();
}
