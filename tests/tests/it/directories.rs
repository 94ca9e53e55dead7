//! Input directories as operators have them: logs of several hosts, spools, and very many files.

use std::fs;

use crate::support::{PROBE, Running, Sandbox};

const DURABLE: &str = "run -i order=in/ -o done=csv:out/ --state state";
const HEADER: &str = "id,time,act\n";

fn follow(sandbox: &Sandbox, flags: &str) -> Running {
    sandbox.start(PROBE, &format!("{DURABLE} --follow --checkpoint-interval 20ms {flags}"))
}

#[track_caller]
fn wait_for(sandbox: &Sandbox, running: &mut Running, rows: usize) {
    running.wait_until("the rows", |_| sandbox.csv_rows("out").len() >= rows);
}

#[cfg(unix)]
#[test]
fn follow_outlasts_an_emptied_directory_and_a_dangling_link() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", format!("{HEADER}a,1,pass\n"));
    let mut running = follow(&sandbox, "");
    wait_for(&sandbox, &mut running, 1);
    fs::remove_file(sandbox.path("in/a.csv")).unwrap();
    running.wait_until("no file", |_| !sandbox.run(PROBE, "state state").stdout.contains("a.csv"));
    fs::remove_dir(sandbox.path("in")).unwrap();
    fs::create_dir(sandbox.path("in")).unwrap();
    std::os::unix::fs::symlink("../later.csv", sandbox.path("in/link.csv")).unwrap();
    running.wait_to_say("link.csv");
    sandbox.write("later.csv", format!("{HEADER}b,2,pass\n"));
    wait_for(&sandbox, &mut running, 2);
    running.stop().exits(0);
    assert_eq!(sandbox.csv_rows("out"), ["a", "b"]);
}

#[test]
fn a_log_that_is_being_written_holds_the_watermark_until_it_is_idle() {
    for (idle_after, status) in [("1h", 0), ("0s", 1)] {
        let sandbox = Sandbox::new();
        sandbox.write("in/fast.csv", format!("{HEADER}a,100,pass\n"));
        sandbox.write("in/slow.csv", format!("{HEADER}b,100,pass\n"));
        let mut running = follow(&sandbox, &format!("--fail-on-late --idle-after {idle_after}"));
        wait_for(&sandbox, &mut running, 2);
        for (rows, file, row) in [(3, "in/slow.csv", "c,101,pass\n"), (4, "in/fast.csv", "d,200,pass\n")] {
            sandbox.append(file, row);
            wait_for(&sandbox, &mut running, rows);
        }
        sandbox.append("in/slow.csv", "e,102,pass\n");
        if status == 0 {
            wait_for(&sandbox, &mut running, 5);
            running.signal("TERM");
        }
        running.wait().exits(status);
    }
}

#[test]
fn with_keep_open_a_file_holds_the_watermark_only_if_asked() {
    for (flag, watermark) in [("--idle-after 1h", "00:01:40Z"), ("", "00:03:20Z")] {
        let sandbox = Sandbox::new();
        sandbox.write("in/fast.csv", format!("{HEADER}a,200,pass\n"));
        sandbox.write("in/slow.csv", format!("{HEADER}b,100,pass\n"));
        sandbox.run(PROBE, &format!("{DURABLE} --keep-open {flag}")).exits(0);
        sandbox.run(PROBE, "state state").prints(&format!("order 1970-01-01T{watermark}"));
    }
}

#[test]
fn a_row_that_never_ends_is_named_and_shown_as_waiting() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", format!("{HEADER}a,1,pass\n\"b,2,pass\nc,3,pass\n"));
    let mut running = follow(&sandbox, "");
    running.wait_to_say("in/a.csv, line 3: this row is still unfinished");
    running.stop().exits(0);
    sandbox.run(PROBE, "state state").prints("in/a.csv 1 row waits for the rest");
}

#[test]
fn no_row_of_an_unsorted_input_is_late() {
    let sandbox = Sandbox::new();
    let rows: String = (1..=3000).rev().map(|time| format!("{time},{time},pass\n")).collect();
    sandbox.write("in.csv", format!("{HEADER}{rows}"));
    sandbox.run(PROBE, "run -i order=in.csv -o done=out.csv").exits(0).says("came late").says("--unsorted");
    sandbox.run(PROBE, "run -i order=in.csv -o done=out.csv --unsorted --fail-on-late").exits(0);
    assert_eq!(sandbox.csv_rows("out.csv").len(), 3000);
}

#[test]
fn the_row_that_pushed_the_watermark_is_named_in_a_later_run() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", format!("{HEADER}a,1,pass\nb,9000,pass\n"));
    sandbox.run(PROBE, &format!("{DURABLE} --keep-open")).exits(0);
    sandbox.append("in/a.csv", "c,2,pass\n");
    sandbox.run(PROBE, &format!("{DURABLE} --keep-open")).exits(0).says("furthest by in/a.csv, line 3");
}

#[test]
fn a_fractional_bound_is_rounded_up() {
    let sandbox = Sandbox::new();
    sandbox.write("spec.yson", include_str!("../../apps/probe.yson").replace("\"0s\"", "\"1500ms\""));
    sandbox.write("in/a.csv", format!("{HEADER}a,10,pass\n"));
    let run = format!("{DURABLE} --keep-open --fail-on-late --config spec.yson");
    sandbox.run(PROBE, &run).exits(0);
    sandbox.append("in/a.csv", "b,8,pass\n");
    sandbox.run(PROBE, &run).exits(0);
    sandbox.append("in/a.csv", "c,7,pass\n");
    sandbox.run(PROBE, &run).exits(1).says("\"3s\"");
}

#[test]
fn finished_files_are_stored_once_and_forgotten_when_they_are_removed() {
    // A checkpoint in mid-run would leave the last few files in the manifest, which is right but varies in size.
    let (sandbox, run) = (Sandbox::new(), format!("{DURABLE} --keep-open --checkpoint-interval 1h"));
    let add = |files: std::ops::Range<u32>| {
        files.for_each(|n| sandbox.write(&format!("in/{n}.csv"), format!("{HEADER}{n},{},pass\n", n + 1)));
        sandbox.run(PROBE, &run).exits(0);
    };
    let size = |name: &String| fs::metadata(sandbox.path(&format!("state/{name}"))).unwrap().len();
    let stored = || sandbox.list("state").iter().map(size).sum::<u64>();
    add(0..300);
    let before = stored();
    add(300..301);
    assert!(size(&"manifest".to_owned()) < 5000 && stored() < before + 2000, "{before} and {}", stored());

    sandbox.run(PROBE, "state state --set-watermark 5").exits(0);
    (0..290).for_each(|n| fs::remove_file(sandbox.path(&format!("in/{n}.csv"))).unwrap());
    add(301..302);
    assert!(stored() < before / 5, "{before} and {}", stored());
    assert_eq!(sandbox.run(PROBE, "state state").stdout.matches("read to its end").count(), 12);
    assert_eq!(sandbox.csv_rows("out").len(), 302);
}

#[test]
fn many_files_whose_times_overlap_give_no_late_row() {
    let sandbox = Sandbox::new();
    let small_steps = "{dynamic_spec = {computations = {reader = {max_rows_per_batch = 20}}};";
    sandbox.write("spec.yson", include_str!("../../apps/probe.yson").replacen('{', small_steps, 1));
    for file in 0..100 {
        let rows: String =
            (1..=600).map(|time| format!("{file}-{time},{time},pass-and-some-padding\n")).collect();
        sandbox.write(&format!("in/{file}.csv"), format!("{HEADER}{rows}"));
    }
    sandbox.run(PROBE, "run -i order=in/ -o done=out.csv --fail-on-late --config spec.yson").exits(0);
    let mut rows = sandbox.csv_rows("out.csv");
    let count = rows.len();
    rows.dedup();
    assert_eq!((count, rows.len()), (60_000, 60_000));
}

#[test]
fn a_one_off_run_reads_every_file_of_a_series_but_no_rotated_copy() {
    let sandbox = Sandbox::new();
    for name in ["in/batch.csv", "in/batch-2.csv", "in/batch.csv.1"] {
        sandbox.write(name, format!("{HEADER}a,1,pass\n"));
    }
    sandbox.run(PROBE, "run -i order=in/ -o done=out.csv").exits(0).says("skipping in/batch.csv.1");
    assert_eq!(sandbox.csv_rows("out.csv"), ["a", "a"]);
}
