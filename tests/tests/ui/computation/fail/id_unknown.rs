use flow_runtime::prelude::*;

#[computation(id = "aggregate", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Message<AnyRow>) {}

fn main() {}
