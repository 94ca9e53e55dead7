use flow_runtime::FlowRow;

#[derive(FlowRow)]
#[flow(rename = "hits")]
struct Hit {
    id: String,
}

fn main() {}
