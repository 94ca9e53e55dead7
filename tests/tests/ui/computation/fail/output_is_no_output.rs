use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct JoinedAction {
    #[flow(column_type = "string")]
    hit_id: String,
}

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Message<AnyRow>, _out: Output<JoinedAction>) {}

fn main() {}
