use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(colum_type = "string")]
    id: String,
}

fn main() {}
