use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Joined {
    #[flow(column_type = "string")]
    hit_id: String,
}

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Message<AnyRow>, _first: Output<Joined>, _second: Output<Joined>) {}

fn main() {}
