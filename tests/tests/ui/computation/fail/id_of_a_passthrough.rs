use flow_runtime::prelude::*;

#[computation(id = "reader", spec = "../specs/undeclared.yson")]
fn on_record(_record: Record<AnyRow>) {}

fn main() {}
