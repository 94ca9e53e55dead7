use flow_runtime::prelude::*;

#[computation(id = "decoder", spec = "../specs/undeclared.yson")]
fn on_raw(_raw: Message<AnyRow>) {}

fn main() {}
