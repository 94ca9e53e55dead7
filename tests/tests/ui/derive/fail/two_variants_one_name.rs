use flow_runtime::FlowRow;

#[derive(FlowRow)]
#[flow(rename_all = "lowercase")]
enum Unit {
    Mb,
    MB,
}

fn main() {}
