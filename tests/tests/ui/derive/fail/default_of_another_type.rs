use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(default = String::new)]
    count: u64,
}

fn main() {}
