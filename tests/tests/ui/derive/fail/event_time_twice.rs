use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Hit {
    #[flow(event_time)]
    sent: UnixTime,
    #[flow(event_time)]
    received: UnixTime,
}

#[derive(FlowRow)]
struct Header {
    #[flow(event_time)]
    sent: UnixTime,
}

#[derive(FlowRow)]
struct Click {
    #[flow(flatten)]
    header: Header,
    #[flow(event_time)]
    clicked: UnixTime,
}

fn main() {}
