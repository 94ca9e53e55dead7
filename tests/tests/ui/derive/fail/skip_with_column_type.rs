use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(skip, column_type = "string")]
    id: String,
}

fn main() {}
