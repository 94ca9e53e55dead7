//! When output becomes visible, and what a crash leaves.

use super::*;
use crate::connector::output::Staged;

fn open(location: &Location, delivery: Delivery) -> Result<Box<dyn OutputConnector>, String> {
    sink(location, &schema("n:int64"), &FileOptions::default(), delivery)
}

fn durable(checkpoint: u64) -> Delivery {
    Delivery::Durable { owner: "me".to_owned(), checkpoint }
}

fn put(sink: &mut dyn OutputConnector, n: u32) {
    let batches = Setup::new("n:int64").output("a.csv", format!("n\n{n}\n")).batches;
    sink.write(sink.encoder().encode(&batches).unwrap()).unwrap();
}

fn staged(sink: &mut dyn OutputConnector, n: u32, checkpoint: u64) -> Box<dyn Staged> {
    put(sink, n);
    sink.stage(checkpoint).unwrap().unwrap()
}

fn visible(folder: &TestFolder, location: &str) -> Vec<String> {
    Setup::new("n:int64").read(&folder.location(location)).unwrap().rows
}

#[test]
fn a_file_is_replaced_only_when_it_is_published() {
    let folder = TestFolder::new();
    let mut sink = open(&folder.write("a.csv", "old"), Delivery::Once).unwrap();
    let staged = staged(&mut *sink, 1, 0);
    assert_eq!(folder.text("a.csv"), "old");
    staged.publish().unwrap();
    assert_eq!((folder.text("a.csv").as_str(), folder.names("").len()), ("n\n1\n", 1));
}

#[test]
fn a_failed_run_leaves_no_file() {
    let folder = TestFolder::new();
    for name in ["a.csv", "a.parquet", "./"] {
        put(&mut *open(&folder.location(name), Delivery::Once).unwrap(), 1);
        drop(staged(&mut *open(&folder.location(name), Delivery::Once).unwrap(), 1, 0));
        assert_eq!(folder.names(""), [""; 0]);
    }
}

#[test]
fn no_rows_give_an_empty_table_once_and_nothing_at_a_checkpoint() {
    let folder = TestFolder::new();
    for name in ["a.csv", "a.jsonl.gz", "a.parquet", "a.arrow", "a.arrows", "new/deep/"] {
        write_once(&folder.location(name), &schema("n:int64"), &FileOptions::default(), &[]);
        assert_eq!(visible(&folder, name), [""; 0]);
    }
    assert_eq!(folder.text("a.csv"), "n\n");
    assert_eq!(folder.names("new/deep"), ["part-0000000001.parquet"]);
    let mut sink = open(&folder.location("out/"), durable(0)).unwrap();
    sink.recover(None).unwrap();
    sink.write(sink.encoder().encode(&[]).unwrap()).unwrap();
    assert!(sink.stage(1).unwrap().is_none());
    assert_eq!(folder.names("out"), [""; 0]);
}

#[test]
fn recovery_publishes_what_was_committed_and_removes_the_rest() {
    let folder = TestFolder::new();
    let location = folder.location("csv:out/");
    folder.write("out/.other.0-1.unfinished", "");
    let mut sink = open(&location, durable(0)).unwrap();
    sink.recover(None).unwrap();
    let mut first = staged(&mut *sink, 1, 1);
    first.sync().unwrap();
    first.publish().unwrap();
    sink.committed();
    let receipt = staged(&mut *sink, 2, 2).sync().unwrap().concat();
    staged(&mut *sink, 3, 3).sync().unwrap();
    drop(sink);
    // A killed process leaves the file that it was writing.
    folder.write("out/.me.0123456789abcdef.unfinished", "n\n4\n");
    assert_eq!(visible(&folder, "out"), ["1"]);
    for _ in 0..2 {
        let mut sink = open(&location, durable(2)).unwrap();
        sink.recover(Some(&receipt)).unwrap();
        sink.committed();
        assert_eq!(
            folder.names("out"),
            [".other.0-1.unfinished", "part-0000000001-me.csv", "part-0000000002-me.csv"]
        );
        assert_eq!(visible(&folder, "out"), ["1", "2"]);
    }
}

#[test]
fn a_damaged_staged_file_is_not_published() {
    let folder = TestFolder::new();
    let mut sink = open(&folder.location("out/"), durable(0)).unwrap();
    sink.recover(None).unwrap();
    let receipt = staged(&mut *sink, 1, 1).sync().unwrap().concat();
    drop(sink);
    folder.write(&format!("out/{}", folder.names("out")[0]), "PAR1");
    let refused = open(&folder.location("out/"), durable(1)).unwrap().recover(Some(&receipt));
    assert_mentions(&refused.unwrap_err().to_string(), &["is damaged"]);
}

#[test]
fn opening_a_durable_sink_changes_nothing() {
    let folder = TestFolder::new();
    open(&folder.location("out/"), durable(0)).unwrap();
    assert_eq!(folder.names(""), [""; 0]);
}

#[test]
fn rolling_files_sort_in_the_order_they_were_written() {
    let folder = TestFolder::new();
    let mut sink = open(&folder.location("out/"), Delivery::Rolling).unwrap();
    (0..12).for_each(|n| staged(&mut *sink, n, 0).publish().unwrap());
    assert_eq!(visible(&folder, "out"), (0..12).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_directory_with_another_runs_rows_is_refused() {
    for (name, delivery, reason) in [
        ("part-0000000001.parquet", Delivery::Once, "did not write"),
        ("part-0000000001-you.parquet", durable(5), "did not write"),
        ("part-0000000006-me.parquet", durable(5), "newer than"),
    ] {
        let folder = TestFolder::new();
        folder.write("README.md", "");
        open(&folder.location(""), delivery.clone()).unwrap();
        folder.write(name, "");
        assert_mentions(&open(&folder.location(""), delivery).err().unwrap(), &[name, reason]);
    }
}

#[test]
fn a_series_of_files_needs_a_directory() {
    let folder = TestFolder::new();
    let message = open(&folder.location("out.csv"), durable(0)).err().unwrap();
    assert_mentions(&message, &["--state", &format!("csv:{}/", folder.path("out").display())]);
}

#[test]
fn a_glob_is_no_output() {
    let folder = TestFolder::new();
    assert_mentions(&open(&folder.location("out/*.csv"), Delivery::Once).err().unwrap(), &["is a glob"]);
    assert_eq!(folder.names(""), [""; 0]);
}

#[test]
fn a_state_is_one_file_that_each_run_replaces() {
    let folder = TestFolder::new();
    for n in [1, 2] {
        staged(&mut *open(&folder.location("csv:out/"), Delivery::Replace).unwrap(), n, 0).publish().unwrap();
    }
    assert_eq!((folder.names("out").len(), folder.text("out/output.csv").as_str()), (1, "n\n2\n"));
}
