//! Follows `docs/tutorial.md`, with this crate standing in for the one that the reader builds.

#![cfg(unix)]

#[path = "../../../tests/support/printed_spec.rs"]
mod printed_spec;

use std::fs;
use std::process::Command;

use flow_test_worker::Comparison;

/// `scripts/check-install` follows the tutorial with the real cargo, which takes minutes.
const CARGO_STAND_IN: &str = r#"
cargo() {
    case $1 in
        new) mkdir -p "$2/src" ;;
        add | test) ;;
        run) "$APP" "${@:4}" ;;
        *) return 1 ;;
    esac
}
source "$0"
"#;

#[test]
fn the_tutorial_builds_this_crate_and_its_commands_print_what_it_shows() {
    let directory = tempfile::tempdir().unwrap();
    let output = Command::new("bash")
        .args(["-c", CARGO_STAND_IN, concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/follow-tutorial")])
        .envs([("APP", env!("CARGO_BIN_EXE_page-views")), ("FLOW_URL", "unused")])
        .env_remove("RUST_LOG")
        .current_dir(&directory)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let written = |name| fs::read_to_string(directory.path().join("page-views").join(name)).unwrap();
    assert_eq!(written("src/main.rs"), include_str!("../src/main.rs"));
    assert!(directory.path().join("page-views/state").is_dir(), "the last commands did not run");
}

#[test]
fn the_printed_spec_makes_the_same_program() {
    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("log.csv");
    fs::write(&log, "time,page,status\n60,/a,200\n70,/b,404\n130,/a,200\n119,/b,200\n200,/a,200\n").unwrap();
    let run = format!("run --input request={} --output total=csv:-", log.display());
    printed_spec::check(env!("CARGO_BIN_EXE_page-views"), &run, true);
}

#[test]
fn a_cluster_gives_the_same_rows() {
    Comparison::new(env!("CARGO_BIN_EXE_page-views"))
        .input("request", 300, |number, rng| {
            let (time, status) = (1000 + 2 * number + rng.u64(..10), if rng.bool() { 200 } else { 404 });
            format!("time = {time}; page = p{}; status = {status}", rng.u8(..6))
        })
        .empties("open_windows")
        .assert_same(&["total"]);
}
