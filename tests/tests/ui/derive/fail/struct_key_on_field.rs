use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(stream = "hits")]
    id: String,
}

fn main() {}
