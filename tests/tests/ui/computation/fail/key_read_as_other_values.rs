use flow_runtime::prelude::*;

#[computation(id = "count", spec = "../specs/attributes.yson")]
fn of_another_type(_: Timer<u64>) {}

#[computation(id = "count", spec = "../specs/attributes.yson")]
fn too_many(_: Timer<(&str, u64)>) {}

fn main() {}
