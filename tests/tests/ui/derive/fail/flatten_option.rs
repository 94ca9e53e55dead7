use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Place {
    city: String,
}

#[derive(FlowRow)]
struct Hit {
    #[flow(flatten)]
    place: Option<Place>,
}

fn main() {}
