use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(default = 1)]
    count: u64,
}

fn main() {}
