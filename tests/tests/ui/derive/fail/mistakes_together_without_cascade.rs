use flow_runtime::FlowRow;

#[derive(FlowRow)]
#[flow(steam = "hits")]
struct Hit {
    #[flow(renam = "id", column_type = "txt")]
    hit_id: String,
    #[flow(column_type = "bool")]
    count: u64,
    letter: char,
}

#[derive(FlowRow)]
struct Session {
    hits: Vec<Hit>,
    #[flow(flatten)]
    first: Hit,
}

fn save(hits: &[Hit]) {
    let _ = flow_runtime::row::to_batch(hits);
}

fn main() {}
