use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Place {
    city: String,
}

#[derive(FlowRow)]
struct Hit {
    #[flow(flatten, rename = "from")]
    place: Place,
}

fn main() {}
