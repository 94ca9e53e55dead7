use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow]
    id: String,
}

fn main() {}
