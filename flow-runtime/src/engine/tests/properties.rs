use std::time::Duration;

use fastrand::Rng;

use super::model::expected;
use super::pipeline::{Case, folded};
use crate::engine::Job;

fn agrees_with_the_model(seed: u64, rows: usize) -> u64 {
    case_agrees_with_the_model(&Case::random(&mut Rng::with_seed(seed), rows), seed)
}

/// Returns how many rows were late.
fn case_agrees_with_the_model(case: &Case, seed: u64) -> u64 {
    let (bench, (expected, late_rows)) = (case.bench(), expected(case));
    assert!(!expected.is_empty());
    let mut first = None;
    for workers in [0, 1, 2, 5] {
        bench.forget_runs();
        let state = (workers == 2).then(|| bench.path("state"));
        let checkpoint_interval = Some(Duration::from_millis(5));
        let report = bench.run(Job { workers, state, checkpoint_interval, ..bench.job() }).unwrap();
        let found = folded(&bench);
        let digests: Vec<_> = found.iter().map(|&(group, digest, _)| (group, digest)).collect();
        assert!(digests == expected, "seed {seed}, {workers} workers: the rows are not the model's");
        assert!(
            *first.get_or_insert(found.clone()) == found,
            "seed {seed}, {workers} workers: the ids differ"
        );
        let sources =
            report.streams.iter().filter(|stream| ["left", "right"].contains(&stream.name.as_str()));
        assert_eq!(
            sources.filter_map(|stream| Some(stream.late.as_ref()?.rows)).sum::<u64>(),
            late_rows,
            "seed {seed}"
        );
    }
    late_rows
}

#[test]
fn small_inputs_give_the_models_rows_for_any_workers_batches_and_files() {
    let late_rows: u64 = (0..60).map(|seed| agrees_with_the_model(seed, 20 + 4 * seed as usize)).sum();
    assert!(late_rows > 100, "only {late_rows} rows were late");
}

/// Small rounds stay on one thread, and a small file is one piece.
#[test]
fn inputs_that_spread_over_threads_give_the_models_rows() {
    (100..106).for_each(|seed| _ = agrees_with_the_model(seed, 15_000));
}

#[test]
fn timers_that_fill_several_chunks_in_one_step_give_the_models_rows() {
    let (seed, rows) = (7, 12_000);
    let mut case = Case::random(&mut Rng::with_seed(seed), rows);
    let time = case.files[0].iter().flatten().next().expect("there are rows").time;
    for (key, event) in (0..).zip(case.files.iter_mut().flatten().flatten()) {
        (event.key, event.time) = (key, time);
    }
    case_agrees_with_the_model(&case, seed);
}
