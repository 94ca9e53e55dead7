//! Rows that handlers reject, through the command line.

use std::fmt::Write;
use std::ops::Range;

use crate::support::{PROBE, Sandbox};

const SPEC: &str = r#"{spec = {computations = {
    parse = {
        computation_class_name = TSwiftOrderedSourceCompanionComputation;
        source_streams = {lines = {source_class_name = TQueueSource}};
        output_stream_ids = [reading];
    };
    positive = {KEYED; input_stream_ids = [reading]; output_stream_ids = [kept]};
    small = {KEYED; input_stream_ids = [kept]};
}}}"#;
const KEYED: &str = r#"computation_class_name = TTransformCompanionComputation; group_by_schema = [
    {name = hash; expression = "farm_hash(sensor)"; type = uint64; required = %true}; {name = sensor; type = utf8}
]"#;
const RUN: &str = "run --config spec.yson -i lines=in.csv";

fn with_lines(lines: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("spec.yson", SPEC.replace("KEYED", KEYED));
    sandbox.write("in.csv", format!("line\n{lines}"));
    sandbox
}

/// Of every hundred lines, each of the three handlers rejects one.
fn lines(numbers: Range<i64>) -> String {
    numbers.fold(String::new(), |mut lines, number| {
        let value = match number % 100 {
            10 => format!("x{number}"),
            40 => (-number).to_string(),
            70 => (number << 32).to_string(),
            _ => number.to_string(),
        };
        writeln!(lines, "s{}={value}", number % 37).unwrap();
        lines
    })
}

#[test]
fn a_rejected_row_is_recorded_with_its_place_reason_and_text() {
    let sandbox = with_lines("a=1\nnonsense\nb=-2\nc=5000000000\nd=4\n");
    let outcome = sandbox.run(PROBE, &format!("{RUN} -o kept=out.csv --rejects bad.csv --summary s.json"));
    outcome.exits(0).says("rejected 3 bad rows; see bad.csv").says("5 2 rejected");
    assert_eq!(sandbox.csv_rows("out.csv"), ["a,1", "c,5000000000", "d,4"]);
    let bad = sandbox.read("bad.csv");
    let bad: Vec<_> = bad.lines().skip(1).collect();
    assert_eq!(bad.len(), 3);
    assert!(bad[0].ends_with(",\"in.csv, line 3\",expected SENSOR=VALUE,nonsense"), "{bad:?}");
    assert!(bad[1].ends_with(",\"in.csv, line 4\",-2 is negative,b=-2"), "{bad:?}");
    assert!(bad[2].starts_with("kept,the message ") && bad[2].contains("value = 5000000000"), "{bad:?}");
}

#[test]
fn without_the_flag_a_rejected_row_stops_the_run() {
    for (line, reason) in [("b=x", "invalid digit"), ("b=-2", "-2 is negative")] {
        let sandbox = with_lines(&format!("a=1\n{line}\n"));
        let outcome = sandbox.run(PROBE, &format!("{RUN} -o kept=out.csv")).exits(1);
        outcome.says("rejected a row").says(reason).says("in.csv, line 3").says("--rejects PLACE");
        assert!(!sandbox.path("out.csv").exists());
    }
}

#[test]
fn rejected_rows_come_in_one_order_for_any_workers() {
    let sandbox = with_lines(&lines(0..60_000));
    let written = [1, 2, 5].map(|workers| {
        sandbox.run(PROBE, &format!("{RUN} --rejects bad.csv --workers {workers}")).exits(0);
        sandbox.read("bad.csv")
    });
    assert_eq!(written[0].lines().count(), 1 + 1800);
    assert!(written[0] == written[1] && written[0] == written[2]);
}

#[test]
fn a_resumed_run_records_each_rejected_row_once() {
    let sandbox = with_lines(&lines(0..250));
    let run = format!("{RUN} --rejects csv:bad/ --state state --keep-open");
    sandbox.run(PROBE, &run).exits(0).says("rejected 8 bad rows");
    sandbox.append("in.csv", &lines(250..400));
    sandbox.run(PROBE, &run).exits(0).says("rejected 4 bad rows");
    sandbox.run(PROBE, &run).exits(0).never_says("rejected");
    let mut rows = sandbox.csv_rows("bad");
    assert_eq!(rows.len(), 12);
    rows.dedup();
    assert_eq!(rows.len(), 12);
}
