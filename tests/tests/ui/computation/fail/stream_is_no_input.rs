use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Action {
    #[flow(column_type = "string")]
    hit_id: String,
}

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_action(_action: Message<Action>) {}

fn main() {}
