use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(rename = "a", rename = "b")]
    id: String,
}

fn main() {}
