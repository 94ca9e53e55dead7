//! Parquet files: pyarrow's, ours as pyarrow reads them, and what can go wrong.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flow_runtime::row::{from_parquet, to_parquet};
use flow_runtime::{Decimal, FlowRow, Json, UnixTime};
use jiff::civil::{Date, date};

/// The columns of `pyarrow/interop.py`.
#[derive(FlowRow, Debug, PartialEq)]
struct Sample {
    /// Unique.
    id: u64,
    small: i8,
    ratio: Option<f64>,
    flag: bool,
    name: String,
    #[flow(column_type = "string")]
    key: String,
    kind: Kind,
    body: Option<Vec<u8>>,
    day: Date,
    #[flow(column_type = "datetime")]
    second: Option<UnixTime>,
    moment: SystemTime,
    wait: Duration,
    price: Decimal<9, 2>,
    token: uuid::Uuid,
    extra: Json<Vec<u8>>,
    tags: Vec<Option<String>>,
    counts: BTreeMap<String, Option<u16>>,
    place: Option<Place>,
}

#[derive(FlowRow, Debug, PartialEq)]
#[flow(rename_all = "lowercase")]
enum Kind {
    Show,
    Click,
}

#[derive(FlowRow, Debug, PartialEq)]
struct Place {
    x: i32,
    y: Option<i32>,
}

fn samples() -> [Sample; 2] {
    const NOON: u64 = 1_709_208_000;
    [
        Sample {
            id: 1,
            small: -128,
            ratio: Some(0.5),
            flag: true,
            name: "é".into(),
            key: "a".into(),
            kind: Kind::Click,
            body: Some(vec![0xff, 0]),
            day: date(2024, 2, 29),
            second: Some(UnixTime::from_secs(NOON)),
            moment: SystemTime::UNIX_EPOCH + Duration::new(NOON, 1000),
            wait: Duration::from_secs(90),
            price: "12.5".parse().unwrap(),
            token: uuid::Uuid::from_u128(255),
            extra: Json(vec![1, 2]),
            tags: vec![Some("x".into()), None],
            counts: [("a".into(), Some(1)), ("b".into(), None)].into(),
            place: Some(Place { x: 1, y: Some(-1) }),
        },
        Sample {
            id: i64::MAX as u64,
            small: 127,
            ratio: None,
            flag: false,
            name: String::new(),
            key: "b".into(),
            kind: Kind::Show,
            body: None,
            day: date(1970, 1, 1),
            second: None,
            moment: SystemTime::UNIX_EPOCH + Duration::from_secs(NOON),
            wait: Duration::ZERO,
            price: "-0.01".parse().unwrap(),
            token: uuid::Uuid::nil(),
            extra: Json(Vec::new()),
            tags: Vec::new(),
            counts: BTreeMap::new(),
            place: None,
        },
    ]
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/rows/pyarrow").join(name)
}

#[test]
fn a_file_that_pyarrow_wrote_reads_correctly() {
    assert_eq!(from_parquet::<Sample>(fixture("theirs.parquet")).unwrap(), samples());
}

#[test]
fn int96_times_keep_their_year() {
    #[derive(FlowRow)]
    struct Time {
        #[flow(column_type = "date32")]
        moment: Date,
    }
    let rows = from_parquet::<Time>(fixture("int96.parquet")).unwrap();

    assert_eq!(rows.iter().map(|row| row.moment).collect::<Vec<_>>(), [date(1500, 1, 1), date(9999, 12, 31)]);
}

#[test]
fn we_still_write_the_file_that_pyarrow_checked() {
    let written = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ours.parquet");
    to_parquet(&written, &samples()).unwrap();

    assert!(
        fs::read(&written).unwrap() == fs::read(fixture("ours.parquet")).unwrap(),
        "the file has changed: copy {} to {}, and run `interop.py check` there",
        written.display(),
        fixture("").display()
    );
}

#[derive(FlowRow, Debug, PartialEq)]
struct Count<T> {
    count: T,
}

#[test]
fn an_error_counts_rows_from_the_start_of_the_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("counts.parquet");
    let rows: Vec<_> = (0..40_000).map(|count: u32| Count { count }).collect();
    to_parquet(&path, &rows).unwrap();

    assert_eq!(from_parquet::<Count<u32>>(&path).unwrap(), rows);
    let error = from_parquet::<Count<i16>>(&path).unwrap_err();
    let reason = "row 32768, column `count`: expected int16 (-32768 to 32767), found 32768";
    assert_eq!(error.to_string(), format!("cannot read {}: {reason}", path.display()));
    assert_eq!(error.row_error().unwrap().row(), Some(32_768));
}

#[test]
fn a_missing_column_is_an_error_even_in_a_file_with_no_rows() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("places.parquet");
    for places in [&[][..], &[Place { x: 1, y: None }]] {
        to_parquet(&path, places).unwrap();

        let error = from_parquet::<Count<u8>>(&path).unwrap_err().to_string();
        assert!(error.ends_with("column `count`: the input has no such column; it has `x`, `y`"), "{error}");
    }
}

#[test]
fn a_file_with_none_of_the_columns_gives_rows_of_defaults() {
    #[derive(FlowRow, Debug, PartialEq)]
    struct Defaults {
        #[flow(default)]
        absent: u8,
    }

    assert_eq!(
        from_parquet::<Defaults>(fixture("theirs.parquet")).unwrap(),
        [0, 0].map(|absent| Defaults { absent })
    );
}

#[test]
fn a_failed_write_leaves_the_old_file_and_no_other() {
    #[derive(FlowRow)]
    struct NoColumns;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("old.parquet");
    fs::write(&path, "old").unwrap();

    let error = to_parquet(&path, &[Duration::ZERO, Duration::MAX].map(|count| Count { count })).unwrap_err();
    assert_eq!(error.row_error().unwrap().row(), Some(1));
    assert!(to_parquet(&path, &[NoColumns]).unwrap_err().to_string().contains("has no columns"));
    assert!(to_parquet(&path, &[Count { count: NoColumns }]).is_err());
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn a_file_that_is_absent_or_not_parquet_is_an_error() {
    let absent = from_parquet::<Sample>(fixture("absent.parquet")).unwrap_err();
    assert_eq!(absent.io_error().unwrap().kind(), ErrorKind::NotFound);
    let script = from_parquet::<Sample>(fixture("interop.py")).unwrap_err();
    assert!(script.to_string().contains("Invalid Parquet file"), "{script}");
}
