use flow_runtime::prelude::*;

flow_runtime::main!(spec = "../specs/invalid.yson");

#[computation(id = "join", spec = "../specs/invalid.yson")]
fn on_hit(_hit: Message<AnyRow>) {}
