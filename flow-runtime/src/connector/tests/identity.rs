//! Which file is which, case by case. `life` tries the cases in combination.

use super::resume::{RecurringRun, lines};
use super::*;

#[test]
fn a_new_file_that_starts_like_a_removed_one_is_read_whole() {
    for (old, new) in [
        ("day=1/part-0.jsonl", "day=2/part-0.jsonl"),
        ("part-0.jsonl", "part-1.jsonl"),
        ("a.jsonl", "day=2/a-1.jsonl"),
        ("app.jsonl", "app-east.jsonl"),
    ] {
        for count in [1, 1000] {
            let mut job = RecurringRun::after(old, lines(0..count));
            job.folder.remove(old);
            job.folder.write(new, lines(0..=count));
            assert_eq!(job.rows().len(), count as usize + 1, "{old} and {new}");
        }
    }
}

#[test]
fn a_copy_beside_its_original_is_read_once_whenever_it_is_first_seen() {
    for is_original_known in [false, true] {
        let mut job =
            RecurringRun::after("a.jsonl.1", if is_original_known { lines([1]) } else { String::new() });
        job.folder.write("a.jsonl.1", lines([1, 2]));
        job.folder.write("a.jsonl.1.gz", gzip(lines([1, 2])));
        assert_eq!(job.rows(), &["1", "2"][usize::from(is_original_known)..]);
        job.folder.remove("a.jsonl.1");
        assert_eq!(job.rows(), [""; 0]);
    }
}

#[test]
fn a_rotated_file_may_be_renumbered_and_compressed_or_moved_below() {
    for (known, packed) in [("a.jsonl.1", "a.jsonl.2.gz"), ("a.jsonl", "old/a.jsonl.1.gz")] {
        let mut job = RecurringRun::after(known, lines([1]));
        job.folder.write(packed, gzip(lines([1, 2])));
        job.folder.remove(known);
        assert_eq!(job.rows(), ["2"], "{packed}");
    }
}

#[test]
fn a_closing_run_accepts_rotation() {
    let mut job = RecurringRun::after("a.csv", "n\n1\n");
    job.folder.rename("a.csv", "a.csv.1");
    job.folder.write("a.csv", "n\n2\n");
    job.setup.mode = Mode::Finite;
    assert_eq!(job.rows(), ["2"]);
}

#[test]
fn an_edit_is_refused_although_the_editor_kept_the_old_version() {
    let mut job = RecurringRun::after("a.jsonl", lines([1, 2]));
    job.folder.rename("a.jsonl", "a.jsonl.bak");
    job.folder.write("a.jsonl", lines([1, 3]));
    assert_mentions(&job.run().unwrap_err(), &["a.jsonl has changed"]);
}

#[test]
fn a_file_rewritten_between_runs_is_refused_unless_it_plainly_was_truncated() {
    let mut job = RecurringRun::after("a.jsonl", lines([1]));
    job.folder.write("a.jsonl", lines([2]));
    assert_mentions(&job.run().unwrap_err(), &["a.jsonl has changed"]);
    job.folder.write("a.jsonl", [vec![0; 8], lines([3]).into_bytes()].concat());
    assert_eq!(job.rows(), ["3"]);
    job.folder.write("a.jsonl", "");
    assert_eq!(job.rows(), [""; 0]);
    job.folder.append("a.jsonl", lines([4]));
    assert_eq!(job.rows(), ["4"]);
}

#[test]
fn a_listed_file_that_is_gone_unread_is_refused_until_it_is_given_up() {
    let (folder, mut setup) = (TestFolder::new(), Setup::new("n:int64").in_mode(Mode::KeepOpen));
    folder.write("a.jsonl", lines([1]));
    let mut run = setup.start(&[folder.location("")], &Vec::new()).unwrap();
    run.note_changes().unwrap();
    let mut positions = run.positions();
    folder.remove("a.jsonl");
    folder.write("b.jsonl", lines([2]));
    assert_mentions(
        &setup.resume(&folder.location(""), &mut positions).unwrap_err(),
        &["a.jsonl is gone", "--drop"],
    );
    setup.options.given_up = vec![folder.path("a.jsonl").display().to_string()];
    assert_eq!(setup.resume(&folder.location(""), &mut positions).unwrap().rows, ["2"]);
    assert_eq!(positions.len(), 1);
}

#[test]
fn rows_that_were_not_read_may_be_corrected() {
    let mut job = RecurringRun::after("a.jsonl", lines([1]) + "{\"n\": \"never closed, and long");
    job.folder.write("a.jsonl", lines([1, 2]));
    assert_eq!(job.rows(), ["2"]);
}

#[test]
fn a_hole_at_the_start_is_passed_over() {
    let setup = Setup::new("n:int64");
    let holed = [vec![0; 100_000], lines([1, 2]).into_bytes()].concat();
    assert_eq!(setup.rows("a.jsonl", &holed), ["1", "2"]);
    assert_eq!(setup.rows("a.jsonl.gz", gzip(&holed)), ["1", "2"]);

    let mut job = RecurringRun::after("a.jsonl", "");
    fs::File::options().write(true).open(job.folder.path("a.jsonl")).unwrap().set_len(64 << 20).unwrap();
    assert_eq!(job.rows(), [""; 0]);
    for row in [3, 4] {
        job.folder.append("a.jsonl", lines([row]));
        assert_eq!(job.rows(), [row.to_string()]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn names_are_bytes() {
    use std::os::unix::ffi::OsStrExt;
    let mut job = RecurringRun::after("z.jsonl", "");
    let path = |job: &RecurringRun, name: &[u8]| job.folder.path("").join(std::ffi::OsStr::from_bytes(name));
    // As text, these two names are the same.
    fs::write(path(&job, b"\xfe.jsonl"), lines([1])).unwrap();
    fs::write(path(&job, b"\xff.jsonl"), lines([2])).unwrap();
    assert_eq!(job.rows(), ["1", "2"]);
    fs::write(path(&job, b"\xfe.jsonl.1.gz"), gzip(lines([1, 3]))).unwrap();
    fs::remove_file(path(&job, b"\xfe.jsonl")).unwrap();
    fs::write(path(&job, b"restored"), lines([2, 4])).unwrap();
    fs::rename(path(&job, b"restored"), path(&job, b"\xff.jsonl")).unwrap();
    assert_eq!(job.rows(), ["3", "4"]);
}

#[test]
fn a_shorter_file_that_shares_only_a_long_header_is_no_copy() {
    let header = format!("n,{}\n", "x".repeat(2000));
    let mut job = RecurringRun::after("a.csv", format!("{header}1,\n2,\n"));
    job.folder.remove("a.csv");
    job.folder.write("a-2.csv", format!("{header}3,\n"));
    assert_eq!(job.rows(), ["3"]);
}

#[test]
fn a_file_may_grow_while_it_is_no_input_unless_it_was_read_in_part() {
    let (folder, mut positions) = (TestFolder::new(), Vec::new());
    let setup = Setup::new("n:int64").in_mode(Mode::KeepOpen);
    let (first, second) = (folder.write("a.jsonl", lines([1])), folder.write("b.jsonl", lines([2])));
    setup.resume(&first, &mut positions).unwrap();
    folder.append("a.jsonl", lines([3]) + "{");
    assert_eq!(setup.resume(&second, &mut positions).unwrap().rows, ["2"]);
    assert_eq!(setup.resume(&second, &mut positions).unwrap().rows, [""; 0]);
    assert_eq!(setup.resume(&first, &mut positions).unwrap().rows, ["3"]);
    assert_mentions(&setup.resume(&second, &mut positions).unwrap_err(), &["a.jsonl was read only in part"]);
}

/// Writes a file as of a later time than any other so far, since the clock of a file system is coarse.
fn write_later(folder: &TestFolder, name: &str, text: String, seconds: u64) {
    folder.write(name, text);
    let time = std::time::SystemTime::now() + Duration::from_secs(seconds);
    fs::File::options().write(true).open(folder.path(name)).unwrap().set_modified(time).unwrap();
}

#[test]
fn a_single_named_log_loses_no_generation_and_gains_no_older_one() {
    for first in [String::new(), lines([1])] {
        for (old, copies) in [("", false), ("", true), ("old/", false), ("old/", true)] {
            let (folder, mut positions) = (TestFolder::new(), Vec::new());
            let setup = Setup::new("n:int64").in_mode(Mode::KeepOpen);
            folder.write(&format!("{old}a.jsonl.9"), lines([9]));
            let log = folder.write("a.jsonl", &first);
            setup.resume(&log, &mut positions).unwrap();
            for (generation, text) in [(2, first.clone() + &lines([2])), (1, lines([3]))] {
                let rotated = format!("{old}a.jsonl.{generation}");
                write_later(&folder, if copies { &rotated } else { "a.jsonl" }, text, 10 - generation);
                if !copies {
                    folder.rename("a.jsonl", &rotated);
                }
            }
            write_later(&folder, "a.jsonl", lines([4]), 10);
            write_later(&folder, "a.jsonl.notes", lines([8]), 10);
            let mut rows = setup.resume(&log, &mut positions).unwrap().rows;
            rows.sort();
            assert_eq!(rows, ["2", "3", "4"], "{first:?}, {old:?}, {copies}");
            assert_eq!(setup.resume(&log, &mut positions).unwrap().rows, [""; 0]);
        }
    }
}

#[test]
fn a_file_may_be_rotated_into_a_directory_beside_its_own() {
    let mut job = RecurringRun::after("current/a.jsonl", lines([1]));
    job.folder.write("old/a.jsonl.1.gz", gzip(lines([1, 2])));
    job.folder.remove("current/a.jsonl");
    assert_eq!(job.rows(), ["2"]);
}

#[test]
fn files_are_not_forgotten_while_their_whole_directory_is_away() {
    let (folder, mut positions) = (TestFolder::new(), Vec::new());
    let setup = Setup::new("n:int64").in_mode(Mode::KeepOpen);
    folder.write("in/a.jsonl", lines([1]));
    let input = folder.location("in/");
    setup.resume(&input, &mut positions).unwrap();
    folder.rename("in", "away");
    setup.resume(&input, &mut positions).unwrap();
    folder.append("away/a.jsonl", lines([2]));
    folder.rename("away", "in");
    assert_eq!(setup.resume(&input, &mut positions).unwrap().rows, ["2"]);
}
