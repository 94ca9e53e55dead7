//! The program, as the README shows it and runs it.

#[path = "../../../tests/support/printed_spec.rs"]
mod printed_spec;

use std::process::Command;

use flow_test_worker::Comparison;

const APP: &str = env!("CARGO_BIN_EXE_minute-count");
const README: &str = include_str!("../../../README.md");

fn first_block(language: &str) -> &'static str {
    let (_, rest) = README.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_readme_shows_the_whole_program() {
    assert_eq!(include_str!("../src/main.rs").split_once("\n\n").unwrap().1, first_block("rust"));
}

#[test]
fn the_readmes_first_command_prints_what_is_shown() {
    let arguments = first_block("sh").strip_prefix("cargo run -p minute-count -- ").unwrap();
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let output = Command::new(APP).args(arguments.split_whitespace()).current_dir(root).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout), first_block("text"));
}

#[test]
fn the_printed_spec_makes_the_same_program() {
    printed_spec::check(APP, "run --input request=data/requests.csv --output total=csv:-", true);
}

#[test]
fn a_cluster_gives_the_same_rows() {
    Comparison::new(APP)
        .input("request", 300, |number, rng| {
            format!("time = {}; page = p{}", 1000 + 2 * number + rng.u64(..10), rng.u8(..6))
        })
        .empties("open_windows")
        .assert_same(&["total"]);
}
