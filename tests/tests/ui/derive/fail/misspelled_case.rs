use flow_runtime::FlowRow;

#[derive(FlowRow)]
#[flow(rename_all = "camelcase")]
struct Hit {
    hit_id: String,
}

fn main() {}
