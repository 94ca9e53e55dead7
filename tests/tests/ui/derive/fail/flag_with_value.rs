use flow_runtime::FlowRow;

#[derive(FlowRow)]
#[flow(exact = true)]
struct Hit {
    id: String,
}

fn main() {}
