//! Totals by key, in the window that the variable `WINDOW` names.

use std::process::ExitCode;

use flow_runtime::aggregate::{Count, Sum};
use flow_runtime::prelude::*;
use flow_runtime::{App, Handlers};

#[derive(FlowRow)]
struct Event {
    #[flow(event_time)]
    time: UnixTime,
    key: u64,
    value: u64,
}

#[derive(FlowRow, Default, Merge)]
struct Tally {
    rows: Count,
    sum: Sum<u64>,
}

#[derive(FlowRow)]
struct Total {
    key: u64,
    stop: UnixTime,
    #[flow(flatten)]
    tally: Tally,
}

macro_rules! windows {
    ($($name:ident [$($window:tt)*])*) => {$(
        #[computation(id = "total", key = key, $($window)*)]
        fn $name(event: Message<Event>, mut tally: Window<Tally>) {
            tally.rows.add();
            tally.sum.add(event.value);
        }
    )*};
}

windows! {
    long [tumbling = "100s"]
    short [tumbling = "1s"]
    sliding [sliding = "100s", every = "1s"]
}

#[computation(id = "total")]
fn on_closed(window: Closed<u64, Tally>, mut out: Output<Total>) {
    out.emit(Total { key: *window.key(), stop: window.end().into(), tally: window.into_inner() });
}

fn main() -> ExitCode {
    let handlers = match std::env::var("WINDOW").as_deref() {
        Ok("tumbling 100s") => Handlers::new().with(long),
        Ok("tumbling 1s") => Handlers::new().with(short),
        Ok("sliding 100s") => Handlers::new().with(sliding),
        _ => {
            eprintln!("set WINDOW to `tumbling 100s`, `tumbling 1s` or `sliding 100s`");
            return ExitCode::FAILURE;
        }
    };
    App::from_code().handlers(handlers.with(on_closed)).main()
}
