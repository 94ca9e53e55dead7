//! States whose values are large, or whose keys are many, pass through batches of a bounded size.

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;

use super::*;
use crate::engine::Engine;
use crate::size::{BATCH_BYTES, batch_bytes};

const LARGE_BYTES: usize = 400_000;

#[derive(FlowRow)]
#[flow(state = "total")]
struct Numbers {
    numbers: Vec<u64>,
}

#[derive(FlowRow)]
#[flow(state = "other")]
struct Text {
    text: String,
}

#[computation(id = "sum", spec = false)]
fn on_event(event: Message<Event>, mut numbers: State<Numbers>, mut text: State<Text>) {
    numbers.set(Numbers { numbers: vec![event.key; if event.value == 1 { LARGE_BYTES / 8 } else { 1 }] });
    if event.value == 2 {
        text.set(Text { text: "a".repeat(LARGE_BYTES) });
    }
}

#[test]
fn large_values_among_small_ones_are_stored_and_exported_in_small_batches() {
    const KEYS: u64 = 9000;
    let bench = Bench::new(pipeline(on_event, "key"), &[]);
    let value = |key| match key {
        500..530 => 1,
        600..630 => 2,
        _ => 0,
    };
    let events: Vec<_> = (0..KEYS).rev().map(|key| Event { key, time: START, value: value(key) }).collect();
    bench.write("event/1.csv", &csv(&events));
    bench.run(job(&bench, &[])).unwrap();

    let segments = crate::engine::tests::files(&bench.path("state"));
    for (_, bytes) in segments.iter().filter(|(path, _)| path.to_string_lossy().contains("segment-")) {
        let mut frames = &bytes[12..];
        while let Some(length) = frames.first_chunk().map(|it| u64::from_le_bytes(*it) as usize) {
            assert!(length < 2 * (BATCH_BYTES + LARGE_BYTES), "a block of {length} bytes");
            frames = &frames[12 + length..];
        }
    }

    let mut engine =
        Engine::start(&bench.pipeline, Job { workers: 3, ..job(&bench, &[]) }, Default::default()).unwrap();
    let stored = StoredCheckpoint::open(&bench.path("state")).unwrap();
    for (state, keys) in [("total", 0..KEYS), ("other", 600..630)] {
        let mut from_disk = Vec::new();
        let mut collect = |batch| {
            from_disk.push(batch);
            Ok(())
        };
        stored.read_state("sum", state, &mut collect).unwrap();
        let from_memory = engine.state_rows("sum", state).unwrap();
        let from_disk = from_disk.iter().map(|rows| (rows, rows));
        for batches in
            [from_disk.collect::<Vec<_>>(), from_memory.iter().map(|(keys, values)| (keys, values)).collect()]
        {
            assert!(batches.iter().all(|(_, values)| batch_bytes(values) < BATCH_BYTES + 2 * LARGE_BYTES));
            assert!(batches.iter().map(|(_, values)| batch_bytes(values)).sum::<usize>() > 30 * LARGE_BYTES);
            let found =
                batches.iter().flat_map(|(keys, _)| keys.column(0).as_primitive::<UInt64Type>().values());
            assert!(found.copied().eq(keys.clone()));
        }
    }
}

#[test]
fn many_keys_are_exported_once_and_in_order_however_they_came_and_are_spread() {
    let mut rng = fastrand::Rng::with_seed(1);
    let ascending: Vec<_> = (0..20_000).map(|key| key * key).chain([u64::MAX]).collect();
    let mut shuffled = ascending.clone();
    rng.shuffle(&mut shuffled);
    for (arrival, workers) in [(&ascending, 1), (&shuffled, 1), (&shuffled, 2), (&ascending, 7)] {
        let bench = Bench::new(pipeline(on_event, "key"), &[]);
        let events: Vec<_> = arrival.iter().map(|&key| Event { key, time: START, value: 0 }).collect();
        bench.write("event/1.csv", &csv(&events));
        let job = Job { workers, state: None, ..job(&bench, &[]) };
        let mut engine = Engine::start(&bench.pipeline, job, Default::default()).unwrap();
        engine.settle().unwrap();
        let mut found = Vec::new();
        for (keys, values) in engine.state_rows("sum", "total").unwrap() {
            let keys = keys.column(0).as_primitive::<UInt64Type>();
            assert_eq!(values.column(0).as_list::<i32>().values().as_primitive::<UInt64Type>(), keys);
            found.extend_from_slice(keys.values());
        }
        assert_eq!(found, ascending);
    }
}
