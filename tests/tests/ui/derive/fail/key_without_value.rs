use flow_runtime::FlowRow;

#[derive(FlowRow)]
#[flow(stream)]
struct Hit {
    id: String,
}

fn main() {}
