//! Partitioned output through crashes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::fragile_disk::{FragileDisk, Loss};
use super::pipeline::{Case, Event, START};
use super::{Bench, files, is_hidden, place};
use crate::connector::{self, FileOptions};
use crate::engine::{Content, Job, JobOutput};

fn partitioned(bench: &Bench, job: Job) -> Job {
    let place = place("jsonl:", &bench.path("out"));
    let options = FileOptions { partition_by: vec!["group".to_owned()], ..FileOptions::default() };
    let open = Box::new(move |context| connector::open_sink(&place, &options, context));
    let content = Content::Stream("folded".to_owned());
    Job { outputs: vec![JobOutput { content, place: "out".to_owned(), open }], ..job }
}

/// The text of each partition, from its files in the order of their names.
fn partitions(files: BTreeMap<PathBuf, Vec<u8>>) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for (path, bytes) in files {
        partitions.entry(path.parent().unwrap().to_owned()).or_default().extend(bytes);
    }
    partitions
}

/// With `has_consumer`, the parts that are there after a crash are taken away before the next run.
fn survives_a_crash_at_every_operation(loss: Loss, has_consumer: bool) {
    let events =
        |side| (0..5).map(|it| Event { key: it % 5, time: START + 4 * it, value: it + side }).collect();
    let case = Case {
        files: [vec![events(0)], vec![events(1)]],
        bounds: [1, 1],
        batch_rows: [4, 5],
        has_batch_handlers: false,
        has_cycle: true,
        padding: 0,
    };
    let (bench, mut rng) = (case.bench(), Rng::with_seed(3));
    let (out, taken) = (bench.path("out"), bench.path("taken"));
    bench.run(partitioned(&bench, bench.job())).unwrap();
    let undisturbed = partitions(files(&out));
    assert!(undisturbed.len() > 2);
    for crash in 0.. {
        bench.forget_runs();
        let (disk, mut seen) = (FragileDisk::default(), BTreeMap::new());
        for (attempt, lifetime) in [Some(crash), Some(crash % 13), None].into_iter().enumerate() {
            disk.die_after(lifetime);
            let (checkpoint_interval, shared) = (Some(Duration::ZERO), Arc::new(disk.clone()));
            let job = Job { workers: 0, checkpoint_interval, disk: shared, ..bench.durable_job() };
            let outcome = bench.run(partitioned(&bench, job));
            assert!(outcome.is_ok() || disk.has_died(), "crash {crash}, attempt {attempt}: {outcome:?}");
            if attempt == 0 && !disk.has_died() {
                return assert!(crash > 40, "too little was tested");
            }
            disk.lose(loss, &mut rng);
            for (path, bytes) in files(&out).into_iter().filter(|(path, _)| !is_hidden(path)) {
                if has_consumer {
                    disk.take_away(&path, &taken.join(format!("{crash}-{}", seen.len())));
                }
                let before = seen.insert(path, bytes.clone());
                assert!(
                    before.is_none_or(|it| it == bytes && !has_consumer),
                    "crash {crash}: a part came again"
                );
            }
        }
        let left = files(&out);
        assert!(
            if has_consumer { left.is_empty() } else { left == seen },
            "crash {crash}: {:?}",
            left.keys()
        );
        assert!(partitions(seen) == undisturbed, "crash {crash}: the rows differ");
    }
}

#[test]
fn partitions_get_each_row_once_whatever_a_crash_loses() {
    survives_a_crash_at_every_operation(Loss::AllUnsynced, false);
    survives_a_crash_at_every_operation(Loss::SomeUnsynced, false);
}

#[test]
fn a_consumer_of_partitions_gets_each_row_once() {
    survives_a_crash_at_every_operation(Loss::Nothing, true);
}
