//! An app whose handler does what each row tells it to. It is put together by hand, without `main!`.

use std::process::ExitCode;

use flow_runtime::prelude::*;
use flow_runtime::{App, Counter, Handlers};

static ORDERS: Counter = Counter::new("orders");

#[derive(FlowRow)]
struct Order<'a> {
    id: &'a str,
    time: UnixTime,
    act: &'a str,
}

#[derive(FlowRow)]
struct Done<'a> {
    id: &'a str,
}

#[computation(id = "obey", spec = "probe.yson")]
fn obey(order: Message<Order>, mut out: Output<Done>) -> Result<(), String> {
    ORDERS.increment();
    match order.act {
        "fail" => return Err(format!("{} was told to fail", order.id)),
        "panic" => panic!("{} was told to panic", order.id),
        "log" => {
            tracing::debug!(id = order.id, "a detail");
            tracing::info!(id = order.id, "some news");
            tracing::warn!(id = order.id, "a worry");
        }
        "hang" => {
            tracing::info!("hanging");
            loop {
                std::thread::park();
            }
        }
        _ => {}
    }
    out.emit(Done { id: order.id });
    Ok(())
}

/// The spec has no such computation, so the app starts only if this is left out.
#[computation(id = "unlisted", spec = false)]
fn unlisted(_: Message<Order>) {}

fn main() -> ExitCode {
    App::new("probe.yson", include_str!("probe.yson")).handlers(Handlers::new().with(obey)).main()
}
