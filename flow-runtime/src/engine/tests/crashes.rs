use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::fragile_disk::{FragileDisk, Loss};
use super::pipeline::{Case, Event, START, csv, folded};
use super::{Bench, files, is_hidden};
use crate::connector::input::Mode;
use crate::engine::{Job, Phase, StoredCheckpoint};

/// More than any recovery takes before its own checkpoint, which is like any other.
const RECOVERY_OPERATIONS: usize = 10;

/// The cycle makes each step a round, and so a checkpoint. One record is bad.
fn bench() -> Bench {
    let events =
        |side: u64| (0..16).map(|it| Event { key: it % 5, time: START + 2 * it, value: it + side }).collect();
    let files = [vec![events(0)], vec![events(1)]];
    let case = Case {
        files,
        bounds: [1, 1],
        batch_rows: [5, 6],
        has_batch_handlers: false,
        has_cycle: true,
        padding: 12_000,
    };
    let mut bench = case.bench();
    let (early, late) = case.files[0][0].split_at(7);
    bench.write("left/000.csv", &(csv(early) + "1,never,1\n" + csv(late).split_once('\n').unwrap().1));
    bench.outputs.push("rejects");
    bench
}

/// Values of `ordered_messages` with which shards write by themselves always, from the middle of the run, and never.
fn switches(rows: usize) -> [u64; 3] {
    [0, rows as u64 / 2, u64::MAX]
}

fn survives_a_crash_at_every_operation(loss: Loss) {
    let (bench, mut rng) = (bench(), Rng::with_seed(5));
    bench.run(bench.job()).unwrap();
    let undisturbed = (folded(&bench), bench.rows("rejects"));
    assert_eq!(undisturbed.1.len(), 1);
    for first_crash in 0.. {
        bench.forget_runs();
        let (disk, mut seen) = (FragileDisk::default(), BTreeMap::new());
        let lifetimes = [first_crash].into_iter().chain(0..RECOVERY_OPERATIONS).map(Some).chain([None]);
        for (attempt, lifetime) in lifetimes.enumerate() {
            disk.die_after(lifetime);
            // With no threads, the operations come in one order.
            let workers = if lifetime.is_some() { 0 } else { first_crash % 4 };
            let checkpoint_interval = Some(Duration::ZERO);
            let outcome = bench.run(Job {
                workers,
                ordered_messages: switches(undisturbed.0.len())[first_crash % 3],
                checkpoint_interval,
                disk: Arc::new(disk.clone()),
                ..bench.durable_job()
            });
            assert!(
                outcome.is_ok() || disk.has_died(),
                "crash {first_crash}, attempt {attempt}: {outcome:?}"
            );
            seen.extend(files(&bench.path("out")).into_iter().filter(|(path, _)| !is_hidden(path)));
            if attempt == 0 && !disk.has_died() {
                assert!(first_crash > 80 && disk.removed_segments() > 2, "too little was tested");
                return;
            }
            // Power is not lost at every restart, so that what one process left unsynced meets the next.
            disk.lose(
                if attempt % 3 == first_crash % 2 || lifetime.is_none() { loss } else { Loss::Nothing },
                &mut rng,
            );
        }
        assert!(
            (folded(&bench), bench.rows("rejects")) == undisturbed,
            "crash {first_crash}: the rows differ"
        );
        assert!(
            files(&bench.path("out")) == seen,
            "crash {first_crash}: a file was left over, changed or taken back"
        );
    }
}

#[test]
fn a_process_killed_at_any_operation_ends_with_the_undisturbed_rows() {
    survives_a_crash_at_every_operation(Loss::Nothing);
}

#[test]
fn losing_all_unsynced_writes_at_any_operation_ends_with_the_undisturbed_rows() {
    survives_a_crash_at_every_operation(Loss::AllUnsynced);
}

#[test]
fn losing_some_unsynced_writes_at_any_operation_ends_with_the_undisturbed_rows() {
    survives_a_crash_at_every_operation(Loss::SomeUnsynced);
}

#[test]
fn random_crashes_with_changing_workers_end_with_the_undisturbed_rows() {
    for seed in 200..212 {
        let mut rng = Rng::with_seed(seed);
        let rows = if seed % 4 == 0 { 6000 } else { 150 };
        let bench = Case { padding: 900, ..Case::random(&mut rng, rows) }.bench();
        bench.run(bench.job()).unwrap();
        let (undisturbed, disk) = (folded(&bench), FragileDisk::default());
        bench.forget_runs();
        for attempt in 1.. {
            disk.die_after(Some(rng.usize(..40 * attempt)));
            let (workers, checkpoint_interval) = (rng.usize(..5), Some(Duration::ZERO));
            match bench.run(Job {
                workers,
                ordered_messages: switches(undisturbed.len())[seed as usize % 3],
                checkpoint_interval,
                disk: Arc::new(disk.clone()),
                ..bench.durable_job()
            }) {
                Ok(_) => break,
                Err(error) => assert!(disk.has_died(), "seed {seed}: {error}"),
            }
            disk.lose(Loss::SomeUnsynced, &mut rng);
        }
        assert!(folded(&bench) == undisturbed, "seed {seed}: the rows differ");
    }
}

/// What happens to the output directories while the process is down.
#[derive(Clone, Copy, PartialEq)]
enum Consumer {
    TakesParts,
    TakesDirectories,
}

/// Returns how often a restart was refused, and at how many operations the disk died.
fn survives_a_consumer_after_every_crash(consumer: Consumer, loss: Loss) -> (usize, usize) {
    let (bench, mut rng) = (bench(), Rng::with_seed(9));
    bench.run(bench.job()).unwrap();
    let undisturbed = (folded(&bench), bench.rows("rejects"));
    let (out, taken, mut refusals) = (bench.path("out"), bench.path("taken"), 0);
    let moved = |path: &Path, from: &Path, to: &Path| to.join(path.strip_prefix(from).unwrap());
    for crash in 0.. {
        bench.forget_runs();
        drop(fs::remove_dir_all(&taken));
        let disk = FragileDisk::default();
        let run = |lifetime| {
            disk.die_after(lifetime);
            let (checkpoint_interval, disk) = (Some(Duration::ZERO), Arc::new(disk.clone()));
            bench.run(Job { checkpoint_interval, disk, ..bench.durable_job() })
        };
        drop(run(Some(crash)));
        if !disk.has_died() {
            return (refusals, crash);
        }
        disk.lose(loss, &mut rng);
        for path in
            files(&out).keys().filter(|path| consumer == Consumer::TakesDirectories || !is_hidden(path))
        {
            disk.take_away(path, &moved(path, &out, &taken));
        }
        while let Err(error) = run(None) {
            // The operator does as the message says.
            refusals += 1;
            let message = error.to_string();
            let mut named = message.split(' ').filter(|word| word.ends_with(".unfinished")).map(Path::new);
            let (hidden, marker) = named.next().zip(named.next()).expect(&message);
            assert!(!hidden.exists() && !marker.exists(), "crash {crash}: {message}");
            match moved(hidden, &out, &taken) {
                elsewhere if elsewhere.exists() => disk.take_away(&elsewhere, hidden),
                _ => disk.put(marker, &[]),
            }
        }
        assert!(!files(&out).keys().any(|path| is_hidden(path)), "crash {crash}: a file was left over");
        for path in files(&taken).keys().filter(|path| !is_hidden(path)) {
            fs::hard_link(path, moved(path, &taken, &out)).expect("no name is published twice");
        }
        assert!((folded(&bench), bench.rows("rejects")) == undisturbed, "crash {crash}: the rows differ");
    }
    unreachable!()
}

#[test]
fn a_consumer_that_takes_parts_after_any_crash_gets_each_row_once_and_stops_no_run() {
    for loss in [Loss::Nothing, Loss::AllUnsynced] {
        let (refusals, crashes) = survives_a_consumer_after_every_crash(Consumer::TakesParts, loss);
        assert!(refusals == 0 && crashes > 80, "{refusals} refusals in {crashes} crashes");
    }
}

#[test]
fn a_directory_that_is_taken_after_any_crash_loses_no_row_if_refusals_are_followed() {
    let (refusals, crashes) =
        survives_a_consumer_after_every_crash(Consumer::TakesDirectories, Loss::Nothing);
    assert!(0 < refusals && refusals < crashes * 2 / 3, "{refusals} refusals in {crashes} crashes");
}

#[test]
fn the_directory_stays_near_the_size_of_the_live_state_and_is_empty_of_keys_at_the_end() {
    const PADDING: usize = 10_000;
    let case = Case {
        files: [vec![], vec![]],
        bounds: [0, 0],
        batch_rows: [50, 50],
        has_batch_handlers: false,
        has_cycle: false,
        padding: PADDING,
    };
    let (bench, mut rng) = (case.bench(), Rng::with_seed(1));
    let keys = || {
        StoredCheckpoint::open(&bench.path("state"))
            .unwrap()
            .contents()
            .unwrap()
            .computations
            .iter()
            .map(|it| it.keys)
            .max()
            .unwrap()
    };
    let size = || files(&bench.path("state")).values().map(Vec::len).sum::<usize>();
    for run in 0..40 {
        // Most keys of the first run are never written again.
        let keys_now: Vec<_> =
            if run == 0 { (0..300).collect() } else { (0..60).map(|_| rng.u64(..100)).collect() };
        let events: Vec<_> = keys_now.into_iter().map(|key| Event { key, time: START, value: 3 }).collect();
        let before = size();
        bench.write(&format!("left/{run:03}.csv"), &csv(&events));
        let report =
            bench.run(Job { workers: run % 3, mode: Mode::KeepOpen, ..bench.durable_job() }).unwrap();
        assert_eq!((report.phase, keys()), (Phase::Stopped, 300));
        assert!(size() < 7 * 300 * PADDING / 2, "{} bytes after run {run}", size());
        assert!(run == 0 || size() < before + 70 * PADDING, "run {run} wrote keys that had not changed");
    }
    bench.run(bench.durable_job()).unwrap();
    assert_eq!(keys(), 5, "only the groups of `fold` are left");
    assert!(size() < 100_000, "{} bytes", size());
}

/// A run that recovers unpublished output takes a checkpoint before it has looked at its files.
#[test]
fn a_crash_soon_after_recovery_leaves_finished_files_finished() {
    let events =
        |from: u64| (from..from + 3).map(|it| Event { key: it, time: START + 9 * it, value: it }).collect();
    let files = [vec![events(0), events(3), events(6)], vec![events(0), events(5)]];
    let case = Case {
        files,
        bounds: [1, 1],
        batch_rows: [2, 2],
        has_batch_handlers: false,
        has_cycle: true,
        padding: 0,
    };
    let bench = case.bench();
    bench.run(bench.job()).unwrap();
    let undisturbed = folded(&bench);
    for first_crash in 0.. {
        bench.forget_runs();
        let disk = FragileDisk::default();
        for (attempt, lifetime) in
            [Some(first_crash), Some(RECOVERY_OPERATIONS + 4), None].into_iter().enumerate()
        {
            disk.die_after(lifetime);
            let (checkpoint_interval, shared) = (Some(Duration::ZERO), Arc::new(disk.clone()));
            let outcome =
                bench.run(Job { workers: 0, checkpoint_interval, disk: shared, ..bench.durable_job() });
            if attempt == 0 && outcome.is_ok() {
                return;
            }
        }
        assert_eq!(folded(&bench), undisturbed, "crash {first_crash}");
    }
}
