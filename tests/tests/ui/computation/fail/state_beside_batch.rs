use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Pending {
    count: u64,
}

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hits(_hits: Batch<AnyRow>, _pending: State<Pending>) {}

fn main() {}
