use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Hit {
    #[flow(column_type = "string")]
    hit_id: String,
    time: UnixTime,
}

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Message<Hit>) {}

fn main() {}
