use flow_runtime::prelude::*;

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Record<AnyRow>) {}

fn main() {}
