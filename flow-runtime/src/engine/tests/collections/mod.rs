//! Collections and expiry against a naive model, and in a state directory.

mod model;
mod pipeline;
mod stored;

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use self::model::Model;
use self::pipeline::{Case, csv};
use super::fragile_disk::{FragileDisk, Loss};
use super::{Bench, place};
use crate::connector::input::Mode;
use crate::connector::{self, FileOptions};
use crate::disk::RealDisk;
use crate::engine::{Job, StoredCheckpoint};

#[track_caller]
fn assert_agrees(bench: &Bench, model: &Model, seed: u64) {
    for (output, rows) in pipeline::outcome(bench) {
        let expected = &model.outcome[output];
        let wrong = rows.iter().zip(expected).find(|(found, expected)| found != expected);
        assert!(rows == *expected, "seed {seed}: `{output}` differs from the model, first in {wrong:?}");
    }
}

/// A state's table, as `state DIR` exports it.
fn exported(bench: &Bench, computation: &str, state: &str) -> Vec<Value> {
    drop(std::fs::remove_dir_all(bench.path("out/table")));
    let place = place("jsonl:", &bench.path("out/table"));
    let sink = Box::new(move |context| connector::open_sink(&place, &FileOptions::default(), context));
    let stored = StoredCheckpoint::open(&bench.path("state")).unwrap();
    stored.export(computation, state, sink, Arc::new(RealDisk)).unwrap();
    bench.rows("table")
}

#[test]
fn disordered_rows_see_what_the_model_sees_for_any_workers_and_steps() {
    let mut expired = 0;
    for seed in 0..10 {
        // Small rounds stay on one thread, so one case is large.
        let mut case =
            Case::random(&mut Rng::with_seed(seed), if seed == 9 { 2000 } else { 100 + 15 * seed as usize });
        if seed == 9 {
            case.step_rows = 500;
            case.events
                .iter_mut()
                .for_each(|event| (event.key, event.count) = (event.id % 31, event.count % 5));
        }
        let (bench, model) = (case.bench(), Model::finished(&case));
        for workers in [0, 3] {
            bench.forget_runs();
            let report = bench.run(Job { workers, ..bench.job() }).unwrap();
            assert_agrees(&bench, &model, seed);
            let with_ttl = || report.computations.iter().filter(|it| it.expired.is_some());
            assert_eq!(with_ttl().flat_map(|it| it.expired).sum::<u64>(), model.expired, "seed {seed}");
            assert!(with_ttl().all(|it| (it.keys, it.timers, it.entries) == (0, 0, Some(0))));
        }
        expired += model.expired;
    }
    assert!(expired > 10_000, "only {expired} entries expired");
}

#[test]
fn each_of_many_stops_stores_the_models_entries_and_goes_on_with_other_workers() {
    for seed in 50..54 {
        let mut rng = Rng::with_seed(seed);
        let case = Case { step_rows: rng.usize(1..4), ..Case::random(&mut rng, 240) };
        let bench = case.bench();
        for rows in (12..=case.events.len()).step_by(12) {
            bench.write("event/1.csv", &csv(&case.events[..rows]));
            bench.run(Job { workers: rng.usize(..4), mode: Mode::KeepOpen, ..bench.durable_job() }).unwrap();
            let (mut notes, mut list, mut set) = (Vec::new(), Vec::new(), Vec::new());
            for (key, state) in Model::after(&case, rows).keys {
                notes.extend(state.notes.iter().map(|(name, (note, time))| {
                    json!({"key": key, "state.key": name, "id": note.id, "text": note.text, "_written_at": time})
                }));
                list.extend(
                    state
                        .list
                        .iter()
                        .map(|(item, time)| json!({"key": key, "value": item, "_written_at": time})),
                );
                set.extend(
                    state
                        .set
                        .iter()
                        .map(|(item, time)| json!({"key": key, "state.key": item, "_written_at": time})),
                );
            }
            for (id, state, expected) in
                [("timed", "notes", notes), ("timed", "uint64_list", list), ("alone", "uint64_map", set)]
            {
                let found = exported(&bench, id, state);
                assert!(
                    found == expected,
                    "seed {seed}, {rows} rows, `{state}`: {:?} {:?}",
                    found.first(),
                    expected.first()
                );
            }
        }
        bench.run(bench.durable_job()).unwrap();
        assert_agrees(&bench, &Model::finished(&case), seed);
    }
}

#[test]
fn crashes_with_changing_workers_end_with_the_models_rows() {
    let mut crashes = 0;
    for seed in 100..104 {
        let mut rng = Rng::with_seed(seed);
        let case = Case { step_rows: rng.usize(1..5), ..Case::random(&mut rng, 200) };
        let (bench, disk) = (case.bench(), FragileDisk::default());
        for attempt in 1.. {
            disk.die_after(Some(rng.usize(..60 + 20 * attempt)));
            let (workers, checkpoint_interval) = (rng.usize(..4), Some(Duration::ZERO));
            match bench.run(Job {
                workers,
                checkpoint_interval,
                disk: Arc::new(disk.clone()),
                ..bench.durable_job()
            }) {
                Ok(_) => break,
                Err(error) => assert!(disk.has_died(), "seed {seed}: {error}"),
            }
            disk.lose(Loss::SomeUnsynced, &mut rng);
            crashes += 1;
        }
        assert_agrees(&bench, &Model::finished(&case), seed);
    }
    assert!(crashes > 10, "only {crashes} runs crashed");
}
