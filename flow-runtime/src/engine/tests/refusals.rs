//! Runs that must be refused, and must then have changed nothing.

use std::fs;

use fastrand::Rng;

use super::pipeline::{Case, Event, START, csv, folded};
use super::{Bench, files};
use crate::connector::input::Mode;
use crate::engine::{Engine, Job, Phase};

fn stopped() -> Bench {
    let bench = Case { has_cycle: false, ..Case::random(&mut Rng::with_seed(3), 100) }.bench();
    bench.run(Job { mode: Mode::KeepOpen, ..bench.durable_job() }).unwrap();
    bench
}

#[track_caller]
pub(super) fn refusal(bench: &Bench, job: Job) -> String {
    let before = files(bench.root.path());
    let message = bench.run(job).map(drop).expect_err("the run went ahead").to_string();
    assert!(files(bench.root.path()) == before, "files changed before this refusal: {message}");
    message
}

#[test]
fn any_damaged_byte_or_missing_part_is_refused() {
    let (bench, mut rng) = (stopped(), Rng::with_seed(1));
    let stored = files(&bench.path("state"));
    assert!(stored.len() >= 4);
    for (path, bytes) in stored.iter().filter(|(_, bytes)| !bytes.is_empty()) {
        let places = (0..8).chain(12..24).chain((0..20).map(|_| rng.usize(24..bytes.len())));
        let flipped = places.map(|at| [&bytes[..at], &[bytes[at] ^ 0x40], &bytes[at + 1..]].concat());
        for damaged in flipped.chain([bytes[..bytes.len() - 1].to_vec(), Vec::new()]) {
            fs::write(path, damaged).unwrap();
            let message = refusal(&bench, bench.durable_job());
            assert!(message.contains(&format!("{} is damaged", path.display())), "{message}");
        }
        fs::remove_file(path).unwrap();
        assert!(refusal(&bench, bench.durable_job()).contains("is damaged"));
        fs::write(path, bytes).unwrap();
    }
    bench.run(bench.durable_job()).unwrap();
}

#[test]
fn an_unknown_version_is_refused() {
    let bench = stopped();
    let mut manifest = fs::read(bench.path("state/manifest")).unwrap();
    manifest[8] = 3;
    fs::write(bench.path("state/manifest"), manifest).unwrap();
    assert!(
        refusal(&bench, bench.durable_job())
            .contains("has format version 3, and this program reads up to version 2")
    );
}

#[test]
fn a_second_process_is_refused() {
    let bench = stopped();
    let _first = Engine::start(&bench.pipeline, bench.durable_job(), Default::default()).unwrap();
    assert!(refusal(&bench, bench.durable_job()).contains("another process is running"));
}

#[test]
fn a_directory_of_other_files_is_refused() {
    let bench = stopped();
    assert!(
        refusal(&bench, Job { state: Some(bench.path("left")), ..bench.job() })
            .contains("is not a state directory")
    );
}

#[test]
fn an_input_whose_consumed_part_has_changed_is_refused() {
    let bench = stopped();
    let text = fs::read_to_string(bench.path("left/000.csv")).unwrap();
    fs::write(bench.path("left/000.csv"), format!("{}x\n", &text[..text.len() - 2])).unwrap();
    assert!(refusal(&bench, bench.durable_job()).contains("000.csv"));
}

#[test]
fn a_finished_run_does_nothing_again_and_refuses_new_data() {
    let bench = stopped();
    assert_eq!(bench.run(bench.durable_job()).unwrap().phase, Phase::Finished);
    let before = files(bench.root.path());
    for mode in [Mode::Finite, Mode::KeepOpen] {
        assert_eq!(bench.run(Job { mode, ..bench.durable_job() }).unwrap().phase, Phase::AlreadyFinished);
        assert!(files(bench.root.path()) == before && !folded(&bench).is_empty());
    }
    bench.write("left/new.csv", &csv(&[Event { key: 1, time: START, value: 1 }]));
    assert!(refusal(&bench, bench.durable_job()).contains("--keep-open"));
    fs::remove_file(bench.path("left/new.csv")).unwrap();
    bench.write(
        "left/000.csv",
        &(fs::read_to_string(bench.path("left/000.csv")).unwrap() + &format!("1,{START},1\n")),
    );
    assert!(refusal(&bench, bench.durable_job()).contains("--keep-open"));
}

/// A checkpoint can be taken while a partition that has grown is still being looked into.
#[test]
fn new_data_after_a_finished_run_is_refused_though_its_partition_is_stored_as_unread() {
    let bench = stopped();
    let event = Event { key: 1, time: START, value: 1 };
    bench.write("left/last.csv", &csv(&[event]));
    bench.run(bench.durable_job()).unwrap();
    let path = bench.path("state/manifest");
    let mut bytes = fs::read(&path).unwrap();
    let json = String::from_utf8(bytes.split_off(24)).unwrap();
    assert!(json.contains(r#""read_to_end":true"#));
    let json = json.replace(r#""read_to_end":true"#, r#""read_to_end":false"#);
    bytes[12..20].copy_from_slice(&(json.len() as u64).to_le_bytes());
    bytes[20..].copy_from_slice(&crc32fast::hash(json.as_bytes()).to_le_bytes());
    fs::write(path, [bytes, json.into_bytes()].concat()).unwrap();
    bench.write("left/last.csv", &csv(&[event, event]));
    assert!(refusal(&bench, bench.durable_job()).contains("has new data"));
}
