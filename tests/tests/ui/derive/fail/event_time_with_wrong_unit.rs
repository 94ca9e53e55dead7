use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Unknown {
    #[flow(event_time, unit = "millis")]
    time: u64,
}

#[derive(FlowRow)]
struct Own {
    #[flow(event_time, unit = "ms")]
    time: UnixTime,
}

#[derive(FlowRow)]
struct Alone {
    #[flow(unit = "ms")]
    time: u64,
}

fn main() {}
