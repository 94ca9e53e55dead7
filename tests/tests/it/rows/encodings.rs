//! Columns as other writers encode them.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use flow_runtime::arrow::array::*;
use flow_runtime::arrow::buffer::{NullBuffer, OffsetBuffer};
use flow_runtime::arrow::compute::cast;
use flow_runtime::arrow::datatypes::{DataType, Field, Int32Type, TimeUnit};
use flow_runtime::row::{from_batch, to_batch};
use flow_runtime::{Decimal, FlowRow, Json, UnixTime};

#[derive(FlowRow, Debug)]
struct Cell<T> {
    v: T,
}

/// The values of the array as a column flagged nullable, or the error.
fn read<T: 'static>(array: impl Array) -> Result<Vec<T>, String>
where
    Cell<T>: FlowRow,
{
    let batch = RecordBatch::try_from_iter_with_nullable([("v", make_array(array.to_data()), true)]).unwrap();
    let rows = from_batch::<Cell<T>>(&batch).map_err(|error| error.to_string())?;
    Ok(rows.into_iter().map(|cell| cell.v).collect())
}

fn as_type(array: &dyn Array, data_type: DataType) -> ArrayRef {
    cast(array, &data_type).unwrap()
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, String>, row: usize, reason: &str) {
    let error = result.unwrap_err();
    assert!(error.starts_with(&format!("row {row}, column `v")) && error.contains(reason), "{error}");
}

#[test]
fn every_encoding_of_strings_gives_the_same_rows() {
    let texts = [Some("é"), None, Some(""), Some("longer than a view's twelve bytes"), Some("é")];
    let dictionary = |values| DataType::Dictionary(DataType::Int8.into(), Box::new(values));
    let runs = DataType::RunEndEncoded(
        Field::new("run_ends", DataType::Int32, false).into(),
        Field::new("values", DataType::Utf8, true).into(),
    );
    for data_type in [
        DataType::Utf8,
        DataType::LargeUtf8,
        DataType::Utf8View,
        DataType::Binary,
        DataType::LargeBinary,
        DataType::BinaryView,
        dictionary(DataType::Utf8),
        dictionary(DataType::LargeBinary),
        runs,
    ] {
        let array = as_type(&StringArray::from(texts.to_vec()), data_type);
        assert_eq!(read::<Option<String>>(&array).unwrap(), texts.map(|text| text.map(String::from)));
        assert_eq!(read::<Option<Vec<u8>>>(&array).unwrap(), texts.map(|text| text.map(Vec::from)));
        assert_eq!(read::<String>(array.slice(2, 3)).unwrap(), ["", texts[3].unwrap(), "é"]);
        assert_refused(read::<String>(array), 1, "found null");
    }
}

#[test]
fn text_is_checked() {
    assert_refused(read::<String>(BinaryArray::from_vec(vec![b"a", b"\xff"])), 1, "expected UTF-8 text");
    // Together these two are one character.
    assert_refused(read::<String>(BinaryArray::from_vec(vec![b"\xc3", b"\xa9"])), 0, "expected UTF-8 text");
    assert_refused(read::<Json<u8>>(StringArray::from(vec!["1", "{"])), 1, "expected JSON");
    assert_refused(read::<uuid::Uuid>(StringArray::from(vec!["nil"])), 0, "expected uuid");
    let spelled = StringArray::from(vec!["00000000-0000-0000-0000-0000000000Ff"]);
    assert_eq!(read::<uuid::Uuid>(spelled).unwrap(), [uuid::Uuid::from_u128(255)]);
}

#[test]
fn any_integer_width_is_read_if_the_value_fits() {
    let edges = [8, 16, 32, 64].map(|bits| 1_i128 << bits).map(|end| [-end / 2, end / 2, end]);
    let values: Vec<_> =
        edges.as_flattened().iter().flat_map(|edge| [edge - 1, *edge]).chain([-1, 0]).collect();
    macro_rules! check {
        ($($array:ident)*; $fields:tt) => {$(check!(@from $array $fields);)*};
        (@from $array:ident [$($field:ident)*]) => {
            for &value in &values {
                let Ok(stored) = value.try_into() else { continue };
                let array = $array::from_iter_values([0, stored]);
                $(match $field::try_from(value) {
                    Ok(fitting) => assert_eq!(read::<$field>(&array).unwrap(), [0, fitting]),
                    Err(_) => assert_refused(read::<$field>(&array), 1, &format!("found {value}")),
                })*
            }
        };
    }
    check!(
        Int8Array Int16Array Int32Array Int64Array UInt8Array UInt16Array UInt32Array UInt64Array;
        [i8 i16 i32 i64 u8 u16 u32 u64]
    );
}

#[test]
fn numbers_change_kind_only_without_loss() {
    assert_eq!(read::<Option<u8>>(Float64Array::from(vec![Some(3.0), None])).unwrap(), [Some(3), None]);
    assert_refused(read::<i64>(Float64Array::from(vec![1.0, 1.5])), 1, "found 1.5");
    assert_refused(read::<i64>(Float64Array::from(vec![f64::NAN])), 0, "found NaN");
    assert_refused(read::<i64>(Float64Array::from(vec![1e17])), 0, "too large to have kept every digit");
    assert_eq!(read::<f64>(Int64Array::from(vec![1 << 53])).unwrap(), [2_f64.powi(53)]);
    assert_refused(read::<f64>(Int64Array::from(vec![(1 << 53) + 1])), 0, "which it would round");
    assert_refused(read::<f32>(Float64Array::from(vec![1e300])), 0, "beyond its range");

    let decimals = Decimal128Array::from(vec![12_500, 12_345]).with_precision_and_scale(20, 3).unwrap();
    assert_eq!(read::<Decimal<4, 2>>(decimals.slice(0, 1)).unwrap(), ["12.5".parse().unwrap()]);
    assert_refused(read::<Decimal<4, 2>>(&decimals), 1, "found 12.345");
    assert_refused(read::<Decimal<4, 3>>(&decimals), 0, "expected decimal(4, 3)");
}

#[test]
fn any_timestamp_unit_and_zone_gives_the_same_time() {
    let seconds = TimestampSecondArray::from(vec![1_700_000_000]).with_timezone("+03:00");
    for unit in [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond] {
        for zone in [None, Some("+05:30".into())] {
            let array = as_type(&seconds, DataType::Timestamp(unit, zone));
            assert_eq!(read::<UnixTime>(&array).unwrap(), [UnixTime::from_secs(1_700_000_000)]);
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
            assert_eq!(read::<SystemTime>(array).unwrap(), [time]);
        }
        let array = as_type(&DurationSecondArray::from(vec![90]), DataType::Duration(unit));
        assert_eq!(read::<Duration>(array).unwrap(), [Duration::from_secs(90)]);
    }
}

#[test]
fn a_time_that_does_not_fit_is_refused() {
    assert_refused(
        read::<UnixTime>(Int64Array::from(vec![1, 1_700_000_000_000])),
        1,
        "looks like milliseconds",
    );
    assert_refused(
        read::<UnixTime>(UInt64Array::from(vec![1_700_000_000_000])),
        0,
        "looks like milliseconds",
    );
    assert_refused(read::<UnixTime>(TimestampSecondArray::from(vec![-1])), 0, "before 1970");
    assert_refused(read::<SystemTime>(TimestampSecondArray::from(vec![i64::MAX])), 0, "after 2105");
    assert_refused(read::<Duration>(DurationSecondArray::from(vec![-1])), 0, "Duration");
    assert_refused(read::<jiff::civil::Date>(TimestampSecondArray::from(vec![0, 1])), 1, "not midnight");

    let early = Cell { v: SystemTime::UNIX_EPOCH - Duration::from_secs(1) };
    assert_refused(to_batch([&early]).map_err(|error| error.to_string()), 0, "`timestamp64` reaches further");
}

#[test]
fn every_encoding_of_lists_gives_the_same_rows() {
    let lists = [Some([1, 2]), None, Some([3, 400])];
    let array =
        ListArray::from_iter_primitive::<Int32Type, _, _>(lists.map(|list| list.map(|it| it.map(Some))));
    let item = || Arc::new(Field::new("element", DataType::Int32, true));
    for data_type in [
        DataType::List(item()),
        DataType::LargeList(item()),
        DataType::ListView(item()),
        DataType::LargeListView(item()),
        DataType::FixedSizeList(item(), 2),
    ] {
        let array = as_type(&array, data_type);
        assert_eq!(read::<Option<[i32; 2]>>(&array).unwrap(), lists);
        assert_eq!(read::<Vec<u16>>(array.slice(2, 1)).unwrap(), [[3, 400]]);
        assert_refused(read::<Option<Vec<i8>>>(&array), 2, "found 400");
        assert_refused(read::<Option<[i32; 3]>>(array), 0, "a list of 3 items");
    }
}

fn pairs(keys: Vec<&str>, values: Vec<i64>, nulls: Option<NullBuffer>) -> StructArray {
    let fields = vec![Field::new("key", DataType::Utf8, true), Field::new("value", DataType::Int64, true)];
    StructArray::new(
        fields.into(),
        vec![Arc::new(StringArray::from(keys)), Arc::new(Int64Array::from(values))],
        nulls,
    )
}

#[test]
fn a_list_of_pairs_is_a_map_unless_a_key_repeats() {
    let entries = pairs(vec!["a", "b", "b"], vec![1, 2, 3], None);
    let field = Field::new("item", entries.data_type().clone(), true);
    let lists = ListArray::new(field.into(), OffsetBuffer::from_lengths([1, 2]), Arc::new(entries), None);

    assert_eq!(read::<BTreeMap<String, u8>>(lists.slice(0, 1)).unwrap(), [[("a".to_owned(), 1)].into()]);
    assert_refused(read::<BTreeMap<String, u8>>(lists), 1, "one key twice");
}

#[test]
fn what_lies_under_a_null_struct_is_not_a_value() {
    #[derive(FlowRow, Debug, PartialEq)]
    struct Pair {
        value: u8,
    }
    let array = pairs(vec!["a", "b", "c"], vec![-1, 2, 300], Some(vec![false, true, true].into()));

    assert_eq!(read::<Option<Pair>>(array.slice(0, 2)).unwrap(), [None, Some(Pair { value: 2 })]);
    assert_refused(read::<Option<Pair>>(array), 2, "v.value`: expected uint8 (0 to 255), found 300");
}

#[test]
fn a_field_narrower_than_its_column_is_checked_but_not_under_a_null() {
    #[derive(FlowRow, Debug, PartialEq)]
    struct Maybe(#[flow(column_type = "int64")] Option<i8>);
    #[derive(FlowRow, Debug, PartialEq)]
    struct Many(#[flow(column_type = "int64")] Vec<i8>);
    let array = Int64Array::new(vec![1, 200, 300].into(), Some(vec![true, false, true].into()));

    assert_eq!(read::<Maybe>(array.slice(0, 2)).unwrap(), [Maybe(Some(1)), Maybe(None)]);
    assert_refused(read::<Maybe>(&array), 2, "what fits `i8`, found 300");
    let lists = to_batch(&[vec![1_i64], vec![2, 200, 300]].map(|v| Cell { v })).unwrap();
    assert_refused(read::<Many>(lists.column(0)), 1, "what fits `i8`, found 200");
}

#[test]
fn a_column_of_nulls_may_have_any_type() {
    assert_eq!(read::<Option<Vec<String>>>(NullArray::new(2)).unwrap(), [None, None]);
    assert_eq!(read::<Option<String>>(Float64Array::new_null(1)).unwrap(), [None]);
    assert_refused(read::<String>(NullArray::new(2)), 0, "found null");
}

#[test]
fn columns_bind_by_name_and_all_mismatches_are_reported_together() {
    #[derive(FlowRow, Debug, PartialEq)]
    struct Subset {
        count: u8,
        hit_id: String,
    }
    #[derive(FlowRow, Debug)]
    struct Wrong {
        hitid: String,
        count: String,
        time: u64,
        place: Option<String>,
    }
    let batch = RecordBatch::try_from_iter([
        ("hit_id", Arc::new(StringArray::from(vec!["a"])) as ArrayRef),
        ("time", Arc::new(TimestampSecondArray::from(vec![1]))),
        ("count", Arc::new(Int64Array::from(vec![2]))),
    ])
    .unwrap();

    assert_eq!(from_batch::<Subset>(&batch).unwrap(), [Subset { count: 2, hit_id: "a".into() }]);
    assert_eq!(
        from_batch::<Wrong>(&batch).unwrap_err().to_string(),
        "column `hitid`: the input has no such column; did you mean `hit_id`?\n\
         column `count`: expected utf8, found a column of the Arrow type Int64\n\
         column `time`: expected uint64, found a column of the Arrow type Timestamp(s); to read it as seconds, \
         make the field a `UnixTime`\n\
         column `place`: the input has no such column; it has `hit_id`, `time`, `count`"
    );
}
