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
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(20));
    let (mut acknowledged, mut received) = (0, BTreeSet::new());
    for _ in 0..15 {
        // An acknowledgement is for 50 rows, so every kill leaves some that were not received.
        let mut running = sandbox.start(EMBEDDER, &format!("feed {} {}", u64::MAX, rng.u64(..50)));
        running.wait_until("an acknowledgement", |it| numbers(&it.stdout(), "acknowledged").count() > 0);
        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        running.signal("KILL");
        let printed = running.wait().stdout;
        assert!(numbers(&printed, "resumed").next().unwrap() >= acknowledged);
        acknowledged = numbers(&printed, "acknowledged").last().unwrap();
        received.extend(numbers(&printed, "received"));
    }
    let rows = acknowledged + 200;
    let printed = sandbox.run(EMBEDDER, &format!("feed {rows} {}", u64::MAX)).exits(0).stdout;
    assert!(numbers(&printed, "resumed").next().unwrap() >= acknowledged);
    received.extend(numbers(&printed, "received"));
    assert!(received.into_iter().eq(0..rows));
    let mut expected: Vec<_> = (0..rows).map(|id| format!("{id},{}", id / 10 + 1)).collect();
    expected.sort();
    assert!(sandbox.csv_rows("out") == expected);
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
