use flow_runtime::prelude::*;

#[computation(id = "join", spec = "../specs/absent.yson")]
fn on_hit(_hit: Message<AnyRow>) {}

fn main() {}
