//! The auctions in category 10 whose seller lives in one of three states.

use crate::*;

#[derive(FlowRow, Clone)]
struct Person {
    id: u64,
    name: String,
    city: String,
    state: String,
}

#[derive(FlowRow)]
struct Auction {
    id: u64,
    seller: u64,
    category: u64,
}

#[derive(FlowRow)]
struct Answer<'a> {
    name: &'a str,
    city: &'a str,
    state: &'a str,
    auction: u64,
}

fn emit(Person { name, city, state, .. }: &Person, auction: u64, out: &mut Output<Answer>) {
    if matches!(state.as_str(), "OR" | "ID" | "CA") {
        out.emit(Answer { name, city, state, auction });
    }
}

#[computation(id = "join", key = id)]
fn on_person(
    person: Message<Person>,
    mut seller: State<Person>,
    mut waiting: ListState<Auction>,
    mut out: Output<Answer>,
) {
    while let Some(auction) = waiting.pop_front() {
        emit(&person, auction.id, &mut out);
    }
    seller.set(person.into_inner());
}

#[computation(id = "join", key = seller)]
fn on_auction(
    auction: Message<Auction>,
    seller: State<Person>,
    mut waiting: ListState<Auction>,
    mut out: Output<Answer>,
) {
    match seller.get() {
        _ if auction.category != 10 => {}
        Some(seller) => emit(seller, auction.id, &mut out),
        None => waiting.push(auction.into_inner()),
    }
}
