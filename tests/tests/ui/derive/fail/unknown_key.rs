use flow_runtime::FlowRow;

#[derive(FlowRow)]
#[flow(table = "hits")]
struct Hit {
    id: String,
}

fn main() {}
