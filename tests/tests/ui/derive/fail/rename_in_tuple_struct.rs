use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Id(#[flow(rename = "id")] u64);

fn main() {}
