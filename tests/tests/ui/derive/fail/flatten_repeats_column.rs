use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Place {
    city: String,
}

#[derive(FlowRow)]
struct Hit {
    city: String,
    #[flow(flatten)]
    place: Place,
}

fn main() {}
