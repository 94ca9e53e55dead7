//! Small pipelines for the tests and the benchmark of PostgreSQL. `PIPELINE` chooses one.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use flow_runtime::prelude::*;
use flow_runtime::{App, Decimal, Handlers, Json, Timestamp};

#[derive(FlowRow)]
struct Visit<'a> {
    id: i64,
    page: &'a str,
}

#[derive(FlowRow, Default)]
struct Count {
    visits: u64,
}

#[derive(FlowRow)]
struct Total<'a> {
    id: i64,
    page: &'a str,
    visits: u64,
}

#[computation(id = "count", key = page, spec = false)]
fn count(visit: Message<Visit>, mut count: State<Count>, mut out: Output<Total>) {
    let count = count.get_or_default();
    count.visits += 1;
    out.emit(Total { id: visit.id, page: visit.page, visits: count.visits });
}

#[derive(FlowRow)]
struct Page<'a> {
    title: Option<&'a str>,
}

#[derive(FlowRow)]
struct Titled<'a> {
    id: i64,
    title: Option<&'a str>,
}

#[computation(id = "title", key = page, spec = false)]
fn title(visit: Message<Visit>, page: Lookup<Page>, mut out: Output<Titled>) {
    out.emit(Titled { id: visit.id, title: page.get().and_then(|page| page.title) });
}

#[derive(FlowRow)]
struct Point {
    x: i32,
    label: Option<String>,
}

#[derive(FlowRow)]
struct Value {
    id: i64,
    tiny: Option<i8>,
    small: Option<u16>,
    medium: Option<u32>,
    large: Option<u64>,
    single: Option<f32>,
    double: Option<f64>,
    flag: Option<bool>,
    #[flow(rename = "te\"xt; --")]
    text: Option<String>,
    bytes: Option<Vec<u8>>,
    seconds: Option<UnixTime>,
    time: Option<Timestamp>,
    #[flow(column_type = "datetime64")]
    second: Option<i64>,
    #[flow(column_type = "date32")]
    day: Option<i32>,
    duration: Option<Duration>,
    #[flow(column_type = "uuid")]
    uuid: Option<u128>,
    price: Option<Decimal<38, 5>>,
    json: Option<Json<Vec<i32>>>,
    #[flow(column_type = "yson")]
    yson: Option<BTreeMap<String, i64>>,
    words: Option<Vec<Option<String>>>,
    numbers: Option<Vec<u64>>,
    blobs: Option<Vec<Vec<u8>>>,
    grid: Option<Vec<Vec<i32>>>,
    map: Option<BTreeMap<String, f64>>,
    point: Option<Point>,
    pair: Option<(i32, String)>,
    nothing: (),
}

#[computation(id = "values", key = id, spec = false)]
fn values(_: Message<Value>) {}

#[derive(FlowRow)]
struct Order<'a> {
    id: i64,
    time: Timestamp,
    customer: &'a str,
    item: &'a str,
    quantity: i32,
    price: f64,
}

#[computation(id = "orders", key = id, spec = false)]
fn orders(_: Message<Order>) {}

#[global_allocator]
static ALLOCATOR: flow_runtime::__private::Allocator = flow_runtime::__private::Allocator;

fn main() -> ExitCode {
    let handlers = match std::env::var("PIPELINE").as_deref() {
        Ok("title") => Handlers::new().with(title),
        Ok("values") => Handlers::new().with(values),
        Ok("orders") => Handlers::new().with(orders),
        _ => Handlers::new().with(count),
    };
    App::from_code().handlers(handlers).main()
}
