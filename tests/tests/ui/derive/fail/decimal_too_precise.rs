use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    price: flow_runtime::Decimal<40, 2>,
}

fn main() {}
