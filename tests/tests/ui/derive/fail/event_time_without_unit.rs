use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Hit {
    #[flow(event_time)]
    time: u64,
}

fn main() {}
