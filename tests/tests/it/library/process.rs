//! A real program that embeds a pipeline.

use std::collections::BTreeSet;

use super::*;

/// `apps/embedder.rs`.
const EMBEDDER: &str = env!("CARGO_BIN_EXE_embedder");

fn numbers<'a>(printed: &'a str, word: &'a str) -> impl Iterator<Item = u64> + 'a {
    let whole_lines = printed.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    whole_lines.filter_map(move |line| line.strip_prefix(word)?.trim().parse().ok())
}

#[test]
fn kills_lose_no_acknowledged_row_and_no_row_of_a_receiver() {
    const ROWS: u64 = 3000;
    let (mut rng, mut kills_with_rows_unreceived) = (fastrand::Rng::with_seed(20), 0);
    while kills_with_rows_unreceived < 8 {
        let (sandbox, mut acknowledged, mut received) = (Sandbox::new(), 0, BTreeSet::new());
        for attempt in 0.. {
            let mut running = sandbox.start(EMBEDDER, &format!("feed {ROWS}"));
            let is_killed = attempt < 8;
            if is_killed {
                running.wait_until("the start", |running| running.stdout().contains('\n'));
                std::thread::sleep(Duration::from_micros(rng.u64(..40_000)));
                running.signal("KILL");
            }
            let outcome = running.wait();
            assert!(numbers(&outcome.stdout, "resumed").next().unwrap() >= acknowledged);
            acknowledged = numbers(&outcome.stdout, "acknowledged").fold(acknowledged, u64::max);
            received.extend(numbers(&outcome.stdout, "received"));
            if outcome.status.code().is_some() {
                outcome.exits(0);
                break;
            }
            kills_with_rows_unreceived += usize::from((received.len() as u64) < acknowledged);
        }
        let mut expected: Vec<_> = (0..ROWS).map(|id| format!("{id},{}", id / 10 + 1)).collect();
        expected.sort();
        assert!(sandbox.csv_rows("out") == expected);
        assert!(received.into_iter().eq(0..ROWS));
    }
}

#[cfg(unix)]
#[test]
fn it_prints_nothing_and_leaves_signals_panics_and_logging_to_the_program() {
    use std::os::unix::process::ExitStatusExt;
    let sandbox = Sandbox::new();
    let mut running = sandbox.start(EMBEDDER, "quiet");
    running.wait_until("the last run", |_| sandbox.path("ready").exists());
    let outcome = running.stop();
    assert_eq!((outcome.status.signal(), &*outcome.stdout, &*outcome.stderr), (Some(15), "", ""));
}

#[test]
fn the_command_line_takes_an_apps_own_scheme() {
    Sandbox::new().run(EMBEDDER, "run -i event=one://7 -o seen=csv:-").exits(0).prints("id,count 7,1");
}

#[test]
fn no_refusal_repeats_a_password() {
    let sandbox = Sandbox::new();
    for flag in
        ["", "-i ", "-i evnt=", "-o seen=", "--rejects ", "--summary ", "--workers ", "--partition-by "]
    {
        let arguments = format!("run -i event=one://7 {flag}other://ann:hunter2@host/db?table=t");
        sandbox.run(EMBEDDER, &arguments).exits(2).never_says("hunter2");
    }
}
