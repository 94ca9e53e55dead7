//! Importing a state and lowering the watermark.

use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::connector::{self, FileOptions};
use crate::disk::{Disk, RealDisk};
use crate::engine::tests::fragile_disk::{FragileDisk, Loss};
use crate::engine::tests::pipeline::{Case, folded};
use crate::engine::tests::{files, place};
use crate::engine::{Engine, Import, Input, StateEdit};
use crate::error::Error;

fn edit(bench: &Bench, watermark: Option<u64>, disk: impl Disk + 'static) -> StateEdit {
    StateEdit { directory: bench.path("state"), watermark, disk: Arc::new(disk) }
}

/// The table is the files in the directory `table`.
fn import(bench: &Bench, edit: &StateEdit, computation: &str, state: &str) -> Result<Vec<u64>, Error> {
    let places = [place("", &bench.path("table"))];
    let open = Box::new(move |context| connector::open_source(&places, &FileOptions::default(), context));
    let input = Input { name: state.to_owned(), open };
    let import = Import { computation: computation.to_owned(), state: state.to_owned(), input };
    edit.import(&bench.pipeline, vec![import], &[]).map(|(rows, _)| rows)
}

fn import_total(bench: &Bench, table: &str) -> Result<Vec<u64>, Error> {
    bench.write("table/rows.csv", table);
    import(bench, &edit(bench, None, RealDisk), "sum", "total")
}

#[test]
fn an_import_migrates_to_a_type_that_would_be_refused_and_no_row_is_read_again() {
    let bench = upgraded(pipeline(retyped::on_event, "key"));
    assert_eq!(import_total(&bench, "note,key,count\n-5,2,10\n,3,30\n").unwrap(), [2]);
    assert_eq!(
        rows_after(&bench, &[], "total"),
        ["{key = 2; count = 11; note = -5}", "{key = 3; count = 30; note = #}"]
    );
}

#[test]
fn an_import_migrates_to_another_key() {
    let bench = upgraded(pipeline(shrunk::on_event, "value"));
    import_total(&bench, "value,count\n7,2\n").unwrap();
    assert_eq!(rows_after(&bench, &[], "total"), ["{value = 7; count = 3}"]);
}

#[test]
fn an_import_seeds_a_new_directory_and_a_refused_one_makes_none() {
    let bench = Bench::new(pipeline(shrunk::on_event, "key"), &[]);
    import_total(&bench, "key,count\n1,many\n").unwrap_err();
    assert!(!bench.path("state").exists());
    import_total(&bench, "key,count\n1,40\n").unwrap();
    bench.write("event/1.csv", &csv(&[1, 2].map(|key| Event { key, time: START, value: 7 })));
    assert_eq!(rows_after(&bench, &[], "total"), ["{key = 1; count = 41}", "{key = 2; count = 1}"]);
}

#[derive(FlowRow, Default, Clone, Copy)]
enum Level {
    #[default]
    Low,
    High,
}

version!(clashing, "total", { key: u8, level: Level }, |it| it.level = Level::High);

#[test]
fn a_bad_table_is_refused_with_its_place_and_changes_nothing() {
    let bench = upgraded(pipeline(clashing::on_event, "key"));
    let before = files(&bench.path("state"));
    for (rows, expected) in [
        ("key,state.key,level\n1,1,Low\n2,1,Low\n1,1,Low\n", "line 4: `total` has the key {key = 1} twice"),
        ("key,level\n1,Low\n", "there is no column `state.key`"),
        ("state.key,level\n1,Low\n", "there is no column `key`"),
        ("key,state.key,level\n1,1,Low\n2,256,Low\n", "line 3: column `state.key`"),
        ("key,state.key,level\n1,1,Low\n2,1,Middle\n", "line 3: column `level`"),
    ] {
        let message = import_total(&bench, rows).unwrap_err().to_string();
        assert!(message.contains("rows.csv") && message.contains(expected), "{message}");
        assert!(files(&bench.path("state")) == before, "{message}");
    }
    import_total(&bench, "key,state.key,level\n1,9,High\n").unwrap();
    assert_eq!(stored_rows(&bench, "total"), [r#"{key = 1; state.key = 9; level = "High"}"#]);
}

#[test]
fn edits_are_refused_while_a_run_holds_the_directory_and_a_finished_run_has_no_watermark() {
    let bench = upgraded(pipeline(first::on_event, "key"));
    let lower = || edit(&bench, Some(START), RealDisk).lower_watermarks().unwrap_err().to_string();
    let running = Engine::start(&bench.pipeline, job(&bench, &[]), Arc::default()).unwrap();
    for message in [lower(), import_total(&bench, "key,count,note,unused\n").unwrap_err().to_string()] {
        assert!(message.contains("another process is running"), "{message}");
    }
    drop(running);
    bench.run(bench.durable_job()).unwrap();
    assert!(lower().contains("has no watermark to lower"));
}

#[test]
fn a_lowered_watermark_stays_down_and_later_rows_are_not_late() {
    const WRONG_YEAR: u64 = START + 365 * 86_400;
    for (watermark, late) in [(None, 2), (Some(START), 0)] {
        let bench = Bench::new(pipeline(shrunk::on_event, "key"), &[]);
        let mut events = [START, WRONG_YEAR].map(|time| Event { key: 1, time, value: 0 }).to_vec();
        bench.write("event/1.csv", &csv(&events));
        bench.run(job(&bench, &[])).unwrap();
        assert_eq!(edit(&bench, watermark, RealDisk).lower_watermarks().unwrap(), watermark.is_some());
        let mut counted = 0;
        for time in [START + 1, START + 2] {
            events.push(Event { key: 1, time, value: 0 });
            bench.write("event/1.csv", &csv(&events));
            let report = bench.run(job(&bench, &[])).unwrap();
            assert_eq!(report.streams[0].watermark, if late == 0 { time } else { WRONG_YEAR });
            counted += report.streams[0].late.as_ref().map_or(0, |late| late.rows);
        }
        assert_eq!(counted, late);
    }
}

fn two_stages(rng: &mut Rng) -> Bench {
    let bench = Case { has_cycle: false, ..Case::random(rng, 100) }.bench();
    bench.write("table/rows.csv", "group,value,links,padding\n77,1,0,a\n");
    bench
}

#[test]
fn an_edit_that_crashes_at_any_operation_is_whole_or_absent_and_keeps_all_else() {
    let mut rng = Rng::with_seed(3);
    let bench = two_stages(&mut rng);
    let summary = || {
        let contents = StoredCheckpoint::open(&bench.path("state")).unwrap().contents().unwrap();
        let computations = contents.computations.iter();
        let keys = computations.map(|it| (it.keys, it.timers.iter().map(|it| it.count).sum::<u64>()));
        (keys.collect::<Vec<_>>(), contents.watermarks)
    };
    for (imports, loss) in [(true, Loss::Nothing), (true, Loss::SomeUnsynced), (false, Loss::AllUnsynced)] {
        let mut outcomes = Vec::new();
        for lifetime in 0.. {
            bench.forget_runs();
            let disk = FragileDisk::default();
            let job = |mode| Job { mode, disk: Arc::new(disk.clone()), ..bench.durable_job() };
            bench.run(job(Mode::KeepOpen)).unwrap();
            let edit = edit(&bench, Some(START), disk.clone());
            disk.die_after(Some(lifetime));
            let is_done = match imports {
                true => import(&bench, &edit, "fold", "digest").is_ok(),
                false => edit.lower_watermarks().is_ok(),
            };
            assert_eq!(is_done, !disk.has_died());
            disk.lose(loss, &mut rng);
            disk.die_after(None);
            let (keys, watermarks) = summary();
            let report = bench.run(job(Mode::Finite)).unwrap();
            assert!(report.inputs.iter().all(|input| input.rows == 0));
            outcomes.push((keys, watermarks, folded(&bench)));
            if is_done {
                break;
            }
        }
        let [before, crashed @ .., after] = &outcomes[..] else { panic!("nothing crashed") };
        assert!(crashed.len() > 3 && crashed.iter().all(|outcome| outcome == before || outcome == after));
        assert!(after.1 != before.1 && after.1.iter().all(|&(_, watermark)| watermark <= START));
        let changed = before.0.iter().zip(&after.0).filter(|(before, after)| before != after);
        assert!(changed.map(|(_, after)| *after).eq(imports.then_some((1, 0))));
        assert!(after.0.iter().any(|&(_, timers)| timers > 0));
    }
}

#[test]
fn output_that_a_killed_run_had_committed_is_still_published_once_after_an_import() {
    let bench = two_stages(&mut Rng::with_seed(3));
    let ids = || folded(&bench).into_iter().map(|(.., id)| id).collect::<Vec<_>>();
    bench.run(bench.job()).unwrap();
    let undisturbed = ids();
    for lifetime in 0..60 {
        bench.forget_runs();
        let disk = FragileDisk::default();
        let checkpoint_interval = Some(std::time::Duration::ZERO);
        let job = || Job { checkpoint_interval, disk: Arc::new(disk.clone()), ..bench.durable_job() };
        disk.die_after(Some(lifetime));
        drop(bench.run(job()));
        disk.die_after(None);
        import(&bench, &edit(&bench, None, disk.clone()), "fold", "digest").unwrap();
        bench.run(job()).unwrap();
        assert_eq!(ids(), undisturbed, "crash {lifetime}");
    }
}

#[test]
fn seeding_that_crashes_at_any_operation_can_be_done_again() {
    let bench = Bench::new(pipeline(shrunk::on_event, "key"), &[]);
    bench.write("table/rows.csv", "key,count\n1,40\n");
    for lifetime in 0.. {
        bench.forget_runs();
        let disk = FragileDisk::default();
        let seed = || import(&bench, &edit(&bench, None, disk.clone()), "sum", "total");
        disk.die_after(Some(lifetime));
        let is_done = seed().is_ok();
        disk.lose(
            if is_done { Loss::AllUnsynced } else { Loss::SomeUnsynced },
            &mut Rng::with_seed(lifetime as u64),
        );
        if !is_done {
            disk.die_after(None);
            seed().unwrap();
        }
        assert_eq!(stored_rows(&bench, "total"), ["{key = 1; count = 40}"]);
        if is_done {
            return assert!(lifetime > 10);
        }
    }
}
