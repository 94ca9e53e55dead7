//! Rows bind by name, so none of these can put a value in the wrong place.
#![deny(warnings)]

use flow_runtime::prelude::*;

#[derive(FlowRow)]
#[flow(stream = "order")]
struct Reordered {
    comment: Option<String>,
    amount: i64,
    customer: u64,
}

#[derive(FlowRow)]
#[flow(stream = "order")]
struct Subset<'a> {
    /// A plain field for a nullable column.
    comment: &'a str,
    #[flow(default)]
    absent: u64,
}

#[derive(FlowRow)]
#[flow(stream = "order", exact)]
struct Exact {
    customer: u64,
    amount: i64,
    comment: Option<String>,
}

/// It leaves the nullable columns out.
#[derive(FlowRow)]
struct Invoice {
    total: i64,
    customer: u64,
}

#[computation(id = "billing", spec = "../specs/declared.yson")]
fn reordered(_order: Message<Reordered>, _out: Output<Invoice>) {}

#[computation(id = "billing", spec = "../specs/declared.yson")]
fn subset(_order: Message<Subset>, _out: Output<AnyRow>) {}

#[computation(id = "billing", spec = "../specs/declared.yson")]
fn exact(_order: Message<Exact>) {}

fn main() {}
