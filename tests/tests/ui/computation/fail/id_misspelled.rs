use flow_runtime::prelude::*;

#[computation(id = "jion", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Message<AnyRow>) {}

fn main() {}
