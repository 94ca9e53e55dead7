//! Every supported type comes back from Arrow and from Parquet as it went in.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use flow_runtime::row::{Schema, from_batch, from_parquet, to_batch, to_parquet};
use flow_runtime::{Decimal, FlowRow, Json, UnixTime};
use serde::{Deserialize, Serialize};

use super::random::{Random, any, within};

fn assert_round_trips<T: FlowRow + Random + PartialEq + Debug + 'static>() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("rows.parquet");
    for (seed, count) in [0, 1, 7, 8, 9, 64, 65, 150].into_iter().enumerate() {
        let rng = &mut Rng::with_seed(seed as u64);
        let rows: Vec<T> = (0..count).map(|_| any(rng)).collect();

        let batch = to_batch(&rows).unwrap();
        batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
        assert_eq!(Schema::from_arrow(batch.schema_ref()).unwrap(), T::schema());
        assert_eq!(from_batch::<T>(&batch).unwrap(), rows, "seed {seed}");

        let start = rng.usize(..=count);
        let end = rng.usize(start..=count);
        assert_eq!(
            from_batch::<T>(&batch.slice(start, end - start)).unwrap(),
            rows[start..end],
            "seed {seed}"
        );

        to_parquet(&path, &rows).unwrap();
        assert_eq!(from_parquet::<T>(&path).unwrap(), rows, "seed {seed}");
    }
}

/// A random row type, and its test. Each field is `name: Type [as "column_type"] [= value]`.
macro_rules! round_trip {
    ($test:ident, $row:ident, |$rng:ident| {
        $($field:ident: $ty:ty $(as $column_type:literal)? $(= $value:expr)?,)*
    }) => {
        #[derive(FlowRow, Debug, PartialEq)]
        struct $row {
            $($(#[flow(column_type = $column_type)])? $field: $ty,)*
        }

        impl Random for $row {
            fn random($rng: &mut Rng) -> Self {
                Self { $($field: round_trip!(@first $($value,)? any($rng)),)* }
            }
        }

        #[test]
        fn $test() {
            assert_round_trips::<$row>();
        }
    };
    (@first $first:expr $(, $rest:expr)?) => { $first };
}

round_trip!(numbers, Numbers, |rng| {
    int8: i8,
    int16: i16,
    int32: i32,
    int64: i64,
    signed_size: isize,
    uint8: u8,
    uint16: u16,
    uint32: u32,
    uint64: u64,
    size: usize,
    widened: i8 as "int64",
    made_signed: u32 as "int64",
    made_unsigned: i64 as "uint64" = within(rng, 0..=i64::MAX),
    float: f32,
    float_as_double: f32 as "double",
    double: f64,
    flag: bool,
    decimal_32: Decimal<9, 2>,
    decimal_64: Decimal<18, 0>,
    decimal_128: Decimal<38, 38>,
    one_digit: Decimal<1, 0>,
});

round_trip!(strings, Strings, |rng| {
    text: String,
    boxed_text: Box<str>,
    shared_text: Arc<str>,
    text_as_bytes: String as "string",
    text_as_json: String as "json" = serde_json::to_string(&any::<Vec<String>>(rng)).unwrap(),
    bytes: Vec<u8>,
    boxed_bytes: Box<[u8]>,
    shared_bytes: Arc<[u8]>,
    fixed_bytes: [u8; 3],
    bytes_as_uuid: [u8; 16] as "uuid",
    number_as_uuid: Option<u128> as "uuid",
    uuid: uuid::Uuid = uuid::Uuid::from_u128(any(rng)),
    json: Json<BTreeMap<String, Option<i64>>>,
    optional_json: Option<Json<Option<bool>>>,
    yson: Shape as "yson",
    optional_yson: Option<(u64, String)> as "yson",
});

#[derive(Serialize, Deserialize, Debug, PartialEq)]
enum Shape {
    Point,
    Circle(f64),
    Group { name: String, parts: Vec<Shape> },
}

impl Random for Shape {
    fn random(rng: &mut Rng) -> Self {
        match rng.u8(..3) {
            0 => Self::Point,
            1 => Self::Circle(any(rng)),
            _ => Self::Group { name: any(rng), parts: any(rng) },
        }
    }
}

const DAY: i64 = 86_400_000_000;
const SECOND: i64 = 1_000_000;
/// The days from 1970 to 2106, where the narrow types end.
const NARROW: i64 = 49_673;

/// Microseconds since 1970, a multiple of `unit`, that a narrow type holds.
fn narrow(rng: &mut Rng, unit: i64) -> i64 {
    within(rng, 0..=NARROW * DAY / unit - 1) * unit
}

/// The same for a wide type, from the year 1696 to 9910.
fn wide(rng: &mut Rng, unit: i64) -> i64 {
    within(rng, -100_000 * DAY / unit..=2_900_000 * DAY / unit) * unit
}

fn system_time(micros: i64) -> SystemTime {
    let distance = Duration::from_micros(micros.unsigned_abs());
    if micros < 0 { SystemTime::UNIX_EPOCH - distance } else { SystemTime::UNIX_EPOCH + distance }
}

fn unix_time(rng: &mut Rng) -> UnixTime {
    UnixTime::from_secs((narrow(rng, SECOND) / SECOND).cast_unsigned())
}

round_trip!(times, Times, |rng| {
    unix: UnixTime = UnixTime::from_secs(any(rng)),
    unix_as_uint32: UnixTime as "uint32" = unix_time(rng),
    unix_as_int64: UnixTime as "int64" = unix_time(rng),
    unix_as_datetime: UnixTime as "datetime" = unix_time(rng),
    unix_as_timestamp: UnixTime as "timestamp64" = unix_time(rng),
    timestamp: SystemTime = system_time(narrow(rng, 1)),
    datetime: SystemTime as "datetime" = system_time(narrow(rng, SECOND)),
    date: SystemTime as "date" = system_time(narrow(rng, DAY)),
    timestamp64: SystemTime as "timestamp64" = system_time(wide(rng, 1)),
    datetime64: SystemTime as "datetime64" = system_time(wide(rng, SECOND)),
    date32: SystemTime as "date32" = system_time(wide(rng, DAY)),
    interval: Duration = Duration::from_micros(narrow(rng, 1).cast_unsigned()),
    interval64: Duration as "interval64" = Duration::from_micros(wide(rng, 1).unsigned_abs()),
    days: u16 as "date" = (narrow(rng, DAY) / DAY) as u16,
    seconds: i64 as "datetime64" = wide(rng, SECOND) / SECOND,
    micros: i64 as "interval" = -narrow(rng, 1),
});

fn chrono_time(micros: i64) -> chrono::DateTime<chrono::Utc> {
    chrono::DateTime::from_timestamp_micros(micros).unwrap()
}

round_trip!(chrono_times, ChronoTimes, |rng| {
    timestamp: chrono::DateTime<chrono::Utc> = chrono_time(narrow(rng, 1)),
    timestamp64: chrono::DateTime<chrono::Utc> as "timestamp64" = chrono_time(wide(rng, 1)),
    naive: chrono::NaiveDateTime as "datetime64" = chrono_time(wide(rng, SECOND)).naive_utc(),
    date: chrono::NaiveDate = chrono_time(narrow(rng, DAY)).date_naive(),
    date32: chrono::NaiveDate as "date32" = chrono_time(wide(rng, DAY)).date_naive(),
    interval: chrono::TimeDelta = chrono::TimeDelta::microseconds(narrow(rng, 1) - narrow(rng, 1)),
});

fn jiff_time(micros: i64) -> jiff::civil::DateTime {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_microsecond(micros).unwrap())
}

round_trip!(jiff_times, JiffTimes, |rng| {
    timestamp: jiff::Timestamp = jiff::Timestamp::from_microsecond(narrow(rng, 1)).unwrap(),
    timestamp64: jiff::Timestamp as "timestamp64" = jiff::Timestamp::from_microsecond(wide(rng, 1)).unwrap(),
    civil: jiff::civil::DateTime as "datetime64" = jiff_time(wide(rng, SECOND)),
    date: jiff::civil::Date = jiff_time(narrow(rng, DAY)).date(),
    date32: jiff::civil::Date as "date32" = jiff_time(wide(rng, DAY)).date(),
    interval: jiff::SignedDuration = jiff::SignedDuration::from_micros(narrow(rng, 1) - narrow(rng, 1)),
});

round_trip!(collections, Collections, |rng| {
    list: Vec<i32>,
    small_numbers: Vec<u8> as "uint8",
    lists: Vec<Option<Vec<Option<String>>>> as "string",
    blobs: Vec<Vec<u8>>,
    flags: Option<Vec<bool>>,
    array: Option<[i16; 2]>,
    slice: Box<[f64]>,
    queue: VecDeque<u8>,
    ordered_set: BTreeSet<String>,
    set: HashSet<i64>,
    ordered_map: BTreeMap<String, Vec<u32>>,
    map: Option<HashMap<u16, Option<String>>>,
    optional_keys: BTreeMap<Option<i8>, bool>,
    tuple_keys: BTreeMap<(u8, String), Option<Option<u8>>>,
    tuple: (i8, Option<String>, (bool, Vec<u8>)),
    twice_optional: Option<Option<String>>,
    thrice_optional: Option<Option<Option<u8>>>,
    boxed: Box<Option<i64>>,
    shared: Option<Arc<u32>>,
});

#[derive(FlowRow, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Show,
    Click,
}

#[derive(FlowRow, Debug, PartialEq)]
struct Note(Option<String>);

#[derive(FlowRow, Debug, PartialEq)]
struct TextAndBytes(#[flow(column_type = "string")] String, Vec<u8>);

impl Random for Kind {
    fn random(rng: &mut Rng) -> Self {
        if rng.bool() { Self::Show } else { Self::Click }
    }
}

round_trip!(own_types, OwnTypes, |rng| {
    kind: Kind,
    kinds: Vec<Option<Kind>> as "string",
    by_kind: BTreeMap<Kind, u8>,
    note: Option<Note> = any::<Option<_>>(rng).map(Note),
    mixed: Option<TextAndBytes> = any::<Option<_>>(rng).map(|(text, bytes)| TextAndBytes(text, bytes)),
});

round_trip!(nested_structs, Nested, |rng| {
    numbers: Option<Numbers>,
    strings: Vec<Option<Strings>>,
    times: BTreeMap<u8, Option<Times>>,
    collections: Option<Option<Collections>>,
    own: (Option<OwnTypes>, Box<OwnTypes>),
});

#[test]
fn a_row_that_is_refused_leaves_the_builder_as_it_was() {
    #[derive(FlowRow, Debug, PartialEq)]
    struct Row {
        before: Nested,
        #[flow(column_type = "uint64")]
        refused_if_negative: Vec<i64>,
        after: Collections,
    }
    let rng = &mut Rng::with_seed(1);
    let mut builder = Row::builder();
    for _batch in 0..3 {
        let mut rows: Vec<_> = (0..20)
            .map(|_| Row { before: any(rng), refused_if_negative: any(rng), after: any(rng) })
            .collect();
        rows.retain(|row| Row::append(&mut builder, row).is_ok());

        assert!((1..20).contains(&rows.len()));
        assert_eq!(from_batch::<Row>(&Row::finish(&mut builder)).unwrap(), rows);
    }
}
