use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    customer: Customer,
}

fn main() {}
