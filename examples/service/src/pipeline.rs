//! The handlers, which do not know that a server runs them.

use std::net::SocketAddr;

use flow_runtime::FlowResource;
use flow_runtime::connector::BoxError;
use flow_runtime::prelude::*;
use serde::Deserialize;

#[derive(FlowRow, Deserialize)]
pub struct Order {
    user: u64,
    amount: u32,
}

#[derive(FlowRow)]
struct Sale<'a> {
    country: &'a str,
    amount: u32,
}

#[derive(FlowRow, Default)]
struct Revenue {
    amount: u64,
}

#[derive(FlowRow)]
pub struct Total<'a> {
    pub country: &'a str,
    pub amount: u64,
}

/// The service that knows where users live.
#[derive(Deserialize)]
struct Directory {
    address: SocketAddr,
}

impl FlowResource for Directory {
    type Params = Self;

    fn load(directory: Self) -> Result<Self, BoxError> {
        Ok(directory)
    }
}

#[computation(id = "locate", concurrency = 100, timeout = "30s")]
async fn locate(
    order: Message<Order>,
    directory: Resource<Directory>,
    mut out: Output<Sale>,
) -> Result<(), BoxError> {
    let country = crate::http::get(directory.address, &format!("/country/{}", order.user)).await?;
    out.emit(Sale { country: &country, amount: order.amount });
    Ok(())
}

#[computation(id = "add", key = country)]
fn add(sale: Message<Sale>, mut revenue: State<Revenue>, mut out: Output<Total>) {
    let revenue = revenue.get_or_insert_with(Revenue::default);
    revenue.amount += u64::from(sale.amount);
    out.emit(Total { country: sale.country, amount: revenue.amount });
}
