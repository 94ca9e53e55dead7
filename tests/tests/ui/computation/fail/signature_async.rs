use flow_runtime::prelude::*;

#[computation(id = "join", spec = false)]
async fn on_hit(_hit: Message<AnyRow>) {}

fn main() {}
