use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Invoice {
    customer: u64,
    total: Option<i64>,
}

#[computation(id = "billing", spec = "../specs/declared.yson")]
fn on_order(_order: Message<AnyRow>, _out: Output<Invoice>) {}

fn main() {}
