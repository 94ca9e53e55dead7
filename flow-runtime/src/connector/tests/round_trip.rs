//! What we write, we read back unchanged.

use arrow::array::AsArray;
use arrow::compute::concat_batches;
use fastrand::Rng;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::*;

const NAMES: [&str; 9] =
    ["a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.jsonl.zst", "a.yson", "a.parquet", "a.arrow", "a.arrows"];

#[track_caller]
fn assert_survives(schema: Schema, json: &str) {
    let setup = Setup::of(Some(schema.clone()));
    let output =
        Setup { piece_bytes: 200, ..setup.clone() }.read(&TestFolder::new().write("a.jsonl", json)).unwrap();
    assert_eq!(output.rejects, [""; 0]);
    assert_eq!(output.rows.len(), json.trim().lines().count());
    let whole = |output: &ReadOutput| concat_batches(&schema.to_stored_arrow(), &output.batches).unwrap();
    let folder = TestFolder::new();
    for name in NAMES {
        write_once(&folder.location(name), &schema, &FileOptions::default(), &output.batches);
        let again = setup.read(&folder.location(name)).unwrap();
        assert_eq!((&again.rejects, &again.rows), (&output.rejects, &output.rows), "{name}");
        assert!(whole(&again) == whole(&output), "{name}");
    }
}

#[test]
fn extremes_of_every_plain_type() {
    let columns = "a:int8 b:int64 c:uint32 d:uint64 e:float f:double g:bool h:string i:uuid j:date k:datetime64 \
                   l:timestamp m:interval n:time o:json p:yson";
    let rows = r#"
{"a":-128,"b":-9223372036854775808,"c":0,"d":0,"e":1e-45,"f":-0.0,"g":false,"h":"","i":"00000000-0000-0000-0000-000000000000","j":"1970-01-01","k":"0001-01-01T00:00:00Z","l":"1970-01-01T00:00:00.000001Z","m":-5,"n":0,"o":{"a":[1,"x"]},"p":{"$attributes":{"a":1},"$value":[1.5,"x"]}}
{"a":127,"b":9223372036854775807,"c":4294967295,"d":18446744073709551615,"e":"Infinity","f":1.7976931348623157e308,"g":true,"h":{"$hex":"ff000a22"},"i":"123e4567-e89b-12d3-a456-426614174000","j":"2105-12-31","k":"9999-12-31T23:59:59Z","l":"2105-12-31T23:59:59.999999Z","m":5,"n":18446744073709551615,"o":"text","p":"text"}
"#;
    assert_survives(schema(columns), rows);
    let nullable: Vec<_> = columns.split_whitespace().map(|column| format!("{column}?")).collect();
    assert_survives(schema(&nullable.join(" ")), &format!("{rows}{{}}"));
}

#[test]
fn nested_types() {
    let list = |item| ColumnType::List(Box::new(item));
    let dict = |key, value| ColumnType::Dict(Box::new(key), Box::new(value));
    let members = || ColumnType::Struct(schema("x:int64 y:utf8").columns);
    let types = [
        list(list(optional(ColumnType::Utf8))),
        dict(ColumnType::Utf8, members()),
        dict(ColumnType::Int64, ColumnType::Bool),
        ColumnType::Tuple(vec![ColumnType::Double, ColumnType::Date]),
        ColumnType::Variant(Box::new(members())),
        ColumnType::Decimal { precision: 10, scale: 2 },
        ColumnType::Decimal { precision: 50, scale: 0 },
    ];
    let columns = ('a'..).zip(types).map(|(name, ty)| Column::new(name, optional(ty))).collect();
    let rows = r#"
{"a":[[],["",null,"\"\n"]],"b":{"k":{"x":1,"y":""}},"c":[[1,true]],"d":[0.5,"2024-02-29"],"e":{"y":"z"},"f":-0.05,"g":1e49}
{"a":[],"b":{},"c":[],"e":{"x":0},"f":"12345678.90"}
{}
"#;
    assert_survives(Schema::new(columns), rows);
}

#[test]
fn any_text_and_nulls() {
    let parts = [
        "", "a", "b", ",", "\t", "\"", "\n", "\r", " ", "\\", "é", "\u{feff}", "sep=", ";", "\x1a", "\0",
        "null",
    ];
    let mut rng = Rng::with_seed(1);
    for columns in ["a:utf8", "a:utf8?", "a:utf8 b:utf8", "a:utf8? b:utf8?", "a:string? b:utf8"] {
        let schema = schema(columns);
        let mut row = || {
            let mut value = |column: &Column| match rng.u8(..5) {
                0 if column.is_nullable() => None,
                _ => Some((0..rng.usize(..3)).map(|_| parts[rng.usize(..parts.len())]).collect::<String>()),
            };
            let row: BTreeMap<_, _> =
                schema.columns.iter().map(|column| (&column.name, value(column))).collect();
            serde_json::to_string(&row).unwrap() + "\n"
        };
        let mut rows: String = (0..500).map(|_| row()).collect();
        rows.push_str("{\"a\":\"a\",\"b\":\"b\"}\n{\"a\":\"b\",\"b\":\"a\"}\n");
        assert_survives(schema, &rows);
    }
}

#[test]
fn json_output_is_json_to_another_parser() {
    let text: String = ('\0'..='\u{a0}').chain(['\u{2028}', '😀']).collect();
    let (folder, input) = (TestFolder::new(), serde_json::json!({ "a": text }));
    let output = Setup::new("a:utf8").output("a.jsonl", input.to_string());
    assert_eq!(output.batches[0].column(0).as_string::<i32>().value(0), text);
    write_once(&folder.location("a.jsonl"), &schema("a:utf8"), &FileOptions::default(), &output.batches);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&folder.text("a.jsonl")).unwrap(), input);
}

#[test]
fn parquet_has_a_dictionary_only_where_values_repeat() {
    let text: String = (0..2000).map(|n| format!("id{n},kind{}\n", n % 7)).collect();
    let (folder, setup) = (TestFolder::new(), Setup::new("id:utf8 kind:utf8"));
    let output = setup.read(&folder.write("a.csv", format!("id,kind\n{text}"))).unwrap();
    write_once(
        &folder.location("a.parquet"),
        &setup.schema.unwrap(),
        &FileOptions::default(),
        &output.batches,
    );
    let reader = SerializedFileReader::new(fs::File::open(folder.path("a.parquet")).unwrap()).unwrap();
    let chunks = reader.metadata().row_group(0).columns();
    assert_eq!(
        chunks.iter().map(|chunk| chunk.dictionary_page_offset().is_some()).collect::<Vec<_>>(),
        [false, true]
    );
}
