use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Words {
    #[flow(event_time, out_of_order = "10 seconds")]
    time: UnixTime,
}

#[derive(FlowRow)]
struct Bare {
    #[flow(event_time, out_of_order = "10")]
    time: UnixTime,
}

fn main() {}
