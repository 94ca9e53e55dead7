use flow_runtime::prelude::*;

#[computation(id = "join")]
fn on_hit(_hit: Message<AnyRow>) {}

#[computation(id = "join")]
fn on_timer(_timer: Timer) {}

flow_runtime::main!();
