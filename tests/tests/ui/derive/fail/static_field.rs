use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    id: &'static str,
}

fn main() {}
