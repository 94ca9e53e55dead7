//! Outputs that are split into `key=value` directories, and Parquet's codecs.

use arrow::array::{Int64Array, StringArray};
use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::*;

fn by(columns: &str) -> FileOptions {
    FileOptions { partition_by: columns.split(',').map(str::to_owned).collect(), ..FileOptions::default() }
}

fn batches(columns: &str, json: &str) -> Vec<RecordBatch> {
    let output = Setup::new(columns).read(&TestFolder::new().write("a.jsonl", json)).unwrap();
    assert_eq!(output.rejects, [""; 0]);
    output.batches
}

fn sorted(rows: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    rows
}

/// Rows of `k:int64 n:int64`.
fn numbered(numbers: std::ops::Range<i64>, key: impl Fn(i64) -> i64) -> RecordBatch {
    let columns = [numbers.clone().map(key).collect(), numbers.collect::<Int64Array>()];
    let columns = columns.map(|column| Arc::new(column) as ArrayRef);
    RecordBatch::try_new(schema("k:int64 n:int64").to_stored_arrow(), columns.into()).unwrap()
}

#[test]
fn any_text_stays_text_in_every_format() {
    let values = ["../../x", "/", "%2F", "a=b", "", "null", "..", "a b+c", "é\\n\\u0000\\\\", "*?"];
    let rows = values.map(|value| format!(r#"{{"k":"{value}","n":1}}"#)).join("\n") + r#"{"n":2} {"k":"/"}"#;
    let (columns, setup) = ("k:utf8? n:int64?", Setup::new("k:utf8? n:int64?"));
    let written = batches(columns, &rows);
    for format in ["csv", "tsv.gz", "jsonl", "yson", "parquet", "arrow", "arrows"] {
        let folder = TestFolder::new();
        write_once(&folder.location(&format!("{format}:out/")), &schema(columns), &by("k"), &written);
        assert_eq!(folder.names(""), ["out"]);
        assert_eq!(
            folder.names("out").join(" "),
            "k= k=%252F k=%2A%3F k=%2F k=%C3%A9%0A%00%5C k=.%2E k=..%2F..%2Fx k=__HIVE_DEFAULT_PARTITION__ k=a%20b%2Bc \
             k=a%3Db k=nul%6C"
        );
        let read = setup.read(&folder.location("out/")).unwrap();
        assert_eq!(sorted(read.rows), sorted(written.iter().flat_map(shown)), "{format}");
    }
}

#[test]
fn every_suitable_type_is_read_back() {
    let columns = "a:int8? b:uint64? c:bool? d:date? e:timestamp? f:time? g:uuid? h:string? n:int64";
    let rows = r#"{"a":-3,"b":18446744073709551615,"c":true,"d":"2024-02-29","e":"2024-03-01T12:30:00.000250Z","f":1709296200,"g":"123e4567-e89b-12d3-a456-426614174000","h":"x","n":1} {"n":2}"#;
    let (folder, written) = (TestFolder::new(), batches(columns, rows));
    write_once(&folder.location("csv:out/"), &schema(columns), &by("h,g,f,e,d,c,b,a"), &written);
    let path = "out/h=x/g=123e4567-e89b-12d3-a456-426614174000/f=1709296200/e=2024-03-01T12%3A30%3A00.000250Z/\
                d=2024-02-29/c=true/b=18446744073709551615/a=-3/part-0000000001.csv";
    assert_eq!(folder.text(path), "n\n1\n");
    let read = Setup::new(columns).read(&folder.location("out/")).unwrap();
    assert_eq!(sorted(read.rows), sorted(written.iter().flat_map(shown)));

    let required = Setup::new("a:int8 n:int64").read(&folder.location("out/")).unwrap();
    assert_eq!(required.rows, ["-3|1"]);
    assert_mentions(&required.rejects[0], &["`a`", "found null"]);
}

#[test]
fn a_value_that_no_name_can_hold_is_refused() {
    let long = format!("\"{}\"", "é".repeat(43));
    for (value, reason) in [
        (r#""__HIVE_DEFAULT_PARTITION__""#, "for a null"),
        (r#"{"$hex":"ff"}"#, "not UTF-8"),
        (&long, "260 bytes"),
    ] {
        let (folder, columns) = (TestFolder::new(), "k:string n:int64");
        let sink = sink(&folder.location("out/"), &schema(columns), &by("k"), Delivery::Once).unwrap();
        let error =
            sink.encoder().encode(&batches(columns, &format!(r#"{{"k":{value},"n":1}}"#))).unwrap_err();
        assert_mentions(&error.to_string(), &["cannot partition `output`", "of `k`", reason]);
    }
}

#[test]
fn wrong_use_is_refused_before_anything_is_written() {
    let (folder, columns) = (TestFolder::new(), schema("page:utf8 x:double _id:int64"));
    for (place, partition_by, reason) in [
        ("out/", "pgae", "did you mean `page`"),
        ("out/", "page,page", "twice"),
        ("out/", "x", "of type double"),
        ("out/", "_id", "rename it"),
        ("out.csv", "page", "must be a directory"),
    ] {
        let refused = sink(&folder.location(place), &columns, &by(partition_by), Delivery::Once);
        assert_mentions(&refused.err().unwrap(), &[reason]);
    }
    let all = sink(&folder.location("out/"), &schema("a:utf8 b:bool"), &by("b,a"), Delivery::Once);
    assert_mentions(&all.err().unwrap(), &["no column for the files"]);
    let piped = sink(&Location::parse("-".as_ref()).unwrap(), &columns, &by("page"), Delivery::Once);
    assert_mentions(&piped.err().unwrap(), &["need a directory"]);
    assert_eq!(folder.names(""), [""; 0]);
}

#[test]
fn partitions_of_another_run_or_of_other_columns_are_refused() {
    let (folder, columns) = (TestFolder::new(), schema("k:int64 n:int64"));
    folder.write("out/k=1/part-0000000002-me_000001.parquet", "");
    folder.write("out/notes/theirs.csv", "");
    let open = |options: FileOptions, owner: &str, checkpoint| {
        let delivery = Delivery::Durable { owner: owner.to_owned(), checkpoint };
        sink(&folder.location("out/"), &columns, &options, delivery).err()
    };
    assert_eq!(open(by("k"), "me", 2), None);
    assert_mentions(&open(by("k"), "you", 2).unwrap(), &["k=1/part-0000000002", "did not write"]);
    assert_mentions(&open(by("k"), "me", 1).unwrap(), &["newer"]);
    assert_mentions(&open(by("n"), "me", 2).unwrap(), &["not partitioned as"]);
    // An output with no partitions has never looked into its directories.
    assert_eq!(open(FileOptions::default(), "me", 2), None);
}

#[test]
fn small_pieces_of_many_partitions_are_gathered_into_one_file_each() {
    let (folder, columns) = (TestFolder::new(), schema("k:int64 n:int64"));
    let written: Vec<_> = (0..20).map(|at| numbered(at * 300..(at + 1) * 300, |n| n % 150)).collect();
    write_once(&folder.location("csv:out/"), &columns, &by("k"), &written);
    assert_eq!(folder.names("out").len(), 150);
    for key in 0..150 {
        assert_eq!(folder.names(&format!("out/k={key}")), ["part-0000000001.csv"]);
        let rows: String = (key..6000).step_by(150).map(|n| format!("{n}\n")).collect();
        assert_eq!(folder.text(&format!("out/k={key}/part-0000000001.csv")), format!("n\n{rows}"));
    }
}

#[test]
fn a_partition_whose_file_was_closed_goes_on_in_another_in_order() {
    const ROWS: i64 = 8 << 10;
    let (folder, columns) = (TestFolder::new(), schema("k:int64 n:int64"));
    let mut written = vec![numbered(-2..0, |_| 0)];
    written.extend((0..34).map(|at| numbered(at * ROWS..(at + 1) * ROWS, |_| at % 33)));
    write_once(&folder.location("csv:out/"), &columns, &by("k"), &written);
    let names = folder.names("out/k=0");
    assert_eq!(names, ["part-0000000001.csv", "part-0000000001_000001.csv"]);
    let expected = (-2..ROWS).chain(33 * ROWS..34 * ROWS).map(|n| format!("0|{n}"));
    assert!(
        Setup::of(Some(columns)).read(&folder.location("out/k=0/")).unwrap().rows.into_iter().eq(expected)
    );
}

#[test]
fn without_checkpoints_no_part_stays_if_one_cannot_be_published() {
    let (folder, columns) = (TestFolder::new(), schema("k:int64 n:int64"));
    let mut sink = sink(&folder.location("out/"), &columns, &by("k"), Delivery::Once).unwrap();
    sink.write(sink.encoder().encode(&[numbered(0..3, |n| n)]).unwrap()).unwrap();
    folder.write("out/k=1", "in the way");
    assert_mentions(&sink.stage(0).unwrap().unwrap().publish().unwrap_err().to_string(), &["k=1"]);
    assert_eq!((folder.names("out"), folder.names("out/k=0")), (vec!["k=0".into(), "k=1".into()], vec![]));
}

#[test]
fn parquet_has_the_codec_that_is_asked_for() {
    let (folder, columns) = (TestFolder::new(), schema("id:utf8"));
    let mut rng = fastrand::Rng::with_seed(1);
    let ids = StringArray::from_iter_values((0..500).map(|_| format!("{:032x}", rng.u128(..))));
    let batch = [RecordBatch::try_new(columns.to_stored_arrow(), vec![Arc::new(ids)]).unwrap()];
    for (name, expected) in [
        ("none", Compression::UNCOMPRESSED),
        ("ZSTD", Compression::ZSTD(Default::default())),
        ("gzip", Compression::GZIP(Default::default())),
        ("lz4", Compression::LZ4_RAW),
        ("brotli", Compression::BROTLI(Default::default())),
    ] {
        let options = FileOptions { parquet_compression: name.parse().unwrap(), ..FileOptions::default() };
        write_once(&folder.location("a.parquet"), &columns, &options, &batch);
        let file = SerializedFileReader::new(fs::File::open(folder.path("a.parquet")).unwrap()).unwrap();
        assert_eq!(file.metadata().row_group(0).column(0).compression(), expected);
        assert_eq!(Setup::new("id:utf8").read(&folder.location("a.parquet")).unwrap().rows, shown(&batch[0]));
    }
}
