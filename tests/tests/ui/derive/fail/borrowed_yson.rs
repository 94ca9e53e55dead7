use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit<'a> {
    #[flow(column_type = "yson")]
    tags: Vec<&'a str>,
}

fn main() {}
