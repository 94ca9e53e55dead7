use flow_runtime::prelude::*;

#[computation(id = "join", spek = false)]
fn on_hit(#[flow(steam = "hit")] _hit: Message<AnyRow>) {}

fn main() {}
