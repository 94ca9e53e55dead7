use flow_runtime::prelude::*;

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Message<AnyRow>, _out: Output<AnyRow>) {}

fn main() {}
