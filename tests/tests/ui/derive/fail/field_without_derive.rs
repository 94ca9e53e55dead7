use flow_runtime::FlowRow;

struct Place {
    city: String,
}

#[derive(FlowRow)]
struct Hit {
    place: Option<Place>,
}

fn main() {}
