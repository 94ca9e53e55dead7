use flow_runtime::FlowRow;

#[derive(FlowRow)]
union Bits {
    whole: u32,
    float: f32,
}

fn main() {}
