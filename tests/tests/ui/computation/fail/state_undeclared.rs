use flow_runtime::prelude::*;

#[derive(FlowRow)]
#[flow(state = "/seen")]
struct Seen {
    count: u64,
}

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Message<AnyRow>, _seen: State<Seen>) {}

fn main() {}
