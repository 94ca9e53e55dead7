//! Slow handlers in the real binary, stopped and killed in the middle of a step.

use crate::support::{Running, Sandbox};

/// `benches/calls`.
const CALLS: &str = env!("CARGO_BIN_EXE_calls");

/// `rows` make one step, which takes the handler some seconds.
fn ends_with_every_row_once(handler: &str, rows: usize, millis: u64) {
    let sandbox = Sandbox::new();
    let lines: String = (0..rows).map(|id| format!("{id},{millis}\n")).collect();
    sandbox.write("in.csv", format!("id,millis\n{lines}"));
    let start = |workers: usize| {
        let arguments = format!(
            "run --input request=in.csv --output answer=csv:out/ --state state --checkpoint-interval 5ms --workers {workers}"
        );
        Running::start(sandbox.command(CALLS, &arguments).env("HANDLER", handler))
    };
    let answered = || {
        let mut ids: Vec<usize> = sandbox.csv_rows("out").iter().map(|id| id.parse().unwrap()).collect();
        ids.sort_unstable();
        assert!(ids.iter().copied().eq(0..ids.len()), "{handler} has lost or repeated a row: {ids:?}");
        ids.len()
    };
    for (signal, workers) in [("TERM", 2), ("KILL", 3)] {
        let (before, mut running) = (answered(), start(workers));
        running.wait_until("more rows", |_| sandbox.csv_rows("out").len() > before);
        running.signal(signal);
        assert_eq!(running.wait().status.code(), (signal == "TERM").then_some(0));
        assert!(answered() < rows || signal == "KILL", "{handler} went on to the end of the step");
    }
    start(32).wait().exits(0);
    assert_eq!(answered(), rows);
}

#[test]
fn blocking_handlers_end_with_every_row_once() {
    std::thread::scope(|scope| {
        for handler in ["blocking", "blocking-keyed", "blocking-source"] {
            scope.spawn(move || ends_with_every_row_once(handler, 1000, 50));
        }
    });
}

#[test]
fn async_handlers_end_with_every_row_once() {
    std::thread::scope(|scope| {
        for handler in ["async", "async-source"] {
            scope.spawn(move || ends_with_every_row_once(handler, 1000, 1500));
        }
    });
}
