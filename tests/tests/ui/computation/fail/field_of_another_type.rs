use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Order {
    amount: f64,
}

#[computation(id = "billing", spec = "../specs/declared.yson")]
fn on_order(_order: Message<Order>) {}

fn main() {}
