use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(column_type = "uint8")]
    count: Option<u32>,
}

fn main() {}
