use flow_runtime::aggregate::Count;
use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Hit {
    user: u64,
}

#[computation(id = "state", spec = false, key = user)]
async fn with_state(_hit: Message<Hit>, _last: State<Hit>, _users: ListState<u64>) {}

#[computation(id = "timers", spec = false, key = user)]
async fn with_timers(_hit: Message<Hit>, _timers: Timers) {}

#[computation(id = "window", spec = false, key = user)]
async fn with_window(_hit: Message<Hit>, _hits: Window<Count>) {}

#[computation(id = "tumbling", spec = false, key = user, tumbling = "1m")]
async fn tumbling(_hit: Message<Hit>, _hits: Window<Count>) {}

#[computation(id = "ordered", spec = false, key = user, ordered)]
async fn ordered(_hit: Message<Hit>) {}

fn main() {}
