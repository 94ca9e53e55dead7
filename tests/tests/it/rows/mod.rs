//! `#[derive(FlowRow)]` and `flow_runtime::row`.

mod encodings;
mod forms;
mod parquet;
mod random;
mod round_trip;

use flow_runtime::FlowRow;

/// `name: type, …`
fn columns<T: FlowRow>() -> String {
    let columns = T::schema().columns.into_iter().map(|column| format!("{}: {}", column.name, column.ty));
    columns.collect::<Vec<_>>().join(", ")
}
