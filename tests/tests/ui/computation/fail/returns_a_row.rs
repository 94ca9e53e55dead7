use flow_runtime::prelude::*;

#[computation(id = "join", spec = false)]
fn on_hit(hit: Message<AnyRow>) -> AnyRow {
    hit.into_inner()
}

fn main() {}
