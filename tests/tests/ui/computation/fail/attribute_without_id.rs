use flow_runtime::prelude::*;

#[computation]
fn on_hit(_hit: Message<AnyRow>) {}

#[computation("join")]
fn on_timer(_timer: Timer) {}

fn main() {}
