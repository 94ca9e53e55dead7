//! The program, run on its sample data.

#[path = "../../../tests/support/printed_spec.rs"]
mod printed_spec;

use std::process::Command;

const APP: &str = env!("CARGO_BIN_EXE_hit-filter");
const RUN: &str = "run --input hit_queue=data/hit_queue.jsonl --output hit=csv:-";

#[test]
fn the_sample_data_gives_these_rows() {
    let output = Command::new(APP).args(RUN.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = ["hit_id,hit_time,hit_payload", "hit-1,10,/shoes", "hit-2,20,/hats"];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn the_printed_spec_makes_the_same_program() {
    printed_spec::check(APP, RUN, true);
}
