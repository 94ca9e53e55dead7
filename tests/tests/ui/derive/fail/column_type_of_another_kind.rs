use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(column_type = "int64")]
    id: String,
}

fn main() {}
