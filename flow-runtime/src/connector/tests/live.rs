//! Followed files and pipes.

use super::resume::lines;
use super::*;

fn follow(location: Location) -> TestRun {
    Setup::new("n:int64").in_mode(Mode::Follow).start(&[location], &Vec::new()).unwrap()
}

#[test]
fn appended_lines_new_files_and_new_directories_arrive() {
    let folder = TestFolder::new();
    folder.write("a.csv", "n\n1\n2");
    let mut run = follow(folder.location(""));
    assert_eq!(run.wait_for(1), ["1"]);
    folder.append("a.csv", "0\n");
    assert_eq!(run.wait_for(1), ["20"]);
    folder.write("day/b.jsonl", lines([3]));
    assert_eq!(run.wait_for(1), ["3"]);
}

#[test]
fn a_followed_file_need_not_exist_yet() {
    let folder = TestFolder::new();
    let mut run = follow(folder.location("a.csv"));
    assert_eq!(run.drain().unwrap().rows, [""; 0]);
    folder.write("a.csv", "n\n1\n");
    assert_eq!(run.wait_for(1), ["1"]);
}

#[test]
fn rotation_loses_and_repeats_nothing() {
    let rotations: [fn(&TestFolder, &str); 3] = [
        |folder, to| folder.rename("a.jsonl", to),
        |folder, to| drop(folder.write(to, folder.text("a.jsonl"))),
        |folder, _| folder.remove("a.jsonl"),
    ];
    for (kind, rotate) in rotations.iter().enumerate() {
        for location in ["", "a.jsonl", "a.*"] {
            let folder = TestFolder::new();
            folder.write("a.jsonl", lines([0]));
            let mut run = follow(folder.location(location));
            assert_eq!(run.wait_for(1), ["0"]);
            for round in 1..4 {
                folder.append("a.jsonl", lines([round * 10]));
                rotate(&folder, &format!("a.jsonl.{round}"));
                folder.write("a.jsonl", lines([round * 10 + 1]));
                let mut rows = run.wait_for(2);
                rows.sort();
                assert_eq!(
                    rows,
                    [format!("{round}0"), format!("{round}1")],
                    "rotation {kind} of {location:?}"
                );
            }
            let again = Setup::new("n:int64")
                .in_mode(Mode::KeepOpen)
                .resume(&folder.location(location), &mut run.positions());
            assert_eq!(again.unwrap().rows, [""; 0], "rotation {kind} of {location:?}");
        }
    }
}

#[test]
fn a_writer_may_go_on_after_the_rename() {
    let folder = TestFolder::new();
    let mut run = follow(folder.write("a.jsonl", lines([1])));
    run.wait_for(1);
    folder.rename("a.jsonl", "a.jsonl.1");
    folder.write("a.jsonl", lines([2]));
    assert_eq!(run.wait_for(1), ["2"]);
    folder.append("a.jsonl.1", lines([3]));
    assert_eq!(run.wait_for(1), ["3"]);
}

#[test]
fn a_removed_file_is_forgotten() {
    let folder = TestFolder::new();
    folder.write("a.jsonl", lines([1]));
    let mut run = follow(folder.location(""));
    run.wait_for(1);
    folder.remove("a.jsonl");
    for n in 2..5 {
        folder.write(&format!("b{n}.jsonl"), lines([n]));
        assert_eq!(run.wait_for(1), [n.to_string()]);
    }
    assert!(run.positions().iter().all(|(id, _)| !id.ends_with("a.jsonl")));
}

#[cfg(unix)]
fn named_pipe(folder: &TestFolder, name: &str) -> Location {
    assert!(std::process::Command::new("mkfifo").arg(folder.path(name)).status().unwrap().success());
    folder.location(name)
}

#[cfg(unix)]
#[test]
fn every_format_passes_through_a_named_pipe() {
    let setup = Setup::new("n:int64");
    let rows = setup.read(&TestFolder::new().write("a.jsonl", lines(0..20_000))).unwrap();
    for name in ["a.csv", "a.csv.gz", "a.jsonl.zst", "a.yson", "a.parquet", "a.arrow", "nameless"] {
        let folder = TestFolder::new();
        let location = named_pipe(&folder, name);
        std::thread::scope(|scope| {
            scope.spawn(|| write_once(&location, &schema("n:int64"), &FileOptions::default(), &rows.batches));
            assert_eq!(setup.read(&location).unwrap().rows, rows.rows, "{name}");
        });
    }
}

#[cfg(unix)]
#[test]
fn a_quiet_pipe_is_caught_up_and_its_rows_come_at_once() {
    let folder = TestFolder::new();
    let mut run = follow(named_pipe(&folder, "a.csv"));
    assert_eq!(run.drain().unwrap().rows, [""; 0]);
    let mut pipe = fs::File::options().write(true).open(folder.path("a.csv")).unwrap();
    pipe.write_all(b"n\n1\n2").unwrap();
    assert_eq!(run.wait_for(1), ["1"]);
    drop(pipe);
    assert_eq!(run.wait_for(1), ["2"]);
}
