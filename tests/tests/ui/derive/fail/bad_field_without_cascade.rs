use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    letter: char,
}

#[derive(FlowRow)]
struct Session {
    hits: Vec<Hit>,
}

fn save(hits: &[Hit]) {
    let _ = flow_runtime::row::to_batch(hits);
}

fn main() {}
