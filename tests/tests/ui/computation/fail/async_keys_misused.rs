use flow_runtime::prelude::*;

#[computation(id = "plain", spec = false, concurrency = 8, timeout = "2s")]
fn plain(_hit: Message<AnyRow>) {}

#[computation(id = "no_calls", spec = false, concurrency = 0)]
async fn no_calls(_hit: Message<AnyRow>) {}

#[computation(id = "quoted", spec = false, concurrency = "8")]
async fn quoted(_hit: Message<AnyRow>) {}

#[computation(id = "no_time", spec = false, timeout = "0s")]
async fn no_time(_hit: Message<AnyRow>) {}

#[computation(id = "no_unit", spec = false, timeout = "2")]
async fn no_unit(_hit: Message<AnyRow>) {}

#[computation(id = "returns", spec = false)]
async fn returns_a_number(_hit: Message<AnyRow>) -> u64 {
    1
}

fn main() {}
