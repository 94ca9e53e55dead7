use flow_runtime::FlowRow;

#[derive(FlowRow)]
#[flow(via = String)]
struct Address {
    #[flow(rename = "ip")]
    octets: [u8; 4],
}

fn main() {}
