//! Handlers that wait for as long as each row says, and then pass it on. The variable `HANDLER` chooses one.

use std::process::ExitCode;
use std::time::Duration;

use flow_runtime::prelude::*;
use flow_runtime::{App, Handlers};

#[derive(FlowRow)]
struct Request {
    id: u64,
    millis: u64,
}

impl Request {
    fn delay(&self) -> Duration {
        Duration::from_millis(self.millis)
    }
}

#[derive(FlowRow)]
struct Answer {
    id: u64,
}

#[computation(id = "call", concurrency = 200, spec = false)]
async fn awaits(request: Message<Request>, mut out: Output<Answer>) {
    tokio::time::sleep(request.delay()).await;
    out.emit(Answer { id: request.id });
}

#[computation(id = "call", concurrency = 200, spec = false)]
async fn awaits_in_source(request: Record<Request>, mut out: Output<Answer>) {
    tokio::time::sleep(request.delay()).await;
    out.emit(Answer { id: request.id });
}

#[computation(id = "call", spec = false)]
fn blocks(request: Message<Request>, mut out: Output<Answer>) {
    std::thread::sleep(request.delay());
    out.emit(Answer { id: request.id });
}

#[computation(id = "call", key = id, spec = false)]
fn blocks_by_key(request: Message<Request>, out: Output<Answer>) {
    blocks(request, out);
}

#[computation(id = "call", spec = false)]
fn blocks_in_source(request: Record<Request>, mut out: Output<Answer>) {
    std::thread::sleep(request.delay());
    out.emit(Answer { id: request.id });
}

fn main() -> ExitCode {
    let handlers = Handlers::new();
    let handlers = match std::env::var("HANDLER").unwrap_or_default().as_str() {
        "async" => handlers.with(awaits),
        "async-source" => handlers.with(awaits_in_source),
        "blocking" => handlers.with(blocks),
        "blocking-keyed" => handlers.with(blocks_by_key),
        "blocking-source" => handlers.with(blocks_in_source),
        other => panic!("there is no handler `{other}`"),
    };
    App::from_code().handlers(handlers).main()
}
