//! The program, run on its sample data.

#[path = "../../../tests/support/printed_spec.rs"]
mod printed_spec;

use std::process::Command;

use flow_test_worker::Comparison;

const APP: &str = env!("CARGO_BIN_EXE_enrich");
const RUN: &str =
    "run --input event=data/event.csv --input /reference=data/reference.csv --output enriched=csv:-";

#[test]
fn the_sample_data_gives_these_rows() {
    let output = Command::new(APP).args(RUN.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = ["key,name", "1,apple", "2,pear", "1,apple"];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn the_printed_spec_makes_the_same_program() {
    printed_spec::check(APP, RUN, true);
}

#[test]
fn a_cluster_gives_the_same_rows() {
    Comparison::new(APP)
        .input("event", 200, |_, rng| format!("key = {}", rng.u8(..30)))
        .input("/reference", 20, |key, rng| {
            format!("key = {key}; name = {}", if rng.u8(..5) == 0 { "#" } else { "fruit" })
        })
        .assert_same(&["enriched"]);
}
