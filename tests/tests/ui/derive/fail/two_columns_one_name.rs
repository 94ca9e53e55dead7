use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    id: String,
    #[flow(rename = "id")]
    key: String,
}

fn main() {}
