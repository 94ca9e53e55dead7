use flow_runtime::prelude::*;

#[computation(id = "join", spec = "../specs/unparsable.yson")]
fn on_hit(_hit: Message<AnyRow>) {}

#[computation(id = "join", spec = "../specs/unparsable.yson")]
fn on_timer(_timer: Timer) {}

fn main() {}
