use flow_runtime::aggregate::Count;
use flow_runtime::prelude::*;

#[computation(id = "timer", spec = false)]
async fn on_timer(_timer: Timer<u64>) {}

#[computation(id = "closed", spec = false)]
async fn on_closed(_window: Closed<u64, Count>) {}

#[computation(id = "batch", spec = false)]
async fn on_hits(_hits: Batch<AnyRow>) {}

fn main() {}
