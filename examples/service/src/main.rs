//! An HTTP server that embeds a pipeline: it takes orders, asks a directory for each user's country, and keeps totals.
//!
//! ```sh
//! cargo run -- /tmp/orders 8080 &
//! curl localhost:8080/orders -d '{"user": 7, "amount": 30}'
//! curl localhost:8080/totals
//! ```
//!
//! An order is answered once it is in a checkpoint, so the server may be killed at any moment. `/totals` has the
//! countries whose totals have changed since it started.

mod http;
mod pipeline;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use flow_runtime::connector::BoxError;
use flow_runtime::{App, RowSender, RunOptions};
use hyper::StatusCode;

use crate::pipeline::{Order, Total};

struct Service {
    orders: RowSender<Order>,
    totals: Mutex<BTreeMap<String, u64>>,
}

impl Service {
    async fn answer(&self, route: &str, body: &[u8]) -> (StatusCode, String) {
        match route {
            "POST /orders" => match serde_json::from_slice(body) {
                Ok(order) => match self.store(order).await {
                    Ok(()) => (StatusCode::OK, "stored".to_owned()),
                    Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
                },
                Err(error) => (StatusCode::BAD_REQUEST, error.to_string()),
            },
            "GET /totals" => (StatusCode::OK, serde_json::json!(*self.totals.lock().unwrap()).to_string()),
            _ => (StatusCode::NOT_FOUND, "POST /orders, or GET /totals".to_owned()),
        }
    }

    async fn store(&self, order: Order) -> Result<(), BoxError> {
        self.orders.send_async(order).await?;
        self.orders.wait_for_checkpoint_async().await?;
        Ok(())
    }
}

/// Stands in for another team's service.
async fn directory(route: String, _body: Vec<u8>) -> (StatusCode, String) {
    match route.strip_prefix("GET /country/").and_then(|user| user.parse::<u64>().ok()) {
        Some(user) => (StatusCode::OK, ["Chile", "Japan", "Kenya"][(user % 3) as usize].to_owned()),
        None => (StatusCode::NOT_FOUND, "GET /country/USER".to_owned()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let [_, state, port] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: service STATE_DIRECTORY PORT".into());
    };
    let directory = http::serve(0, directory).await?;

    let mut options = RunOptions::new().state(state).follow().set(&format!("directory.address={directory}"));
    let (orders, mut totals) = (options.sender::<Order>("order"), options.receiver::<Total>("total"));
    let run = App::from_code().start_async(options).await?;

    let service = Arc::new(Service { orders, totals: Mutex::default() });
    let shared = service.clone();
    let answer = move |route: String, body: Vec<u8>| {
        let service = shared.clone();
        async move { service.answer(&route, &body).await }
    };
    println!("listening on {}", http::serve(port.parse()?, answer).await?);

    // A total may come twice after a crash, which does no harm here.
    while let Some(total) = totals.recv_async().await? {
        service.totals.lock().unwrap().insert(total.country.to_owned(), total.amount);
    }
    run.wait_async().await?;
    Ok(())
}
