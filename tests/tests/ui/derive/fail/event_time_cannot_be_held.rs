use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Text {
    #[flow(event_time)]
    time: String,
}

#[derive(FlowRow)]
struct Nullable {
    #[flow(event_time)]
    time: Option<UnixTime>,
}

#[derive(FlowRow)]
struct Narrow {
    #[flow(event_time, unit = "ms")]
    time: u32,
}

fn main() {}
