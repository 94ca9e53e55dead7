use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Order {
    customer: String,
    amout: i64,
}

#[derive(FlowRow)]
struct Bill {
    total: i64,
}

#[computation(id = "billing", spec = "../specs/declared.yson")]
fn on_order(_order: Message<Order>, _timers: Timers, _out: Output<Bill>) {}

fn main() {}
