use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Comment {
    replies: Vec<Comment>,
}

fn main() {}
