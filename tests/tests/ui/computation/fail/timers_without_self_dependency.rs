use flow_runtime::prelude::*;

#[computation(id = "join", spec = "../specs/undeclared.yson")]
fn on_timer(_timer: Timer, _timers: Timers) {}

fn main() {}
