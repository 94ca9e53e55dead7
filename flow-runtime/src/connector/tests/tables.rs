//! Parquet and Arrow, and files that other tools wrote: see `fixtures/make.py`.

use arrow::array::{
    Decimal128Array, DictionaryArray, Float64Array, Int32Array, Int64Array, ListArray, RunArray, StringArray,
    TimestampNanosecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, TimeUnit};
use arrow::ipc::writer::StreamWriter;
use parquet::arrow::ArrowWriter;
use parquet::basic::LogicalType;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::*;

pub(super) const COLUMNS: &str = "id:utf8 time:time n:int64? ok:bool nothing:utf8?";
const ROWS: [&str; 3] = ["a|1700000000|1|true|∅", "é,\"b\"|1700000001|∅|false|∅", "c|1700000002|-3|true|∅"];

pub(super) fn fixture(name: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/connector/tests/fixtures").join(name)
}

fn location(name: impl AsRef<Path>) -> Location {
    Location::parse(fixture(name).as_os_str()).unwrap()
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
        let output = Setup::new(COLUMNS).read_every_way(&location(path)).unwrap();
        assert_eq!(
            (output.rows, output.rejects),
            (ROWS.map(String::from).to_vec(), Vec::new()),
            "{}",
            path.display()
        );
        assert_eq!(Setup::of(None).read(&location(path)).unwrap().rows.len(), 3, "{}", path.display());
    }
    assert_eq!(Setup::new(COLUMNS).read(&location("same")).unwrap().rows, ROWS.repeat(24));
}

#[test]
fn partition_directories_give_their_columns() {
    assert_eq!(Setup::new(COLUMNS).read(&location("partitioned")).unwrap().rows, [ROWS[1], ROWS[2], ROWS[0]]);
}

#[test]
fn tables_with_no_rows_are_fine_whatever_their_columns() {
    assert_eq!(Setup::new("other:int64").read(&location("empty")).unwrap().rows, [""; 0]);
}

#[test]
fn a_missing_or_mistyped_column_refuses_the_file() {
    for name in ["same/polars.parquet", "same/polars.arrow"] {
        assert_mentions(&Setup::new("di:utf8").read(&location(name)).unwrap_err(), &[name, "`di`", "\"id\""]);
        assert_mentions(
            &Setup::new("time:int64").read(&location(name)).unwrap_err(),
            &[name, "`time`", "UnixTime"],
        );
    }
}

#[test]
fn a_bad_value_names_its_row_and_costs_no_other() {
    let times = Int64Array::from(vec![Some(1), None, Some(3), Some(1_700_000_000_000), Some(-1), Some(6)]);
    let output = Setup::new("t:time").output("a.parquet", parquet(vec![("t", Arc::new(times))], 4));
    assert_eq!(output.rows, ["1", "3", "6"]);
    assert_mentions(&output.rejects[0], &["a.parquet, row 2: column `t`", "null"]);
    assert_mentions(&output.rejects[1], &["row 4", "milliseconds"]);
    assert_mentions(&output.rejects[2], &["row 5"]);
    assert_eq!(output.raw_rejects[2], br#"{"t":"-1"}"#);
}

#[test]
fn pieces_of_one_row_group_can_be_decoded_in_any_order() {
    let numbers = || Arc::new(Int64Array::from_iter_values(0..40_000)) as ArrayRef;
    let location = TestFolder::new();
    let file = location.write("a.parquet", parquet(vec![("a", numbers()), ("b", numbers())], 30_000));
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
    let output = Setup::new("p:utf8")
        .read(&TestFolder::new().write("a.parquet", parquet(vec![("p", Arc::new(payloads))], 60)));
    let sizes: Vec<_> = output.unwrap().batches.iter().map(RecordBatch::num_rows).collect();
    assert_eq!(sizes, [5; 12]);
}

fn arrow_stream(column: ArrayRef) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("v", column)]).unwrap();
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// Each value in a list of its own.
fn in_lists(values: ArrayRef) -> ArrayRef {
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Arc::new(ListArray::new(item, OffsetBuffer::from_lengths(vec![1; values.len()]), values, None))
}

#[test]
fn values_that_rows_share_are_written_out_a_few_at_a_time() {
    let values = StringArray::from(vec!["short".to_owned(), "x".repeat(100_000)]);
    let keys = Int32Array::from_iter_values((0..2100).map(|row| i32::from(row >= 2000)));
    let dictionary: ArrayRef = Arc::new(DictionaryArray::new(keys, Arc::new(values.clone())));
    let runs = Arc::new(RunArray::try_new(&Int32Array::from(vec![2000, 2100]), &values).unwrap());
    let views = cast(&dictionary, &DataType::Utf8View).unwrap();
    let batch = RecordBatch::try_from_iter([("v", cast(&dictionary, &DataType::Utf8).unwrap())]).unwrap();
    let unmeasured = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(unmeasured)).unwrap();
    writer.write(&batch).unwrap();
    let streams =
        [Arc::clone(&dictionary), in_lists(dictionary), runs, views].map(|it| ("a.arrows", arrow_stream(it)));
    for (name, file) in streams.into_iter().chain([("a.parquet", writer.into_inner().unwrap())]) {
        let output = Setup::of(None).read(&TestFolder::new().write(name, file)).unwrap();
        assert_eq!(output.rows.len(), 2100);
        let largest = output.batches.iter().map(RecordBatch::get_array_memory_size).max().unwrap();
        assert!(largest < 3 << 20, "{name}: {largest}");
    }
}

#[test]
fn a_unix_time_drops_a_fraction_and_is_never_a_dates_digits() {
    let decimals = Decimal128Array::from(vec![1_709_296_200_923, -500, 20_240_301_000]);
    let columns: [ArrayRef; 3] = [
        Arc::new(Float64Array::from(vec![1_709_296_200.923, -0.5, 20_240_301.0])),
        Arc::new(decimals.with_precision_and_scale(13, 3).unwrap()),
        Arc::new(Int32Array::from(vec![1_709_296_200, -1, 20_240_301])),
    ];
    for column in columns {
        let output = Setup::new("t:time").output("a.parquet", parquet(vec![("t", column)], 3));
        assert_eq!(output.rows, ["1709296200"]);
        assert_mentions(&output.rejects[1], &["row 3", "looks like a date"]);
    }
    let serial_date = arrow_stream(Arc::new(Float64Array::from(vec![45_352.5])));
    assert_mentions(&Setup::new("v:time").reject("a.arrows", serial_date), &["45352.5"]);
    let file = arrow_stream(Arc::new(Int64Array::from(vec![1_709_296_200, 20_240_301])));
    assert_mentions(&Setup::new("v:time").reject("a.arrows", file), &["row 2", "looks like a date"]);
}

#[test]
fn nanoseconds_are_dropped_only_if_a_schema_asks_for_it() {
    let times: ArrayRef = Arc::new(TimestampNanosecondArray::from(vec![Some(1000), None, Some(1001)]));
    let durations = cast(&cast(&times, &DataType::Int64).unwrap(), &DataType::Duration(TimeUnit::Nanosecond));
    for column in [Arc::clone(&times), in_lists(durations.unwrap())] {
        let reject = Setup::of(None).reject("a.parquet", parquet(vec![("t", column)], 3));
        assert_mentions(&reject, &["row 3", "column `t`", "nanoseconds"]);
    }
    assert_eq!(
        Setup::new("v:timestamp?").rows("a.arrows", arrow_stream(times))[2],
        "1970-01-01T00:00:00.000001"
    );
    let int96 = location("odd/int96-nanoseconds.parquet");
    assert_mentions(&Setup::of(None).read(&int96).unwrap_err(), &["column `t`", "nanoseconds"]);
    assert_eq!(Setup::new("t:time").read(&int96).unwrap().rows, ["1709296200"]);
}

#[test]
fn without_a_schema_a_table_with_no_rows_still_tells_its_columns() {
    let folder = TestFolder::new();
    let csv = folder.write("a.csv", "id,time,n,ok,nothing\n");
    for location in [location("empty/pyarrow.parquet"), location("empty/polars.arrow"), csv] {
        let mut run = Setup::of(None).start(&[location], &Vec::new()).unwrap();
        assert_eq!(run.drain().unwrap().rows, [""; 0]);
        let names: Vec<_> = run.source.columns().unwrap().columns.into_iter().map(|it| it.name).collect();
        assert_eq!(names, ["id", "time", "n", "ok", "nothing"]);
    }
}

#[test]
fn the_row_groups_count_the_rows_whatever_the_footer_says() {
    assert_eq!(Setup::new(COLUMNS).read(&location("odd/no-count.parquet")).unwrap().rows, ROWS);
}

#[test]
fn what_cannot_be_read_is_not_called_damaged() {
    for (name, reason) in [
        ("odd/encrypted-column.parquet", "column `id` is encrypted"),
        ("odd/big-endian.arrows", "it is big-endian"),
        ("odd/big-endian.arrow", "it is big-endian"),
    ] {
        assert_mentions(&Setup::of(None).read(&location(name)).unwrap_err(), &[reason]);
    }
    assert_eq!(Setup::new("ok:bool").read(&location("odd/encrypted-column.parquet")).unwrap().rows.len(), 3);
}

#[test]
fn a_page_that_does_not_match_its_checksum_is_refused() {
    let (setup, mut file) = (Setup::new(COLUMNS), fs::read(fixture("odd/checksums.parquet")).unwrap());
    assert_eq!(setup.rows("a.parquet", &file), ROWS);
    let at = file.windows(3).position(|bytes| bytes == b"\"b\"").unwrap();
    file[at + 1] = b'x';
    assert_mentions(&setup.refusal("a.parquet", file), &["a.parquet", "damaged", "checksum"]);
}

#[test]
fn uuid_and_json_keep_their_logical_types() {
    let (folder, columns) = (TestFolder::new(), schema("id:uuid doc:json"));
    let batches = Setup::of(None).read(&location("odd/logical.parquet")).unwrap().batches;
    assert_eq!(Schema::from_arrow(batches[0].schema_ref()).unwrap(), columns);
    write_once(&folder.location("a.parquet"), &columns, &FileOptions::default(), &batches);
    let file = fs::File::open(folder.path("a.parquet")).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let types = footer.file_metadata().schema_descr().columns().iter().map(|it| it.logical_type_ref());
    assert_eq!(types.collect::<Vec<_>>(), [Some(&LogicalType::Uuid), Some(&LogicalType::Json)]);
}

#[cfg(not(feature = "avro"))]
#[test]
fn without_its_feature_avro_is_refused_with_the_way_to_get_it() {
    let (folder, setup) = (TestFolder::new(), Setup::new("n:int64"));
    let (file, directory) = (folder.write("in/a.avro", "Obj\x01"), folder.location("in"));
    let writing = sink(&file, &schema("n:int64"), &FileOptions::default(), Delivery::Once).err();
    for message in [writing, setup.read(&file).err(), setup.read(&directory).err()] {
        assert_mentions(&message.unwrap(), &["--features flow-runtime/avro"]);
    }
    // Beside other files it is skipped, as one with any unknown extension is.
    folder.write("in/b.csv", "n\n1\n");
    assert_eq!(setup.read(&directory).unwrap().rows, ["1"]);
}
