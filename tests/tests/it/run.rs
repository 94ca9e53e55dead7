//! `run` over finite input: what it writes where, what it says, and how it exits.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{HIT_HEADER, JOIN, JOIN_SPEC, PROBE, Running, SAMPLE_JOINED, Sandbox, csv_rows};

const SAMPLE: &str = "run --input hit=hit.csv --input action=action.csv";

/// An `orders.csv` of many rows that ask for nothing, but for the one on line 5,002.
fn orders(act: &str) -> Sandbox {
    let row = |row| format!("k{row},{},{}\n", 1000 + row / 100, if row == 5000 { act } else { "pass" });
    let sandbox = Sandbox::new();
    sandbox.write("orders.csv", format!("id,time,act\n{}", (0..20_000).map(row).collect::<String>()));
    sandbox
}

#[test]
fn rows_go_to_standard_output_and_the_summary_to_standard_error() {
    let outcome =
        Sandbox::with_sample().run(JOIN, &format!("{SAMPLE} --output joined_action=csv:-")).exits(0);
    assert_eq!(csv_rows(&outcome.stdout), SAMPLE_JOINED);
    let outcome = outcome.says("input action 5 input hit 4 output joined_action 3 to standard output");
    outcome.says("9 rows in, 3 out").never_says("warning").never_says("\u{1b}");
}

#[test]
fn an_input_goes_by_its_source_or_its_reader_and_may_be_standard_input() {
    let sandbox = Sandbox::with_sample();
    let mut running =
        sandbox.start(JOIN, "run -i hit_queue=csv:- -i action_reader=action.csv -o joined_action=out.csv");
    running.stdin().write_all(sandbox.read("hit.csv").as_bytes()).unwrap();
    running.wait().exits(0);
    assert_eq!(sandbox.csv_rows("out.csv"), SAMPLE_JOINED);
}

#[test]
fn a_config_replaces_the_built_in_spec() {
    let sandbox = Sandbox::with_sample();
    sandbox
        .write("patient.yson", JOIN_SPEC.replace("wait_for_actions = \"10s\"", "wait_for_actions = \"1m\""));
    let outcome = sandbox.run(JOIN, &format!("{SAMPLE} --config patient.yson -o joined_action=csv:-"));
    outcome.exits(0).prints("clicked-too-late,1007,true,1008,1019,/coats");
}

#[test]
fn a_run_with_no_output_says_how_to_get_one() {
    let outcome = Sandbox::with_sample().run(JOIN, SAMPLE).exits(0);
    assert_eq!(outcome.says("add `--output joined_action=-`").says("stream joined_action 3").stdout, "");
}

#[test]
fn a_wrong_call_names_its_fix_and_touches_nothing() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("join.json", JOIN_SPEC);
    let before = (sandbox.list("."), sandbox.read("hit.csv"));
    let cases = [
        ("run".to_owned(), "needs `--input hit=PLACE --input action=PLACE`"),
        ("run -i hit=hit.csv -o joined_action=out.csv".to_owned(), "needs `--input action=PLACE`"),
        ("run -i hits=hit.csv".to_owned(), "did you mean `hit`?"),
        ("run -i hit.csv".to_owned(), "`--input hit=hit.csv`"),
        ("run -i hit=- -i action=-".to_owned(), "only one input can be standard input"),
        (format!("{SAMPLE} -o joined=out.csv"), "there is no output `joined`"),
        (format!("{SAMPLE} -o joined_action=out.xlsx"), "cannot tell the format of out.xlsx"),
        (format!("{SAMPLE} -o joined_action=hit.csv"), "would overwrite the input"),
        (format!("{SAMPLE} --summary ./hit.csv"), "would overwrite the input"),
        (format!("{SAMPLE} --summary none/summary.json"), "there is no directory none"),
        (format!("{SAMPLE} --config join.json -o joined_action=join.json"), "is also the config"),
        (format!("{SAMPLE} --state state -o joined_action=state/out/"), "is inside the state directory"),
        (format!("{SAMPLE} --workers 0"), "--workers"),
        (format!("{SAMPLE} --keep-open"), "--state"),
        (format!("{SAMPLE} --state state --keep-open --follow"), "cannot be used with"),
        (format!("{SAMPLE} --state state --checkpoint-interval soon"), "such as 500ms"),
        (format!("{SAMPLE} --listen localhost"), "HOST:PORT"),
    ];
    for (arguments, message) in cases {
        assert_eq!(sandbox.run(JOIN, &arguments).says(message).exits(2).stdout, "");
        assert_eq!((sandbox.list("."), sandbox.read("hit.csv")), before, "{arguments}");
    }
}

#[test]
fn a_refused_start_does_not_spoil_the_state_directory() {
    let sandbox = Sandbox::with_sample();
    let run = |hits: &str, output: &str| {
        sandbox.run(
            JOIN,
            &format!("run -i hit={hits} -i action=action.csv -o joined_action={output} --state state"),
        )
    };
    run("none.csv", "csv:out/").exits(1).says("cannot read none.csv");
    run("hit.csv", "out.csv").exits(2).says("directory");
    assert_eq!(sandbox.list("."), ["action.csv", "hit.csv", "state"]);
    run("hit.csv", "csv:out/").exits(0);
    assert_eq!(sandbox.csv_rows("out"), SAMPLE_JOINED);
}

#[test]
fn a_bad_value_is_located_and_leaves_no_output() {
    let sandbox = Sandbox::with_sample();
    sandbox.append("hit.csv", "odd,\u{1b}[2Jnoon,/\n");
    let outcome = sandbox.run(JOIN, &format!("{SAMPLE} -o joined_action=out.csv")).exits(1);
    outcome.says("hit.csv, line 6").says("hit_time").says("noon").never_says("\u{1b}");
    assert_eq!(sandbox.list("."), ["action.csv", "hit.csv"]);
}

#[test]
fn rejected_rows_are_recorded_and_counted() {
    let sandbox = Sandbox::with_sample();
    sandbox.append("hit.csv", "odd,noon,/\n");
    let outcome =
        sandbox.run(JOIN, &format!("{SAMPLE} -o joined_action=out.csv --rejects bad.jsonl")).exits(0);
    outcome.says("rejected 1 bad row; see bad.jsonl").says("3 out");
    assert_eq!(sandbox.csv_rows("out.csv"), SAMPLE_JOINED);
    assert!(sandbox.read("bad.jsonl").contains("odd,noon,/"));
}

#[test]
fn a_handlers_error_or_panic_names_computation_key_and_row() {
    for (act, message) in
        [("fail", "failed: k5000 was told to fail"), ("panic", "panicked at tests/apps/probe.rs:")]
    {
        for workers in [1, 4] {
            let sandbox = orders(act);
            let outcome =
                sandbox.run(PROBE, &format!("run -i order=orders.csv -o done=out.csv --workers {workers}"));
            let outcome = outcome.exits(1).says("error: computation `obey`").says(message).says("key:");
            outcome.says("orders.csv, line 5002").never_says("thread '");
            assert_eq!(sandbox.list("."), ["orders.csv"]);
        }
    }
}

#[test]
fn late_rows_are_counted_with_their_cause_and_cure() {
    let sandbox = Sandbox::with_sample();
    let on_time: String = (0..20_000).map(|row| format!("h{row},2000,/\n")).collect();
    sandbox.write("hit.csv", format!("{HIT_HEADER}ahead,2005,/\n{on_time}behind,1900,/\n"));
    sandbox.append("action.csv", "ahead,2005,false,2006\n");
    sandbox
        .run(JOIN, SAMPLE)
        .exits(0)
        .says("1 row of `hit` came late")
        .says("`out_of_orderness_bound = \"105s\"` in `hit_reader`")
        .says("pushed furthest by hit.csv, line 2, whose event time is 2005");
    sandbox.run(JOIN, &format!("{SAMPLE} --fail-on-late")).exits(1).says("hit.csv, line 20003");
}

#[test]
fn the_summary_is_written_as_json_after_success_and_failure() {
    let summary = |act: &str, status| {
        let sandbox = orders(act);
        sandbox.run(PROBE, "run -i order=orders.csv -o done=out.csv --summary summary.json").exits(status);
        serde_json::from_str::<Value>(&sandbox.read("summary.json")).unwrap()
    };
    let done = summary("pass", 0);
    let facts =
        ["/ok", "/phase", "/rows_in", "/rows_out", "/inputs/0/name", "/outputs/0/place", "/counters/orders"];
    assert_eq!(
        json!(facts.map(|fact| done.pointer(fact))),
        json!([true, "finished", 20_000, 20_000, "order", "out.csv", 20_000])
    );
    let failed = summary("fail", 1);
    assert_eq!(failed["ok"], false);
    assert!(failed["error"].as_str().unwrap().contains("told to fail"), "{failed}");
}

#[test]
fn quiet_and_rust_log_choose_what_is_said() {
    let sandbox = orders("log");
    let run = |flags: &str, filter: &str| {
        let mut command = sandbox.command(PROBE, &format!("run -i order=orders.csv -o done=- {flags}"));
        Running::start(command.env("RUST_LOG", filter)).wait().exits(0)
    };
    run("", "")
        .says("note: probe: some news id=\"k5000\"")
        .says("counter orders 20,000")
        .never_says("a detail");
    run("", "probe=debug").says("debug: probe: a detail");
    run("", "error").never_says("a worry");
    let quiet = run("--quiet", "").says("warning: probe: a worry");
    assert_eq!(quiet.stderr.lines().count(), 1, "{}", quiet.stderr);
}

#[test]
fn a_fraction_that_a_unix_time_ignores_gives_one_warning_with_its_place() {
    let sandbox = orders("add a fraction");
    let mut command = sandbox.command(PROBE, "run -i order=orders.csv -o done=- --quiet");
    let outcome = Running::start(&mut command).wait().exits(0).says("apps/probe.rs:").says("use `Timestamp`");
    assert_eq!(outcome.stderr.matches("a fraction of a second was ignored").count(), 1);
}

#[test]
fn a_reader_that_has_had_enough_is_no_failure() {
    let sandbox = orders("pass");
    let mut command = sandbox.command(PROBE, "run -i order=orders.csv -o done=-");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
}
