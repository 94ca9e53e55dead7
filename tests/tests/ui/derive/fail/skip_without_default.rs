use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(skip)]
    seen: std::time::Instant,
}

fn main() {}
