//! The people who open an auction in the same 10 s in which they register.

use crate::*;

#[derive(FlowRow)]
struct Person<'a> {
    id: u64,
    name: &'a str,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
}

#[derive(FlowRow)]
struct Auction {
    seller: u64,
    #[flow(event_time, unit = "ms", out_of_order = "4s")]
    date_time: u64,
}

#[derive(FlowRow, Default)]
struct Seller {
    name: Option<String>,
    auctions: Count,
}

#[derive(FlowRow)]
struct Answer<'a> {
    id: u64,
    name: &'a str,
    window_start: u64,
}

#[computation(id = "join", key = id, tumbling = "10s")]
fn on_person(person: Message<Person>, mut seller: Window<Seller>) {
    seller.name = Some(person.name.to_owned());
}

#[computation(id = "join", key = seller)]
fn on_auction(_: Message<Auction>, mut seller: Window<Seller>) {
    seller.auctions.add();
}

#[computation(id = "join")]
fn on_seller(seller: Closed<u64, Seller>, mut out: Output<Answer>) {
    if let (Some(name), 1..) = (&seller.name, seller.auctions.get()) {
        out.emit(Answer { id: *seller.key(), name, window_start: seller.start().as_millis() });
    }
}
