use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Click {
    #[flow(column_type = "string")]
    hit_id: String,
}

#[computation(id = "decoder", spec = "../specs/undeclared.yson")]
fn on_raw(_raw: Record<AnyRow>, _out: Output<Click>) {}

fn main() {}
