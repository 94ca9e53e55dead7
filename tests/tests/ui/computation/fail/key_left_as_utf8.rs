use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Hit {
    hit_id: String,
    hit_time: UnixTime,
}

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Message<Hit>) {}

fn main() {}
