use flow_runtime::FlowRow;

struct Place;

#[derive(FlowRow)]
struct Hit {
    #[flow(column_type = "yson")]
    place: Place,
}

fn main() {}
