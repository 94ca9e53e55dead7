use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct HitKey {
    hit_id: u64,
}

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_timer(_timer: Timer<HitKey>) {}

fn main() {}
