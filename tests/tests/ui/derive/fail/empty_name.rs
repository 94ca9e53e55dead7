use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(rename = "")]
    id: String,
}

fn main() {}
