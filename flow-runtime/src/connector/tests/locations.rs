//! Which files a place stands for, and which places clash.

use super::resume::lines;
use super::*;
use crate::connector::{check_apart, check_overlaps};
use crate::error::{ErrorLocation, RecordNumber};

fn read(location: &Location) -> Result<Vec<String>, String> {
    Ok(Setup::new("n:int64").read(location)?.rows)
}

#[test]
fn directories_and_globs_pass_over_what_is_not_data() {
    let folder = TestFolder::new();
    for (n, name) in (1..).zip(["a.jsonl", "b.NDJSON", "sub/c.jsonl", "sub/deep/d.json.1"]) {
        folder.write(name, lines([n]));
    }
    for name in ["_SUCCESS", ".a.jsonl.crc", ".hidden.jsonl", "_temporary/x.jsonl", "README.md"] {
        folder.write(name, "not rows");
    }
    assert_eq!(read(&folder.location("")).unwrap(), ["1", "2", "3", "4"]);
    assert_eq!(read(&folder.location("*.jsonl")).unwrap(), ["1"]);
    assert_eq!(read(&folder.location("**/*.jsonl")).unwrap(), ["1", "3"]);
    assert_eq!(read(&folder.location("s?b")).unwrap(), ["3", "4"]);
}

#[test]
fn a_file_that_is_named_twice_is_read_once() {
    let folder = TestFolder::new();
    let locations = [folder.write("a.jsonl", lines([1])), folder.location("")];
    assert_eq!(Setup::new("n:int64").start(&locations, &Vec::new()).unwrap().drain().unwrap().rows, ["1"]);
}

#[cfg(unix)]
#[test]
fn odd_names_are_taken_as_they_are() {
    let folder = TestFolder::new();
    for name in ["a b.jsonl", "k=v.jsonl", "10:30.jsonl", "[1].jsonl", "what?.jsonl", "día/x.jsonl"] {
        assert_eq!(read(&folder.write(name, lines([1]))).unwrap(), ["1"], "{name}");
    }
}

#[test]
fn a_place_with_nothing_to_read_says_why() {
    let folder = TestFolder::new();
    assert_eq!(read(&folder.location("")).unwrap(), [""; 0]);
    assert_mentions(&read(&folder.location("a.csv")).unwrap_err(), &["cannot read", "a.csv"]);
    assert_mentions(&read(&folder.location("*.csv")).unwrap_err(), &["no file matches"]);
    assert_mentions(
        &read(&folder.write("a.txt", "n\n1\n")).unwrap_err(),
        &["cannot tell the format", "csv:"],
    );
    assert_mentions(&read(&folder.location("")).unwrap_err(), &["cannot tell the format", "a.txt"]);
    assert_eq!(read(&folder.location("csv:a.txt")).unwrap(), ["1"]);
    assert_mentions(
        &Location::parse("gs://bucket/key".as_ref()).unwrap_err().to_string(),
        &["gs:// is not supported"],
    );
}

#[test]
fn directories_give_columns_to_every_text_format() {
    let folder = TestFolder::new();
    folder.write("day=2024-01-02/city=New%20York/a.csv", "n\n1\n");
    folder.write("day=2024-01-02/city=__HIVE_DEFAULT_PARTITION__/a.jsonl", lines([2]));
    folder.write("day=2024-01-03/city=Oslo/a.yson", "{n=3};{n=4;city=Rome};");
    let rows = Setup::new("n:int64 day:date city:utf8?").read(&folder.location("")).unwrap().rows;
    assert_eq!(rows, ["1|2024-01-02|New York", "2|2024-01-02|∅", "3|2024-01-03|Oslo", "4|2024-01-03|Rome"]);
}

#[test]
fn outputs_keep_clear_of_inputs_and_of_each_other() {
    let folder = TestFolder::new();
    folder.write("in/a.csv", "");
    let check = |inputs: &[&str], outputs: &[&str]| {
        let [inputs, outputs] =
            [inputs, outputs].map(|names| names.iter().map(|it| folder.location(it)).collect::<Vec<_>>());
        check_overlaps(&Vec::from_iter(&inputs), &Vec::from_iter(&outputs)).map_err(|error| error.to_string())
    };
    assert_mentions(&check(&["in/a.csv"], &["in/../in/a.csv"]).unwrap_err(), &["overwrite"]);
    assert_mentions(&check(&["in"], &["in/b.csv"]).unwrap_err(), &["be read as part of"]);
    assert_mentions(&check(&["in/*.csv"], &["csv:in/"]).unwrap_err(), &["be read as part of"]);
    assert_mentions(&check(&[], &["out/", "out/a.csv"]).unwrap_err(), &["would mix"]);
    check(&["in/*.csv"], &["in/b.parquet", "out/", "out2/"]).unwrap();
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(folder.path("in/a.csv"), folder.path("link.csv")).unwrap();
        assert_mentions(&check(&["in/a.csv"], &["link.csv"]).unwrap_err(), &["overwrite"]);
        fs::create_dir(folder.path("links")).unwrap();
        std::os::unix::fs::symlink(folder.path("in/a.csv"), folder.path("links/a.csv")).unwrap();
        assert_mentions(&check(&["links"], &["in/a.csv"]).unwrap_err(), &["overwrite"]);
    }
}

#[test]
fn a_state_directory_keeps_clear_of_inputs_and_outputs() {
    let folder = TestFolder::new();
    let (input, output) = (folder.location("in/"), folder.location("out/"));
    let check = |name| check_apart("state directory", &folder.path(name), &[&input], &[&output]);
    assert_mentions(&check("in/state").unwrap_err().to_string(), &["would be read as part of"]);
    assert_mentions(&check("out").unwrap_err().to_string(), &["is also the state directory"]);
    check("in/.state").unwrap();
    check("state").unwrap();
}

#[test]
fn a_bad_row_has_its_file_line_and_column_as_fields() {
    for (name, text) in
        [("a.csv", "n\n1\nx\n"), ("a.jsonl", "\n{\"n\":1}\n{\"n\":[]}"), ("a.yson", "\n{n=1};\n{n=x};")]
    {
        let folder = TestFolder::new();
        let location = folder.write(name, text);
        let mut run = Setup::new("n:int64").start(std::slice::from_ref(&location), &Vec::new()).unwrap();
        run.drain().unwrap();
        let expected = ErrorLocation::new(&location.to_string(), RecordNumber::Line(3)).in_column(Some("n"));
        let rejects = run.decoded.iter().flat_map(|(_, decoded)| &decoded.rejects);
        assert_eq!(rejects.map(|reject| &reject.location).collect::<Vec<_>>(), [&expected]);
    }
}
