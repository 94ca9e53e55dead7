//! Totals by page and minute. `flow-library HOW ROWS PAGES ARROW_FILE RESULT` prints the run's time as `job_ms=N`.
//!
//! `HOW` is `file`, `singly` or `bulk`; or `write`, which only makes the file. Sent rows are made while the clock runs.

use std::time::Instant;

use flow_runtime::aggregate::Sum;
use flow_runtime::connector::BoxError;
use flow_runtime::prelude::*;
use flow_runtime::{App, RunOptions};

/// As under `main!`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(FlowRow)]
struct Request<'a> {
    #[flow(event_time)]
    time: UnixTime,
    page: &'a str,
    bytes: u64,
}

#[derive(FlowRow)]
struct Total<'a> {
    page: &'a str,
    minute: UnixTime,
    bytes: u64,
}

#[computation(id = "total", key = page, tumbling = "1m")]
fn on_request(request: Message<Request>, mut bytes: Window<Sum<u64>>) {
    bytes.add(request.bytes);
}

#[computation(id = "total")]
fn on_minute(bytes: Closed<&str, Sum<u64>>, mut out: Output<Total>) {
    out.emit(Total { page: bytes.key(), minute: bytes.start().into(), bytes: bytes.get() });
}

fn main() -> Result<(), BoxError> {
    let [_, how, rows, pages, file, result] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: flow-library HOW ROWS PAGES ARROW_FILE RESULT".into());
    };
    let pages: Vec<_> = (0..pages.parse()?).map(|page: u32| format!("/page/{page}")).collect();
    // `library.py` has the same formulas in SQL.
    let mut requests = (0..rows.parse()?).map(|row: u64| Request {
        time: UnixTime::from_secs(1_700_000_000 + row / 20_000),
        page: &pages[((u64::from((row * 2_654_435_761) as u32) * pages.len() as u64) >> 32) as usize],
        bytes: row % 100,
    });

    let (app, started) = (App::from_code(), Instant::now());
    let mut options = match &**how {
        "write" => RunOptions::new().output("request", file),
        _ => RunOptions::new().output("total", result),
    };
    if how == "file" {
        app.start(options.input("request", file))?.finish()?;
    } else {
        let sender = options.sender::<Request>("request");
        let run = app.start(options)?;
        match &**how {
            "singly" => requests.try_for_each(|request| sender.send(request))?,
            _ => sender.send_all(requests)?,
        }
        run.finish()?;
    }
    println!("job_ms={}", started.elapsed().as_millis().max(1));
    Ok(())
}
