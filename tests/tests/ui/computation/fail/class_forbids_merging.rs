use flow_runtime::prelude::*;

#[derive(FlowRow)]
struct Mapped {
    count: u64,
}

#[computation(id = "mapper", spec = "../specs/undeclared.yson")]
fn on_clicks(_clicks: Batch<AnyRow>, _out: Output<Mapped>) {}

fn main() {}
