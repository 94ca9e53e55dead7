//! The first run on a directory of format version 1, which leaves it in version 2.
//!
//! The wait-click-join example wrote the fixture, so this has its spec, its data and its state's type.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use flow_core::spec::SpecSource;

use super::fragile_disk::{FragileDisk, Loss};
use super::{Bench, files};
use crate::Handlers;
use crate::engine::{Job, StoredCheckpoint};
use crate::operator::Pipeline;
use crate::prelude::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[derive(FlowRow)]
struct Hit {
    hit_time: UnixTime,
    #[flow(column_type = "string")]
    hit_payload: String,
}

#[derive(FlowRow)]
struct Action {
    hit_time: UnixTime,
    is_click: bool,
    action_time: UnixTime,
}

#[derive(FlowRow, Default)]
#[flow(state = "/join-state")]
struct Pending {
    #[flow(column_type = "string")]
    hit_payload: Option<String>,
    show_time: Option<UnixTime>,
    click_time: Option<UnixTime>,
}

#[derive(FlowRow)]
struct JoinedAction<'a> {
    #[flow(column_type = "string")]
    hit_id: &'a str,
    hit_time: UnixTime,
    is_click: bool,
    show_time: UnixTime,
    click_time: UnixTime,
    #[flow(column_type = "string")]
    hit_payload: String,
}

const WAIT: Duration = Duration::from_secs(10);

#[computation(id = "join", spec = false)]
fn on_hit(hit: Message<Hit>, mut state: State<Pending>, mut timers: Timers) {
    state.get_or_default().hit_payload.get_or_insert_default().push_str(&hit.hit_payload);
    timers.add(hit.hit_time + WAIT);
}

#[computation(id = "join", spec = false)]
fn on_action(action: Message<Action>, mut state: State<Pending>, mut timers: Timers) {
    let pending = state.get_or_default();
    *(if action.is_click { &mut pending.click_time } else { &mut pending.show_time }) =
        Some(action.action_time);
    timers.add(action.hit_time + WAIT);
}

#[computation(id = "join", spec = false)]
fn on_deadline(timer: Timer<(&str, UnixTime)>, mut state: State<Pending>, mut out: Output<JoinedAction>) {
    let (&(hit_id, hit_time), pending) = (timer.key(), state.take().unwrap_or_default());
    out.emit(JoinedAction {
        hit_id,
        hit_time,
        is_click: pending.click_time.is_some(),
        show_time: pending.show_time.unwrap_or_default(),
        click_time: pending.click_time.unwrap_or_default(),
        hit_payload: pending.hit_payload.unwrap_or_default(),
    });
}

fn bench() -> Bench {
    let example = |name: &str| fs::read_to_string(format!("{ROOT}/examples/wait-click-join/{name}")).unwrap();
    let handlers = Handlers::new().with(on_hit).with(on_action).with(on_deadline);
    let (pipeline, diagnostics) =
        Pipeline::check(SpecSource::new("test.yson", example("pipeline.yson")), handlers);
    let bench = Bench::new(pipeline.unwrap_or_else(|| panic!("{diagnostics}")), &["joined_action"]);
    bench.write("hit/hit.csv", &example("data/hit.csv"));
    bench.write("action/action.csv", &example("data/action.csv"));
    bench
}

fn version(bench: &Bench) -> u8 {
    fs::read(bench.path("state/manifest")).unwrap()[b"FLOWMANI".len()]
}

#[test]
fn a_crash_at_any_operation_of_the_upgrade_loses_nothing() {
    let (bench, mut rng) = (bench(), Rng::with_seed(2));
    let rows = || {
        let mut rows: Vec<_> = bench.rows("joined_action").iter().map(ToString::to_string).collect();
        rows.sort();
        rows
    };
    bench.run(bench.job()).unwrap();
    let (undisturbed, mut crashes_by_version) = (rows(), [0, 0]);
    // The fixture has read the first rows, under other paths.
    for (file, rows) in [("hit/hit.csv", 3), ("action/action.csv", 2)] {
        let text = fs::read_to_string(bench.path(file)).unwrap();
        let mut lines: Vec<_> = text.split_inclusive('\n').collect();
        lines.drain(1..=rows);
        bench.write(file, &lines.concat());
    }
    for loss in [Loss::Nothing, Loss::AllUnsynced, Loss::SomeUnsynced] {
        for crash in 0.. {
            bench.forget_runs();
            fs::create_dir(bench.path("state")).unwrap();
            let disk = FragileDisk::default();
            for (path, bytes) in files(format!("{ROOT}/tests/fixtures/state-v1").as_ref()) {
                disk.put(&bench.path("state").join(path.file_name().unwrap()), &bytes);
            }
            let run = |lifetime, workers| {
                disk.die_after(lifetime);
                let (checkpoint_interval, disk) = (Some(Duration::ZERO), Arc::new(disk.clone()));
                bench.run(Job { workers, checkpoint_interval, disk, ..bench.durable_job() })
            };
            if run(Some(crash), 0).is_ok() {
                break;
            }
            assert!(disk.has_died(), "crash {crash}");
            disk.lose(loss, &mut rng);
            crashes_by_version[usize::from(version(&bench)) - 1] += 1;
            StoredCheckpoint::open(&bench.path("state")).unwrap().contents().unwrap();
            run(None, crash % 3).unwrap();
            assert_eq!((rows(), version(&bench)), (undisturbed.clone(), 2), "crash {crash}, {loss:?}");
        }
    }
    assert!(
        undisturbed.len() >= 4 && crashes_by_version.iter().all(|&count| count > 10),
        "{crashes_by_version:?}"
    );
}
