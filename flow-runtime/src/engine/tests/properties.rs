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
    // Each row of `folded` comes of one message, so the last run switches to unmerged writing in mid-run.
    let (all, half) = (u64::MAX, expected.len() as u64 / 2);
    for (workers, ordered_messages) in [(0, all), (1, all), (2, all), (5, all), (4, 0), (2, half)] {
        let seed = format!("{seed}, {ordered_messages} ordered messages");
        bench.forget_runs();
        let state = (workers == 2).then(|| bench.path("state"));
        let checkpoint_interval = Some(Duration::from_millis(5));
        let report =
            bench.run(Job { workers, ordered_messages, state, checkpoint_interval, ..bench.job() }).unwrap();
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

#[test]
fn rows_have_one_order_up_to_the_switch_and_only_each_keys_order_after_it() {
    let case = Case { batch_rows: [100, 100], ..Case::random(&mut Rng::with_seed(3), 3000) };
    let bench = case.bench();
    let rows = |workers, ordered_messages| {
        bench.forget_runs();
        bench.run(Job { workers, ordered_messages, ..bench.job() }).unwrap();
        (bench.rows("folded"), folded(&bench))
    };
    let (in_order, by_key) = rows(1, u64::MAX);
    assert!(rows(4, u64::MAX).0 == in_order);
    for ordered_messages in [0, in_order.len() as u64 / 2] {
        let (found, found_by_key) = rows(4, ordered_messages);
        assert!(found != in_order, "the shards never wrote by themselves");
        assert!(found_by_key == by_key);
        assert!(ordered_messages == 0 || found[..10] == in_order[..10], "the switch came at once");
    }
}
