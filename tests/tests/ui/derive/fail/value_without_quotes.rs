use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(column_type = string)]
    id: String,
}

fn main() {}
