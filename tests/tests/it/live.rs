//! Runs that stop and go on: `--keep-open`, `--follow`, signals, and the `state` command.

use std::fs;

use crate::support::{
    ACTION_HEADER, HIT_HEADER, JOIN, JOIN_SPEC, PROBE, Running, SAMPLE_JOINED, Sandbox, csv_rows,
};

const DURABLE: &str = "run -i hit=hit.csv -i action=action.csv -o joined_action=csv:out/ --state state";
const FOLLOW: &str = "run -i hit=hit.csv -i action=action.csv -o joined_action=csv:- --follow";

/// Adds a hit and its show, which move both watermarks to ten seconds before `time`.
fn add_pair(sandbox: &Sandbox, id: &str, time: u64) -> String {
    sandbox.append("hit.csv", &format!("{id},{time},/\n"));
    sandbox.append("action.csv", &format!("{id},{time},false,{time}\n"));
    format!("{id},{time},false,{time},0,/")
}

#[track_caller]
fn wait_for_rows(running: &mut Running, rows: usize) {
    running.wait_until("the rows", |running| running.stdout().matches('\n').count() > rows);
}

#[test]
fn keep_open_saves_windows_for_the_next_run() {
    let sandbox = Sandbox::with_sample();
    let keep_open = format!("{DURABLE} --keep-open");
    sandbox.run(JOIN, &keep_open).exits(0).says("4 keys and 4 timers are still open, saved in state");
    assert_eq!(sandbox.csv_rows("out"), [""; 0]);

    let next = add_pair(&sandbox, "next", 2000);
    sandbox.append("hit.csv", "half,2001,/wri");
    sandbox.run(JOIN, &keep_open).exits(0).says("2 rows in, 3 out");
    assert_eq!(sandbox.csv_rows("out"), SAMPLE_JOINED);

    sandbox.append("hit.csv", "tten\n");
    sandbox.append("action.csv", "half,2001,false,2002\n");
    sandbox.run(JOIN, DURABLE).exits(0).says("Finished");
    let mut expected = [&SAMPLE_JOINED[..], &[&next, "half,2001,false,2002,0,/written"]].concat();
    expected.sort_unstable();
    assert_eq!(sandbox.csv_rows("out"), expected);
}

#[test]
fn a_finished_run_does_nothing_again_and_refuses_new_rows() {
    let sandbox = Sandbox::with_sample();
    sandbox.run(JOIN, DURABLE).exits(0);
    sandbox.run(JOIN, DURABLE).exits(0).says("Finished already");
    add_pair(&sandbox, "next", 2000);
    assert!(!sandbox.run(JOIN, DURABLE).says("--keep-open").status.success());
    assert_eq!(sandbox.csv_rows("out"), SAMPLE_JOINED);
}

#[test]
fn standard_output_is_said_not_to_be_exactly_once() {
    let arguments = "run -i hit=hit.csv -i action=action.csv -o joined_action=- --state state";
    Sandbox::with_sample().run(JOIN, arguments).exits(0).says("standard output cannot be exactly once");
}

#[test]
fn state_lists_and_exports_what_is_stored() {
    let sandbox = Sandbox::with_sample();
    sandbox.run(JOIN, &format!("{DURABLE} --keep-open")).exits(0);
    // Any app can read it.
    sandbox
        .run(PROBE, "state state")
        .exits(0)
        .prints("of an open run")
        .prints("hit 1970-01-01T00:16:37Z")
        .prints("state /join-state 4 keys")
        .prints("timers timer 4 timers the first is due at 1970-01-01T00:16:50Z")
        .prints("action.csv 5 rows");
    let exported = sandbox.run(JOIN, "state state -o /join-state=csv:-").exits(0).says("Exported 4 rows");
    assert_eq!(
        exported.stdout,
        "hit_id,hit_time,hit_payload,show_time,click_time\nclicked,1000,/shoes,1001,1006\n\
         clicked-too-late,1007,/coats,1008,\nnever-shown,1005,/socks,,\nshown,1002,/hats,1003,\n"
    );
    sandbox.run(JOIN, "state state -o join-state=-").exits(2).says("did you mean `/join-state`?");
    sandbox.run(JOIN, "state state -o /join-state=csv:state/manifest").exits(2).says("state directory");
    assert!(!sandbox.run(JOIN, "state nowhere").says("nowhere").status.success());
    assert!(!sandbox.path("nowhere").exists());
}

#[test]
fn a_running_pipelines_state_can_be_read_but_not_shared() {
    let sandbox = Sandbox::with_sample();
    let follow = format!("{DURABLE} --follow --checkpoint-interval 50ms");
    let mut running = sandbox.start(JOIN, &follow);
    running.wait_until("the state", |_| {
        sandbox.run(JOIN, "state state -o /join-state=-").stdout.lines().count() == 4
    });
    assert!(!sandbox.run(JOIN, &follow).says("another process").status.success());
    running.stop().exits(0);
}

#[test]
fn a_signal_commits_and_closes_no_window() {
    for signal in ["INT", "TERM"] {
        let sandbox = Sandbox::with_sample();
        let next = add_pair(&sandbox, "next", 2000);
        let follow = format!("{DURABLE} -o joined_action=csv:- --follow --checkpoint-interval 1h");
        let mut running = sandbox.start(JOIN, &follow);
        wait_for_rows(&mut running, 3);
        running.signal(signal);
        running
            .wait()
            .exits(0)
            .says("1 key and 1 timer are still open, saved in state")
            .says("Stopped after");
        assert_eq!(sandbox.csv_rows("out"), SAMPLE_JOINED);
        let resumed =
            sandbox.run(JOIN, &format!("{DURABLE} -o joined_action=csv:-")).exits(0).says("0 rows in");
        assert_eq!(csv_rows(&resumed.stdout), [next]);
    }
}

#[test]
fn a_finite_run_that_is_stopped_without_state_fails_and_leaves_no_file() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.start(PROBE, "run -i order=csv:- -o done=out.csv --listen 0");
    let stdin = running.stdin();
    running.wait_to_say("the status page");
    running.stop().exits(1).says("--state");
    drop(stdin);
    assert_eq!(sandbox.list("."), [""; 0]);
}

#[test]
fn a_second_signal_ends_a_run_that_cannot_stop() {
    let sandbox = Sandbox::new();
    sandbox.write("orders.csv", "id,time,act\na,1,hang\n");
    let mut running = sandbox.start(PROBE, "run -i order=orders.csv");
    running.wait_to_say("hanging");
    running.signal("INT");
    running.wait_to_say("a second signal exits at once");
    // Signals that come together count as one.
    std::thread::sleep(std::time::Duration::from_millis(200));
    running.signal("INT");
    running.wait().exits(130);
}

#[test]
fn follow_fires_timers_as_lines_are_appended() {
    let sandbox = Sandbox::with_sample();
    let mut running = sandbox.start(JOIN, FOLLOW);
    let first = add_pair(&sandbox, "then", 2000);
    wait_for_rows(&mut running, 3);
    assert_eq!(csv_rows(&running.stdout()), SAMPLE_JOINED);

    sandbox.append("hit.csv", "torn,2100,/ha");
    sandbox.append("action.csv", "torn,2100,false,2101\n");
    sandbox.append("hit.csv", "lf\n");
    add_pair(&sandbox, "open", 3000);
    wait_for_rows(&mut running, 5);
    let outcome = running.stop().exits(0).says("1 key and 1 timer are still open, and are lost");
    assert_eq!(
        csv_rows(&outcome.stdout),
        [&SAMPLE_JOINED[..], &[&first, "torn,2100,false,2101,0,/half"]].concat()
    );
}

#[test]
fn follow_reads_each_row_once_through_rotation_and_restart() {
    // The input is the live file alone, or a directory in which the rotated file stays visible.
    for input in ["logs/orders.csv", "logs/"] {
        let sandbox = Sandbox::new();
        let rotate = |to: &str| fs::rename(sandbox.path("logs/orders.csv"), sandbox.path(to)).unwrap();
        let follow = format!(
            "run -i order={input} -o done=csv:out/ --state state --follow --checkpoint-interval 20ms"
        );
        let wait_for = |running: &mut Running, rows| {
            running.wait_until("rows", |_| sandbox.csv_rows("out").len() >= rows)
        };
        sandbox.write("logs/orders.csv", "id,time,act\na,1,pass\n");
        let mut running = sandbox.start(PROBE, &follow);
        wait_for(&mut running, 1);

        sandbox.append("logs/orders.csv", "b,2,pass\n");
        rotate("logs/orders-1.csv");
        sandbox.write("logs/orders.csv", "id,time,act\nc,3,pass\n");
        wait_for(&mut running, 3);
        fs::remove_file(sandbox.path("logs/orders-1.csv")).unwrap();
        sandbox.append("logs/orders.csv", "d,4,pass\n");
        wait_for(&mut running, 4);
        running.stop().exits(0);

        rotate("logs/orders-2.csv");
        sandbox.write("logs/orders.csv", "id,time,act\ne,5,pass\n");
        let mut running = sandbox.start(PROBE, &follow);
        wait_for(&mut running, 5);
        running.stop().exits(0);
        assert_eq!(sandbox.csv_rows("out"), ["a", "b", "c", "d", "e"], "{input}");
    }
}

#[test]
fn a_quiet_input_that_holds_time_back_is_named() {
    let sandbox = Sandbox::with_sample();
    sandbox.append("hit.csv", "ahead,5000,/\n");
    let mut running = sandbox.start(JOIN, FOLLOW);
    running.wait_to_say("has been quiet");
    let outcome =
        running.stop().exits(0).says("the input `action`").says("holds time at 1970-01-01T00:16:49Z");
    assert_eq!(csv_rows(&outcome.stdout), [""; 0]);
}

#[test]
fn idle_partitions_let_time_pass_quiet_inputs() {
    let sandbox = Sandbox::new();
    let bound = "out_of_orderness_bound = \"10s\"";
    let idle = format!("{bound}; idle_partitions = {{duration = \"1s\"; max_ratio = 1.0}}");
    sandbox.write("idle.yson", JOIN_SPEC.replace(bound, &idle));
    sandbox.write("hit.csv", HIT_HEADER);
    sandbox.write("action.csv", ACTION_HEADER);
    let only = add_pair(&sandbox, "only", 1000);
    let mut running = sandbox.start(JOIN, &format!("{FOLLOW} --config idle.yson"));
    wait_for_rows(&mut running, 1);
    assert_eq!(csv_rows(&running.stop().exits(0).stdout), [only]);
}
