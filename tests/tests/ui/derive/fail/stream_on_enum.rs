use flow_runtime::FlowRow;

#[derive(FlowRow)]
#[flow(stream = "kinds")]
enum Kind {
    Show,
}

fn main() {}
