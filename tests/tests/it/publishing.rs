//! Status 0 means that every output is whole, whatever readers, consumers and other runs do.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{JOIN, PROBE, SAMPLE_JOINED, Sandbox};

const SAMPLE: &str = "run -i hit=hit.csv -i action=action.csv";

/// Far more than a pipe holds.
fn orders() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows: String = (1..=20_000).map(|row| format!("order-{row},{row},pass\n")).collect();
    sandbox.write("in/orders.csv", format!("id,time,act\n{rows}"));
    sandbox
}

fn make_pipe(sandbox: &Sandbox, name: &str) {
    assert!(Command::new("mkfifo").arg(sandbox.path(name)).status().unwrap().success());
}

fn has_unfinished_file(sandbox: &Sandbox, directory: &str) -> bool {
    sandbox.list(directory).iter().any(|name| name.ends_with(".unfinished"))
}

/// The status and messages of a command whose standard output nobody reads.
fn with_closed_output(sandbox: &Sandbox, program: &str, arguments: &str) -> (Option<i32>, String) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sandbox.command(program, arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_closed_standard_output_is_a_success_only_if_it_is_the_one_output() {
    for (others, status) in
        [("", 0), ("-o done=done.csv", 1), ("--rejects bad.csv", 1), ("-o done=out/ --state st", 1)]
    {
        let sandbox = orders();
        let arguments = format!("run -i order=in/ -o done=- --summary summary.json {others}");
        let (code, said) = with_closed_output(&sandbox, PROBE, &arguments);
        assert_eq!(
            (code, said.contains("other outputs are not complete")),
            (Some(status), status == 1),
            "{said}"
        );
        assert_eq!(serde_json::from_str::<Value>(&sandbox.read("summary.json")).unwrap()["ok"], status == 0);
    }
}

#[test]
fn a_signal_ends_a_run_that_waits_for_a_pipe_and_names_it() {
    let as_output = "-o done=pipe.csv --state st";
    let cases = [(as_output, false), (as_output, true), ("--summary pipe.csv", false)];
    let runs = cases.map(|(output, is_opened)| {
        let sandbox = Sandbox::new();
        // Both rows are handled in one step, and the second is more than a pipe holds.
        sandbox.write("in/orders.csv", format!("id,time,act\na,1,log\n{},1,pass\n", "b".repeat(200_000)));
        make_pipe(&sandbox, "pipe.csv");
        let mut running = sandbox.start(PROBE, &format!("run -i order=in/ -o done=out/ {output}"));
        let reader = is_opened.then(|| File::open(sandbox.path("pipe.csv")).unwrap());
        running.wait_to_say(if output == as_output { "some news" } else { "Finished" });
        running.signal("TERM");
        (running, reader, sandbox)
    });
    for (running, _reader, sandbox) in runs {
        running.wait().exits(1).says("cannot write pipe.csv: nothing reads from it");
        assert!(!has_unfinished_file(&sandbox, "out"));
    }
}

#[test]
fn a_second_run_on_a_directory_is_refused_and_a_killed_one_leaves_nothing_for_good() {
    let sandbox = orders();
    let mut first = sandbox.start(PROBE, "run -i order=csv:- -o done=csv:out/");
    first.wait_until("its file", |_| has_unfinished_file(&sandbox, "out"));
    let second = "run -i order=in/ -o done=csv:out/";
    sandbox.run(PROBE, second).exits(1).says("another process is writing to the output directory out/");
    drop(first);
    assert!(has_unfinished_file(&sandbox, "out"));
    sandbox.run(PROBE, second).exits(0);
    assert_eq!((sandbox.list("out").len(), sandbox.csv_rows("out").len()), (1, 20_000));
}

#[test]
fn a_directory_that_is_swapped_under_an_unfinished_file_fails_the_run_and_loses_no_row() {
    let sandbox = orders();
    let run = "run -i order=in/ -o done=csv:out/ --state st";
    let mut running = sandbox.start(PROBE, &format!("{run} --follow --checkpoint-interval 1h"));
    running.wait_until("its file", |_| has_unfinished_file(&sandbox, "out"));
    fs::rename(sandbox.path("out"), sandbox.path("batch")).unwrap();
    fs::create_dir(sandbox.path("out")).unwrap();
    running.stop().exits(1).says("was moved or removed").says("Run the command again");
    sandbox.run(PROBE, run).exits(0);
    assert_eq!((sandbox.csv_rows("batch").len(), sandbox.csv_rows("out").len()), (0, 20_000));
}

#[test]
fn a_published_directory_may_be_taken_after_a_kill() {
    let sandbox = Sandbox::with_sample();
    let run = format!("{SAMPLE} -o joined_action=csv:out/ --state st");
    let mut running = sandbox.start(JOIN, &format!("{run} --follow --checkpoint-interval 10ms"));
    sandbox.append("hit.csv", "later,5000,/\n");
    sandbox.append("action.csv", "other,5000,false,5000\n");
    running.wait_until("the rows", |_| {
        sandbox.csv_rows("out").len() == 3 && !has_unfinished_file(&sandbox, "out")
    });
    drop(running);
    fs::rename(sandbox.path("out"), sandbox.path("batch")).unwrap();
    sandbox.run(JOIN, &run).exits(0);
    assert_eq!(
        (sandbox.csv_rows("batch"), sandbox.list("out")),
        (SAMPLE_JOINED.map(String::from).into(), vec![])
    );
}

#[test]
fn every_kind_of_output_keeps_the_mode_of_the_file_that_it_replaces_and_its_link() {
    let sandbox = Sandbox::with_sample();
    let names = ["rows.csv", "state.csv", "bad.csv", "summary.json"];
    for name in names {
        sandbox.write(&format!("real/{name}"), "old");
        fs::set_permissions(sandbox.path("real").join(name), Permissions::from_mode(0o640)).unwrap();
        symlink(format!("real/{name}"), sandbox.path(name)).unwrap();
    }
    let outputs =
        "-o joined_action=rows.csv -o /join-state=state.csv --rejects bad.csv --summary summary.json";
    sandbox.run(JOIN, &format!("{SAMPLE} {outputs}")).exits(0);
    for name in names {
        assert!(sandbox.path(name).is_symlink() && sandbox.read(name) != "old", "{name}");
        assert_eq!(sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o640, "{name}");
    }
}
