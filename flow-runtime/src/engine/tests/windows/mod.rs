//! Every kind of window, and ordered delivery, against naive models and in a state directory.

mod model;
mod ordered;
mod pipeline;
mod stored;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use self::model::Outcome;
use self::pipeline::Case;
use super::Bench;
use super::fragile_disk::{FragileDisk, Loss};
use crate::engine::{Job, LateFate};

/// Returns what the model gives.
fn agrees_with_the_model(case: &Case, seed: u64) -> Outcome {
    let (bench, expected) = (case.bench(), model::expected(case));
    for workers in [0, 2, 5] {
        bench.forget_runs();
        let ordered_messages = if workers == 5 { 0 } else { u64::MAX };
        let report = bench.run(Job { workers, ordered_messages, ..bench.job() }).unwrap();
        let wrong = expected.differences(&pipeline::outcome(&bench));
        assert!(wrong.is_empty(), "seed {seed}, {workers} workers: {wrong:?} differ from the model");
        for stream in &report.streams {
            // A stream is as late as it is for the computation that misses most of its rows.
            let missed = expected.missed.values().map(Vec::len).max().filter(|_| stream.name == "event");
            let late = stream
                .late
                .as_ref()
                .filter(|late| late.fate != LateFate::Delivered)
                .map_or(0, |late| late.rows as usize);
            assert!(stream.name == "echo" || late == missed.unwrap_or(0), "seed {seed}: {stream:?}");
        }
        assert!(report.computations.iter().all(|it| it.keys == 0 && it.open_windows.unwrap_or(0) == 0));
    }
    expected
}

#[test]
fn disordered_rows_give_the_models_windows_and_late_rows_for_any_workers_and_steps() {
    let (mut windows, mut missed) = (0, Vec::new());
    for seed in 0..20 {
        let case = Case::random(&mut Rng::with_seed(seed), 10 + 8 * seed as usize);
        let outcome = agrees_with_the_model(&case, seed);
        windows += outcome.windows.values().map(Vec::len).sum::<usize>();
        missed.resize(outcome.missed.len(), 0);
        missed.iter_mut().zip(outcome.missed.values()).for_each(|(total, rows)| *total += rows.len());
    }
    assert!(
        windows > 3000 && missed.iter().all(|&rows| rows > 10),
        "too little was tested: {windows} {missed:?}"
    );
}

/// Small rounds stay on one thread.
#[test]
fn rows_that_spread_over_threads_give_the_models_windows() {
    agrees_with_the_model(&Case { step_rows: 1000, ..Case::random(&mut Rng::with_seed(77), 5000) }, 77);
}

#[test]
fn rows_within_the_bound_give_the_same_windows_for_any_step() {
    let case = Case { bound: 20, ..Case::random(&mut Rng::with_seed(5), 300) };
    let outcomes =
        [1, 13, 1000].map(|step_rows| agrees_with_the_model(&Case { step_rows, ..case.clone() }, 5));
    assert!(outcomes[0].missed.values().all(Vec::is_empty));
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
}

#[test]
fn crashes_with_changing_workers_end_with_the_models_windows() {
    let mut crashes = 0;
    for seed in 100..103 {
        let mut rng = Rng::with_seed(seed);
        let case = Case { step_rows: rng.usize(5..10), ..Case::random(&mut rng, 50) };
        let bench = case.bench();
        crashes += run_through_crashes(&bench, 150, &mut rng);
        let wrong = model::expected(&case).differences(&pipeline::outcome(&bench));
        assert!(wrong.is_empty(), "seed {seed}: {wrong:?} differ from the model");
    }
    assert!(crashes > 5, "only {crashes} runs crashed");
}

/// Runs until a run ends well, each time with other workers, and returns how many crashed. The first may do up to
/// `writes` operations on the disk, and each later one that many more.
fn run_through_crashes(bench: &Bench, writes: usize, rng: &mut Rng) -> usize {
    let (disk, mut crashes) = (FragileDisk::default(), 0);
    loop {
        disk.die_after(Some(rng.usize(..writes * (crashes + 1))));
        let (workers, checkpoint_interval) = (rng.usize(..4), Some(Duration::ZERO));
        match bench.run(Job {
            workers,
            checkpoint_interval,
            disk: Arc::new(disk.clone()),
            ..bench.durable_job()
        }) {
            Ok(_) => return crashes,
            Err(error) => assert!(disk.has_died(), "{error}"),
        }
        disk.lose(Loss::SomeUnsynced, rng);
        crashes += 1;
    }
}
