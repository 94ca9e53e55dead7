use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(column_type = "varchar")]
    id: String,
}

fn main() {}
