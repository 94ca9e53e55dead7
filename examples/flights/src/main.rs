//! Gives each flight the weather at its departure, and adds up each airport's delays over three hours and by the day:
//! `cargo run -- run --input flight=data/flights.csv --input weather=data/weather.csv --output joined=-`

use flow_runtime::aggregate::{Count, Sum};
use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Flight<'a> {
    #[flow(event_time, out_of_order = "1h")]
    time: UnixTime,
    origin: &'a str,
    carrier: &'a str,
    number: u32,
    /// In minutes. A flight that never left has none.
    delay: Option<i64>,
}

#[derive(FlowRow)]
struct Weather {
    #[flow(event_time)]
    time: UnixTime,
    origin: String,
    temp: Option<f64>,
}

#[derive(FlowRow)]
struct Joined<'a> {
    time: UnixTime,
    origin: &'a str,
    carrier: &'a str,
    number: u32,
    temp: Option<f64>,
}

/// Weather is listed first, so that a flight gets a report of its own second.
#[computation(id = "join", key = origin, ordered = [weather, flight])]
fn on_weather(weather: Message<Weather>, mut latest: State<Weather>) {
    latest.set(weather.into_inner());
}

#[computation(id = "join", key = origin)]
fn on_flight(flight: Message<Flight>, latest: State<Weather>, mut out: Output<Joined>) {
    let Flight { time, origin, carrier, number, .. } = flight.into_inner();
    out.emit(Joined { time, origin, carrier, number, temp: latest.get().and_then(|weather| weather.temp) });
}

#[derive(FlowRow)]
struct Departure<'a> {
    origin: &'a str,
    delay: i64,
}

/// Every row that reaches a window opens it, so the flights with no delay are left out before that.
#[computation(id = "departures")]
fn find_departures(flight: Message<Flight>, mut out: Output<Departure>) {
    if let Some(delay) = flight.delay {
        out.emit(Departure { origin: flight.origin, delay });
    }
}

#[derive(FlowRow, Default, Merge)]
struct Delays {
    flights: Count,
    total_delay: Sum<i64>,
}

impl Delays {
    fn add(&mut self, delay: i64) {
        self.flights.add();
        self.total_delay.add(delay);
    }
}

#[derive(FlowRow)]
struct Total<'a> {
    start: Timestamp,
    origin: &'a str,
    #[flow(flatten)]
    delays: Delays,
}

#[computation(id = "hours", key = origin, sliding = "3h", every = "15m")]
fn add_to_hours(departure: Message<Departure>, mut delays: Window<Delays>) {
    delays.add(departure.delay);
}

#[computation(id = "hours")]
fn on_hours(hours: Closed<&str, Delays>, #[flow(stream = "average")] mut out: Output<Total>) {
    out.emit(Total { start: hours.start(), origin: hours.key(), delays: hours.into_inner() });
}

#[computation(id = "days", key = origin, tumbling = "1d", zone = "America/New_York")]
fn add_to_day(departure: Message<Departure>, mut delays: Window<Delays>) {
    delays.add(departure.delay);
}

#[computation(id = "days")]
fn on_day(day: Closed<&str, Delays>, #[flow(stream = "daily")] mut out: Output<Total>) {
    out.emit(Total { start: day.start(), origin: day.key(), delays: day.into_inner() });
}

flow_runtime::main!();
