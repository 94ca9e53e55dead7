use flow_runtime::prelude::*;

#[derive(FlowRow)]
#[flow(exact)]
struct Order {
    amount: i64,
    customer: u64,
    comment: Option<String>,
}

#[computation(id = "billing", spec = "../specs/declared.yson")]
fn on_order(_order: Message<Order>) {}

fn main() {}
