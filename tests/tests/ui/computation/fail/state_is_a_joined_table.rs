use flow_runtime::prelude::*;

#[derive(FlowRow)]
#[flow(state = "/users")]
struct User {
    name: String,
}

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_hit(_hit: Message<AnyRow>, _user: State<User>) {}

fn main() {}
