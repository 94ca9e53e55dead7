//! The program, run on its sample data.

#[path = "../../../tests/support/printed_spec.rs"]
mod printed_spec;

use std::process::Command;

use flow_test_worker::Comparison;

const APP: &str = env!("CARGO_BIN_EXE_word-count");
const RUN: &str = "run --input words=data/words.csv --output word-state=csv:-";

#[test]
fn the_sample_data_gives_these_rows() {
    let output = Command::new(APP).args(RUN.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = ["word,count", "be,2", "not,1", "or,1", "to,2"];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn the_printed_spec_makes_the_same_program() {
    printed_spec::check(APP, RUN, false);
}

#[test]
fn a_cluster_gives_the_same_rows() {
    Comparison::new(APP)
        .input("words", 300, |_, rng| format!("word = w{}", rng.u8(..40)))
        .assert_same(&["word-state"]);
}
