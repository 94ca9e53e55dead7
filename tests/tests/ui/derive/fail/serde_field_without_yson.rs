use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    extra: serde_json::Value,
}

fn main() {}
