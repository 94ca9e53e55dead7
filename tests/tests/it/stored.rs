//! State directories of each format version, as that version wrote them. They are never made again.
//! And the commands that change a state directory.

use std::fs;

use crate::support::{ACTION_HEADER, HIT_HEADER, JOIN, SAMPLE_JOINED, Sandbox};

/// It was written by the join, with `--keep-open`, on the first lines of the sample data.
#[test]
fn version_1_resumes() {
    let sandbox = Sandbox::with_sample();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/state-v1")).unwrap() {
        let file = file.unwrap();
        sandbox.write(&format!("state/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    let stored = sandbox.run(JOIN, "state state --output /join-state=csv:-").exits(0);
    assert_eq!(
        stored.stdout,
        "hit_id,hit_time,hit_payload,show_time,click_time\n\
         clicked,1000,/shoes,1001,\n\
         never-shown,1005,/socks,,\n\
         shown,1002,/hats,1003,\n"
    );
    let run =
        "run --input hit=hit.csv --input action=action.csv --output joined_action=csv:out/ --state state";
    sandbox.run(JOIN, run).exits(0).says("4 rows in, 3 out");
    assert_eq!(sandbox.csv_rows("out"), SAMPLE_JOINED);
}

const OPEN_RUN: &str =
    "run --input hit=hit.csv --input action=action.csv --output joined_action=csv:out/ --state state";

/// The sample's join, stopped after the first action.
fn stopped() -> Sandbox {
    let sandbox = Sandbox::with_sample();
    sandbox.write("hit.csv", format!("{HIT_HEADER}a,1000,/old\n"));
    sandbox.write("action.csv", format!("{ACTION_HEADER}a,1000,false,1001\n"));
    sandbox.run(JOIN, &format!("{OPEN_RUN} --keep-open")).exits(0);
    sandbox
}

#[test]
fn an_exported_state_is_edited_and_imported_in_any_format_and_its_timers_still_fire() {
    let sandbox = stopped();
    for format in ["parquet", "arrow", "yson", "jsonl", "csv"] {
        sandbox.run(JOIN, &format!("state state --output /join-state=s.{format}")).exits(0);
        sandbox
            .run(JOIN, &format!("state state --input /join-state=s.{format}"))
            .exits(0)
            .says("Imported 1 row");
    }
    sandbox.write("s.csv", sandbox.read("s.csv").replace("/old", "/new").replace(',', ";"));
    sandbox.run(JOIN, "state state --input join-state=s.csv").exits(2).says("did you mean `/join-state`?");
    sandbox.run(JOIN, "state state --input /join-state=s.csv --delimiter ;").exits(0);
    sandbox.run(JOIN, OPEN_RUN).exits(0).says("0 rows in, 1 out");
    assert_eq!(sandbox.csv_rows("out"), ["a,1000,false,1001,0,/new"]);
}

#[test]
fn a_watermark_is_lowered_to_seconds_or_a_date_and_never_raised() {
    let sandbox = stopped();
    let set = |time: &str| sandbox.run(JOIN, &format!("state state --set-watermark {time}"));
    set("600").exits(0).says("Lowered the watermarks to 1970-01-01T00:10:00Z");
    set("1970-01-01T00:05:00Z").exits(0).says("Lowered");
    set("2024-03-01").exits(0).says("no watermark is later than 2024-03-01T00:00:00Z");
    sandbox.run(JOIN, "state state").exits(0).prints("hit 1970-01-01T00:05:00Z");
    set("20240301").exits(2).says("seconds or a date");
    set("1709296200123").exits(2).says("a number counts seconds");
    sandbox.run(JOIN, "state nowhere --set-watermark 600").exits(1).says("holds no checkpoint");
    assert!(!sandbox.path("nowhere").exists());
}

#[test]
fn a_renamed_source_keeps_its_positions() {
    let sandbox = Sandbox::with_sample();
    let run = "run -i hit=hit.csv -i action=action.csv -o joined_action=csv:out/ --state state";
    sandbox.write("renamed.yson", crate::support::JOIN_SPEC.replace("hit_reader", "hits_in"));
    sandbox.run(JOIN, &format!("{run} --keep-open --config renamed.yson")).exits(0);
    sandbox.run(JOIN, run).exits(0).says("0 rows in, 3 out");
    assert_eq!(sandbox.csv_rows("out"), SAMPLE_JOINED);
}
