use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Pending<'a> {
    payload: &'a str,
}

#[computation(id = "join", spec = false)]
fn on_hit(_hit: Message<AnyRow>, _pending: State<Pending>) {}

fn main() {}
