use flow_runtime::FlowRow;

#[derive(FlowRow)]
enum Action {
    Show,
    Click { x: u32 },
}

fn main() {}
