use flow_runtime::FlowRow;

#[derive(FlowRow)]
enum Never {}

fn main() {}
