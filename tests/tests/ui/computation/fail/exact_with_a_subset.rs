use flow_runtime::prelude::*;

#[derive(FlowRow)]
#[flow(exact)]
struct Order {
    customer: u64,
    amount: i64,
}

#[computation(id = "billing", spec = "../specs/declared.yson")]
fn on_order(_order: Message<Order>) {}

fn main() {}
