use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit<'a> {
    #[flow(column_type = "utf8")]
    body: &'a [u8],
}

fn main() {}
