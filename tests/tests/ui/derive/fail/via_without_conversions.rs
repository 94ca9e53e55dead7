use flow_runtime::FlowRow;

#[derive(FlowRow, Clone)]
#[flow(via = Text)]
struct Address([u8; 4]);

#[derive(FlowRow)]
struct Text(String);

fn main() {}
