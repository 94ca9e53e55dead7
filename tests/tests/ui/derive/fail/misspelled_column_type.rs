use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(column_type = "strnig")]
    id: String,
}

fn main() {}
