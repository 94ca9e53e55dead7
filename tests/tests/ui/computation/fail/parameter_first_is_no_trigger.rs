use flow_runtime::prelude::*;

#[computation(id = "join", spec = false)]
fn on_hit(_timers: Timers) {}

fn main() {}
