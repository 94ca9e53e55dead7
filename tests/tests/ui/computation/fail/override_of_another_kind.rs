use flow_runtime::prelude::*;

#[computation(id = "join", spec = false)]
fn on_hit(_hit: Message<AnyRow>, #[flow(stream = "timer")] _timers: Timers) {}

fn main() {}
