use flow_runtime::prelude::*;

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hit(#[flow(stream = "hits")] _hit: Message<AnyRow>) {}

fn main() {}
