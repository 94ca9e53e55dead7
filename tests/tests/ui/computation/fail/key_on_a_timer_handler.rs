use flow_runtime::prelude::*;

#[computation(id = "count", key = page)]
fn on_timer(_: Timer<&str>) {}

fn main() {}
