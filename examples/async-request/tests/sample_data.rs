//! The program, run on its sample data.

#[path = "../../../tests/support/printed_spec.rs"]
mod printed_spec;

use std::process::Command;

use flow_test_worker::Comparison;

const APP: &str = env!("CARGO_BIN_EXE_async-request");
const RUN: &str = "run --input event=data/event.csv --output /state=csv:-";

#[test]
fn the_sample_data_gives_these_rows() {
    let output = Command::new(APP).args(RUN.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = ["key,total_length", "1,8", "2,13"];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn the_printed_spec_makes_the_same_program() {
    printed_spec::check(APP, RUN, false);
}

#[test]
fn a_cluster_gives_the_same_rows() {
    for arguments in ["", "--config no_retries.yson"] {
        Comparison::new(APP)
            .arguments(arguments)
            .input("event", 60, |_, rng| {
                format!("key = {}; data = \"ping{}\"", rng.u8(..9), "!".repeat(rng.usize(..2)))
            })
            .assert_same(&["/state"]);
    }
}
