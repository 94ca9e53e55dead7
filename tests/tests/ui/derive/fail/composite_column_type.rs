use flow_runtime::FlowRow;

#[derive(FlowRow)]
struct Hit {
    #[flow(column_type = "decimal(9, 2)")]
    price: f64,
}

fn main() {}
