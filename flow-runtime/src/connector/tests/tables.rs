//! Parquet and Arrow, and files that other tools wrote: see `fixtures/make.py`.

use arrow::array::{Int64Array, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::*;

pub(super) const COLUMNS: &str = "id:utf8 time:time n:int64? ok:bool nothing:utf8?";
const ROWS: [&str; 3] = ["a|1700000000|1|true|∅", "é,\"b\"|1700000001|∅|false|∅", "c|1700000002|-3|true|∅"];

pub(super) fn fixture(name: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/connector/tests/fixtures").join(name)
}

fn place(name: impl AsRef<Path>) -> Place {
    Place::parse(fixture(name).as_os_str()).unwrap()
}

fn parquet(columns: Vec<(&str, ArrayRef)>, group_rows: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn every_tools_file_gives_the_same_rows() {
    let paths: Vec<_> = fs::read_dir(fixture("same")).unwrap().map(|entry| entry.unwrap().path()).collect();
    for path in &paths {
        let haul = Setup::new(COLUMNS).read_every_way(&place(path)).unwrap();
        assert_eq!(
            (haul.rows, haul.rejects),
            (ROWS.map(String::from).to_vec(), Vec::new()),
            "{}",
            path.display()
        );
        assert_eq!(Setup::of(None).read(&place(path)).unwrap().rows.len(), 3, "{}", path.display());
    }
    assert_eq!(Setup::new(COLUMNS).read(&place("same")).unwrap().rows, ROWS.repeat(24));
}

#[test]
fn partition_directories_give_their_columns() {
    assert_eq!(Setup::new(COLUMNS).read(&place("partitioned")).unwrap().rows, [ROWS[1], ROWS[2], ROWS[0]]);
}

#[test]
fn tables_with_no_rows_are_fine_whatever_their_columns() {
    assert_eq!(Setup::new("other:int64").read(&place("empty")).unwrap().rows, [""; 0]);
}

#[test]
fn a_missing_or_mistyped_column_refuses_the_file() {
    for name in ["same/polars.parquet", "same/polars.arrow"] {
        assert_mentions(&Setup::new("di:utf8").read(&place(name)).unwrap_err(), &[name, "`di`", "\"id\""]);
        assert_mentions(
            &Setup::new("time:int64").read(&place(name)).unwrap_err(),
            &[name, "`time`", "UnixTime"],
        );
    }
}

#[test]
fn a_bad_value_names_its_row_and_costs_no_other() {
    let times = Int64Array::from(vec![Some(1), None, Some(3), Some(1_700_000_000_000), Some(-1), Some(6)]);
    let haul = Setup::new("t:time").haul("a.parquet", parquet(vec![("t", Arc::new(times))], 4));
    assert_eq!(haul.rows, ["1", "3", "6"]);
    assert_mentions(&haul.rejects[0], &["a.parquet, row 2: column `t`", "null"]);
    assert_mentions(&haul.rejects[1], &["row 4", "milliseconds"]);
    assert_mentions(&haul.rejects[2], &["row 5"]);
    assert_eq!(haul.raw_rejects[2], br#"{"t":"-1"}"#);
}

#[test]
fn pieces_of_one_row_group_can_be_decoded_in_any_order() {
    let numbers = || Arc::new(Int64Array::from_iter_values(0..40_000)) as ArrayRef;
    let place = Folder::new();
    let file = place.write("a.parquet", parquet(vec![("a", numbers()), ("b", numbers())], 30_000));
    let mut run = Setup::new("b:int64 a:int64").start(&[file], &Vec::new()).unwrap();
    let Some(Change::Added(partition)) = run.source.changes().unwrap().pop() else {
        panic!("expected a file")
    };
    let mut reader = partition.open(None).unwrap();
    let pieces: Vec<_> = std::iter::from_fn(|| match reader.read(100_000).unwrap() {
        Read::Piece(piece) => Some(piece),
        _ => None,
    })
    .collect();
    assert!(pieces.len() > 3);
    let backwards: Vec<_> = pieces.into_iter().rev().map(|piece| piece.decode().unwrap()).collect();
    let rows = backwards.iter().rev().flatten().flat_map(|decoded| shown(&decoded.batch));
    assert!(rows.eq((0..40_000).map(|n| format!("{n}|{n}"))));
}

#[test]
fn batches_of_large_values_are_short_even_with_a_dictionary() {
    let payloads = StringArray::from_iter_values(std::iter::repeat_n("x".repeat(100_000), 60));
    let haul = Setup::new("p:utf8")
        .read(&Folder::new().write("a.parquet", parquet(vec![("p", Arc::new(payloads))], 60)));
    let sizes: Vec<_> = haul.unwrap().batches.iter().map(RecordBatch::num_rows).collect();
    assert_eq!(sizes, [5; 12]);
}
