use flow_runtime::prelude::*;

#[computation(id = "billing", spec = "../specs/declared.yson")]
fn on_order(_order: Message<AnyRow>, _timers: Timers) {}

fn main() {}
