//! Files as people have them, through the real binary. The readers' own tests cover each format's forms.

use crate::support::{ACTION_HEADER, HIT_HEADER, JOIN, JOIN_SPEC, Outcome, SAMPLE_JOINED, Sandbox, csv_rows};

/// Runs a shell script in which `join` is the binary.
#[cfg(unix)]
fn shell(sandbox: &Sandbox, script: &str) -> Outcome {
    let mut command = sandbox.command("sh", "-c");
    command
        .arg(format!("join() {{ \"$JOIN\" \"$@\"; }}; {script}"))
        .env("JOIN", JOIN)
        .env("HOME", sandbox.path("home"));
    crate::support::Running::start(&mut command).wait()
}

fn join(sandbox: &Sandbox, arguments: &str) -> Outcome {
    sandbox.run(JOIN, &format!("run --input action=action.csv --output joined_action=csv:- {arguments}"))
}

#[test]
fn what_one_run_writes_the_next_reads_in_every_format() {
    let sandbox = Sandbox::with_sample();
    let places =
        ["h.tsv", "h.csv.gz", "h.jsonl.zst", "h.yson", "h.parquet", "h.arrow", "h.arrows", "jsonl.gz:h/"];
    let outputs = places.map(|place| format!("--output hit={place}")).join(" ");
    join(&sandbox, &format!("--input hit=hit.csv {outputs}")).exits(0);
    for place in places {
        assert_eq!(
            csv_rows(&join(&sandbox, &format!("--input hit={place}")).exits(0).stdout),
            SAMPLE_JOINED,
            "{place}"
        );
    }
}

#[test]
fn a_spreadsheets_export_is_read_once_its_encoding_is_named() {
    let sandbox = Sandbox::with_sample();
    let export = b"sep=;\r\nHits;;;\r\n;;;\r\nHit Time;Note;Hit ID;Hit Payload;\r\n1970-01-01 00:16:42;;shown;=caf\xe9;\r\n;;;\r\n";
    sandbox.write("export.csv", export);
    join(&sandbox, "--input hit=export.csv").exits(1).says("export.csv, line 5").says("--encoding");
    let outcome = join(&sandbox, "--input hit=export.csv --encoding latin-1 --spreadsheet-safe").exits(0);
    assert_eq!(csv_rows(&outcome.stdout), ["shown,1002,false,1003,0,\"'=café\""]);
}

#[test]
fn a_spec_may_have_a_mark_and_crlf_but_no_comments() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("spec.yson", format!("\u{feff}{}", JOIN_SPEC.replace('\n', "\r\n")));
    assert_eq!(
        csv_rows(&join(&sandbox, "--input hit=hit.csv --config spec.yson").exits(0).stdout),
        SAMPLE_JOINED
    );
    for comment in ["// mine", "# mine", "/* mine */"] {
        for spec in [format!("{comment}\n{JOIN_SPEC}"), JOIN_SPEC.replacen('\n', &format!(" {comment}\n"), 2)]
        {
            sandbox.write("spec.yson", spec);
            sandbox.run(JOIN, "check --config spec.yson").exits(1).says("a cluster would refuse it");
        }
    }
    sandbox.write("spec.yson", JOIN_SPEC.replacen(" = ", "\u{a0}= ", 1));
    sandbox.run(JOIN, "check --config spec.yson").exits(1).says("U+00A0").says("non-breaking space");
}

#[test]
fn empty_inputs_give_an_empty_table() {
    let sandbox = Sandbox::new();
    sandbox.write("hit/_SUCCESS", "");
    sandbox.write("action.csv", "");
    let outcome = join(&sandbox, "--input hit=hit").exits(0);
    assert_eq!(outcome.stdout, "hit_id,hit_time,is_click,show_time,click_time,hit_payload\n");
}

#[test]
fn rejects_are_recorded_once_across_runs() {
    let sandbox = Sandbox::with_sample();
    let run = "--input hit=hit.csv --state state --keep-open --rejects csv:bad/";
    for line in ["first\n", "", "late,soon,x\nlast,2000,x\n", "third\n", ""] {
        sandbox.append("hit.csv", line);
        join(&sandbox, run).exits(0);
    }
    let rejects = sandbox.csv_rows("bad");
    assert_eq!(rejects.len(), 3, "{rejects:?}");
    for (reject, (line, raw)) in rejects.iter().zip([(6, "first"), (7, "\"late,soon,x\""), (9, "third")]) {
        assert!(
            reject.starts_with(&format!("hit,\"hit.csv, line {line}\"")) && reject.ends_with(raw),
            "{reject}"
        );
    }
}

#[cfg(unix)]
#[test]
fn there_may_be_more_files_than_descriptors() {
    let (sandbox, mut expected) = (Sandbox::new(), Vec::new());
    for file in 0..300 {
        // All cover one time, so all are being read at once.
        sandbox.write(&format!("hit/{file}.csv"), format!("{HIT_HEADER}a{file},1000,x\nb{file},2000,x\n"));
        let shows = format!("{ACTION_HEADER}a{file},1000,false,1001\nb{file},2000,false,2001\n");
        sandbox.write(&format!("action/{file}.csv"), shows);
        expected.extend([format!("a{file},1000,false,1001,0,x"), format!("b{file},2000,false,2001,0,x")]);
    }
    expected.sort();
    shell(
        &sandbox,
        "ulimit -n 128; join run --input hit=hit --input action=action --output joined_action=out.csv",
    )
    .exits(0);
    assert_eq!(sandbox.csv_rows("out.csv"), expected);
}

#[cfg(unix)]
#[test]
fn named_pipes_are_read_whichever_is_written_first() {
    for order in ["hit action", "action hit"] {
        let sandbox = Sandbox::with_sample();
        let script = format!(
            "mkfifo hit action; for name in {order}; do cat $name.csv > $name; done & \
             join run --input hit=csv:hit --input action=csv:action --output joined_action=csv:-"
        );
        assert_eq!(csv_rows(&shell(&sandbox, &script).exits(0).stdout), SAMPLE_JOINED);
    }
}

#[cfg(unix)]
#[test]
fn paths_may_have_spaces_signs_and_a_tilde() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("my data/a=b/12:30 [1].csv", sandbox.read("hit.csv"));
    let script = "join run --input 'hit=my data/a=b/12:30 [1].csv' --input action=action.csv \
                  --output 'joined_action=csv:~/x=1: y/'";
    shell(&sandbox, script).exits(0);
    assert_eq!(sandbox.csv_rows("home/x=1: y"), SAMPLE_JOINED);
}

/// Copies an input through a stream that has no schema. The binary's handlers need the join to run beside it.
fn copy(sandbox: &Sandbox, from: &str, to: &str) -> Outcome {
    let copier = r#"computations = {copier = {
        computation_class_name = "NYT::NFlow::TSwiftPassthroughOrderedSourceComputation";
        source_streams = {queue = {source_class_name = "NYT::NFlow::TQueueSource"}}; output_stream_ids = [rows]};"#;
    sandbox.write("copy.yson", JOIN_SPEC.replacen("computations = {", copier, 1));
    let inputs = format!("--input hit=hit.csv --input action=action.csv --input rows={from}");
    sandbox.run(JOIN, &format!("run --config copy.yson {inputs} --output rows={to}"))
}

#[test]
fn with_no_schema_a_table_with_no_rows_keeps_its_columns() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("in.csv", "id,name\n");
    copy(&sandbox, "in.csv", "between.parquet").exits(0);
    copy(&sandbox, "between.parquet", "out.csv").exits(0);
    assert_eq!(sandbox.read("out.csv"), "id,name\n");
}

#[test]
fn with_no_schema_a_column_that_only_a_later_file_has_is_refused() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("in/a.csv", "id,name\n1,x\n");
    sandbox.write("in/b.csv", "id\n2\n");
    assert_eq!(copy(&sandbox, "in/", "csv:-").exits(0).stdout, "id,name\n1,x\n2,\n");
    sandbox.write("in/c.csv", "id,coupon\n3,SAVE\n");
    copy(&sandbox, "in/", "out.csv").exits(1).says("`coupon`");
}
