//! The program, run on its sample data.

#[path = "../../../tests/support/printed_spec.rs"]
mod printed_spec;

use std::process::Command;

use flow_test_worker::Comparison;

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

#[test]
fn a_cluster_gives_the_same_rows() {
    Comparison::new(APP)
        .input("hit_queue", 100, |number, rng| {
            let payload = if rng.bool() { r"\x11duplicate_payload" } else { r"\x05/hats" };
            format!(r#"data = "\x0a\x03h{number:02}\x10\x{:02x}\x1a{payload}""#, 1 + number + rng.u64(..10))
        })
        .assert_same(&["hit"]);
}
