//! Each form of type and each attribute. The lints are those of the strictest user.
#![warn(clippy::pedantic, clippy::nursery, unused, unreachable_pub, unused_qualifications, unused_lifetimes)]

use std::borrow::Cow;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::net::Ipv4Addr;

use flow_runtime::arrow::datatypes::DataType;
use flow_runtime::row::{Rows, from_batch, to_batch};
use flow_runtime::{Decimal, FlowRow, UnixTime};

use super::columns;

#[track_caller]
fn assert_round_trip<T: FlowRow + PartialEq + Debug + 'static>(rows: &[T]) {
    assert_eq!(from_batch::<T>(&to_batch(rows).unwrap()).unwrap(), rows);
}

#[derive(FlowRow, Debug, PartialEq)]
struct PageHit<'a, 'b: 'a> {
    /// Who asked.
    ///
    /// Never empty.
    #[flow(column_type = "string")]
    id: &'a str,
    r#type: Cow<'b, str>,
    #[flow(rename = "at")]
    time: UnixTime,
    body: Option<&'a [u8]>,
}

#[test]
fn fields_are_columns_in_order() {
    assert_eq!(columns::<PageHit>(), "id: string, type: utf8, at: uint64, body: optional<string>");
    assert_eq!(PageHit::INFO.stream, "page_hit");
    let schema = PageHit::arrow_schema();
    let fields: Vec<_> =
        schema.fields().iter().map(|it| (it.data_type().clone(), it.is_nullable())).collect();
    let expected = [
        (DataType::Binary, false),
        (DataType::Utf8, false),
        (DataType::UInt64, false),
        (DataType::Binary, true),
    ];
    assert_eq!(fields, expected);
    assert_eq!(schema.field(0).metadata().get("description").unwrap(), "Who asked.\n\nNever empty.");
}

#[test]
fn a_borrowed_row_points_into_its_batch() {
    let hit = PageHit { id: "a", r#type: "page".into(), time: UnixTime::from_secs(5), body: Some(b"\xff") };
    let batch = to_batch([&hit]).unwrap();
    let rows = Rows::<PageHit>::new(&batch).unwrap();
    let read = rows.iter().next().unwrap().unwrap();
    assert_eq!(read, hit);
    assert_eq!(read.id.as_ptr(), batch.column(0).to_data().buffers()[1].as_ptr());
    assert!(from_batch::<PageHit>(&batch).unwrap_err().to_string().contains("read it through `Rows`"));
}

#[test]
fn a_type_names_its_stream_or_state() {
    #[derive(FlowRow)]
    #[flow(stream = "words", state = "/counts", exact, crate = flow_runtime)]
    struct Seen;

    let info = Seen::INFO;
    assert_eq!((info.stream, info.state, info.exact, info.invalid), ("words", Some("/counts"), true, false));
    assert_eq!(from_batch::<Seen>(&to_batch(&[Seen, Seen]).unwrap()).unwrap().len(), 2);
}

#[test]
fn options_are_found_through_aliases_and_macros() {
    type Maybe<T> = Option<T>;
    macro_rules! row {
        ($name:ident<$life:lifetime> { $($field:ident: $ty:ty),* }) => {
            #[derive(FlowRow)]
            #[flow(rename_all = "camelCase")]
            struct $name<$life> { $(#[flow(column_type = "string")] $field: $ty),* }
        };
    }
    row!(Made<'a> { first_name: Maybe<&'a str>, all_tags: Vec<Maybe<String>> });

    assert_eq!(columns::<Made>(), "firstName: optional<string>, allTags: list<optional<string>>");
}

#[test]
fn absent_and_skipped_columns_take_defaults() {
    #[derive(FlowRow)]
    struct Old {
        id: u8,
    }
    #[derive(FlowRow, Debug, PartialEq)]
    struct New {
        #[flow(default)]
        id: u8,
        #[flow(default)]
        note: Option<String>,
        #[flow(default = row)]
        weight: u8,
        #[flow(skip)]
        cache: std::cell::Cell<u8>,
        #[flow(skip, default = "Self::unknown")]
        origin: &'static str,
    }
    impl New {
        const fn unknown() -> &'static str {
            "unknown"
        }
    }
    const fn row() -> u8 {
        3
    }

    assert_eq!(columns::<New>(), "id: uint8, note: optional<utf8>, weight: uint8");
    let rows = from_batch::<New>(&to_batch(&[Old { id: 1 }]).unwrap()).unwrap();
    assert_eq!(rows, [New { id: 1, note: None, weight: 3, cache: 0.into(), origin: "unknown" }]);
}

#[derive(FlowRow, Debug, PartialEq)]
struct Point {
    x: i32,
    y: Option<i32>,
}

#[derive(FlowRow, Debug, PartialEq)]
struct Stamped<T> {
    at: u32,
    #[flow(flatten)]
    inner: T,
    last: bool,
}

#[test]
fn flattened_columns_stand_in_place() {
    #[derive(FlowRow, Debug, PartialEq)]
    struct Outer {
        #[flow(flatten)]
        stamped: Stamped<Point>,
        nested: Option<Stamped<Point>>,
    }
    let inner = "at: uint32, x: int32, y: optional<int32>, last: bool";
    assert_eq!(columns::<Outer>(), format!("{inner}, nested: optional<struct<{inner}>>"));
    let stamped = |x| Stamped { at: 1, inner: Point { x, y: Some(-x) }, last: true };
    assert_round_trip(&[
        Outer { stamped: stamped(1), nested: None },
        Outer { stamped: stamped(2), nested: Some(stamped(3)) },
    ]);
}

#[test]
fn generic_rows_have_a_schema_for_each_use() {
    #[derive(FlowRow, Debug, PartialEq)]
    struct Series<K: Ord, V = f64, const SCALE: u8 = 2, Unit = ()>
    where
        V: Copy,
    {
        key: K,
        values: Vec<Option<V>>,
        #[flow(default)]
        total: Decimal<9, SCALE>,
        #[flow(skip)]
        unit: PhantomData<Unit>,
    }
    #[derive(FlowRow, Debug, PartialEq)]
    struct Named<'a, T> {
        pair: (&'a str, T),
    }
    #[derive(FlowRow, Debug, PartialEq)]
    struct Lent<'a> {
        series: Series<&'a str>,
        named: Named<'a, i8>,
    }

    assert_eq!(columns::<Series<u8>>(), "key: uint8, values: list<optional<double>>, total: decimal(9, 2)");
    assert_eq!(
        columns::<Series<String, i8, 0>>(),
        "key: utf8, values: list<optional<int8>>, total: decimal(9, 0)"
    );
    assert_eq!(columns::<Named<bool>>(), "pair: tuple<utf8, bool>");
    let series =
        Series { key: "k", values: vec![None, Some(1.5)], total: "1.5".parse().unwrap(), unit: PhantomData };
    let lent = Lent { series, named: Named { pair: ("n", -1) } };
    let rows = Rows::<Lent>::new(&to_batch([&lent]).unwrap()).unwrap();
    assert_eq!(rows.iter().next().unwrap().unwrap(), lent);
}

#[derive(FlowRow, Debug, PartialEq)]
#[flow(rename_all = "kebab-case")]
enum Status {
    InTransit,
    #[flow(rename = "done")]
    Delivered,
}

#[derive(FlowRow, Clone, Debug, PartialEq)]
#[flow(via = String)]
struct Address(Ipv4Addr);

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.0.to_string()
    }
}

impl TryFrom<String> for Address {
    type Error = std::net::AddrParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

#[test]
fn own_types_are_kept_as_what_they_wrap() {
    #[derive(FlowRow, Debug, PartialEq)]
    struct Id<T>(#[flow(skip)] PhantomData<T>, u32);
    #[derive(FlowRow, Debug, PartialEq)]
    struct Token(#[flow(column_type = "uuid")] u128);
    #[derive(FlowRow, Debug, PartialEq)]
    struct Range(u8, #[flow(column_type = "string")] String);
    #[derive(FlowRow, Debug, PartialEq)]
    struct Parcel {
        id: Id<Point>,
        #[flow(column_type = "int64")]
        parts: Vec<Id<Point>>,
        token: Token,
        range: Range,
        status: Status,
        #[flow(column_type = "string")]
        before: Option<Status>,
        from: Address,
    }

    assert_eq!(
        columns::<Parcel>(),
        "id: uint32, parts: list<int64>, token: uuid, range: tuple<uint8, string>, status: utf8, \
         before: optional<string>, from: utf8"
    );
    assert_round_trip(&[Parcel {
        id: Id(PhantomData, 1),
        parts: vec![Id(PhantomData, 2)],
        token: Token(u128::MAX),
        range: Range(1, "z".into()),
        status: Status::Delivered,
        before: Some(Status::InTransit),
        from: Address(Ipv4Addr::LOCALHOST),
    }]);
}

#[test]
fn text_that_a_type_refuses_is_an_error_with_its_place() {
    #[derive(FlowRow, Debug)]
    struct Cell<T> {
        value: T,
    }
    let batch = to_batch(&["done", "lost"].map(|text| Cell { value: text.to_owned() })).unwrap();

    assert_eq!(
        from_batch::<Cell<Status>>(&batch).unwrap_err().to_string(),
        r#"row 1, column `value`: expected one of "in-transit", "done", found "lost""#
    );
    assert_eq!(
        from_batch::<Cell<Address>>(&batch).unwrap_err().to_string(),
        "row 0, column `value`: not a valid `Address`: invalid IPv4 address syntax"
    );
}

#[test]
fn a_type_can_contain_itself_as_yson() {
    #[derive(FlowRow, serde::Serialize, serde::Deserialize, Debug, PartialEq)]
    struct Tree {
        value: i64,
        #[flow(column_type = "yson")]
        children: Vec<Self>,
    }

    assert_round_trip(&[Tree { value: 1, children: vec![Tree { value: 2, children: Vec::new() }] }]);
}
