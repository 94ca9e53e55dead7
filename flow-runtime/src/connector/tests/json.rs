//! JSON in its several framings.

use super::*;

fn hits() -> Setup {
    Setup::new("hit_id:utf8 n:int64?")
}

#[test]
fn framings_give_the_same_rows() {
    for text in [
        "{\"hit_id\":\"a\",\"n\":1}\n{\"hit_id\":\"b\",\"n\":null}\n",
        "{\"n\": 1, \"hit_id\": \"a\"}\n{\"hit_id\": \"b\"}\n",
        r#"{"hit_id":"a","n":1}{"hit_id":"b"}"#,
        r#"[{"hit_id":"a","n":1},{"hit_id":"b"}]"#,
        "[{\"hit_id\":\"a\",\"n\":1}]\n[{\"hit_id\":\"b\"}]\n",
        "[\n  {\n    \"hit_id\": \"a\",\n    \"n\": 1\n  },\n  {\n    \"hit_id\": \"b\"\n  }\n]\n",
        "{\n\"hit_id\": \"a\",\n\"x\": [\n{\"n\": 5},\n{}\n],\n\"n\": 1\n}\n{\n\"hit_id\": \"b\"\n}\n",
        "\x1e{\"hit_id\":\"a\",\"n\":1}\n\x1e{\"hit_id\":\"b\"}\n",
        r#"{"Hit ID":"a","N":"1","x":{"hit_id":"}\""}} {"hit\u005fid":"\u0062"}"#,
        r#"{"hitId":"x","hit_id":"a","n":1} {"hitId":"x","hit_id":"b","n":null}"#,
    ] {
        assert_eq!(hits().rows("a.json", text), ["a|1", "b|∅"], "{text}");
    }
}

#[test]
fn escapes_are_undone() {
    let text = r#"{"hit_id":"\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00"}"#;
    assert_eq!(hits().rows("a.jsonl", text), ["\"\\/\x08\x0c\n\r\té😀|∅"]);
}

#[test]
fn a_bad_line_costs_only_itself() {
    let deep = format!(r#"{{"hit_id":"x","y":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (line, reason) in [
        (r#"{"hit_id":"x""#, "stops short"),
        (r#"{"hit_id":"x"#, "closing quote"),
        (r#"{"hit_id":"#, "stops short"),
        (r#"{"hit_id":"x","y":["#, "stops short"),
        (r#"{'hit_id':'x'}"#, "double quotes"),
        (r#"{"hit_id":"x","hit_id":"y"}"#, "twice"),
        (r#"{"hit_id":"\ud83d"}"#, "surrogate"),
        (r#"{"hit_id":"\q"}"#, "escape"),
        (r#"{"hit_id":["x"]}"#, "found an array"),
        (r#"{"hit_id":null}"#, "found null"),
        (r#"{"hit_id":12ab}"#, "12ab"),
        (r#"{"n":1}"#, "no such key"),
        (r#"{"data":[{"hit_id":"x"}]}"#, "it has \"data\""),
        ("hit_id,n", "put csv: before"),
        ("INFO started", "expected an object"),
        (&deep, "nested deeper"),
    ] {
        let output = hits().output(
            "a.jsonl",
            format!("{{\"hit_id\":\"a\"}}\n{line}\n{{\"hit_id\":\"b\"}}\n{{\"hit_id\":\"c\"}}\n"),
        );
        assert_eq!(output.rows, ["a|∅", "b|∅", "c|∅"], "{reason}");
        assert_mentions(&output.rejects.concat(), &["line 2", reason]);
        assert_eq!(output.raw_rejects, [line.as_bytes()]);
    }
}

#[test]
fn an_array_that_stops_short_is_refused() {
    let text = "[{\"hit_id\":\"a\"},\n{\"hit_id\":\"b\"}]";
    for length in 1..text.len() {
        assert_mentions(&hits().refusal("a.json", &text[..length]), &["a.json, line"]);
    }
}

#[test]
fn nested_values_are_read_from_json_and_from_csv() {
    let point = ColumnType::Struct(schema("x:int64 y:utf8?").columns);
    let columns = vec![
        Column::new("points", ColumnType::List(Box::new(point))),
        Column::new(
            "tags",
            optional(ColumnType::Dict(Box::new(ColumnType::Utf8), Box::new(ColumnType::Bool))),
        ),
    ];
    let setup = Setup::of(Some(Schema::new(columns)));
    let expected = ["[{x: 1, y: a}, {x: 2, y: ∅}]|{k: true}", "[]|∅"];
    let json = r#"{"points":[{"y":"a","x":1},{"x":2}],"tags":{"k":true}} {"points":[]}"#;
    assert_eq!(setup.rows("a.jsonl", json), expected);
    let csv = "points\ttags\n[{\"y\":\"a\",\"x\":1},{\"x\":2}]\t[[\"k\",true]]\n[]\t\n";
    assert_eq!(setup.rows("a.tsv", csv), expected);
    let bad = setup.reject("a.jsonl", r#"{"points":[{"x":1},{"x":"two"}]}"#);
    assert_mentions(&bad, &["column `points.1.x`: expected int64, found \"two\""]);
}

#[test]
fn bytes_that_are_not_text_are_spelled_in_hex() {
    let text = "{\"b\":{\"$hex\":\"ff00\"}}\n{\"b\":\"hi\"}\n";
    let (folder, output) = (TestFolder::new(), Setup::new("b:string").output("a.jsonl", text));
    assert_eq!(output.rows, ["ff00", "6869"]);
    write_once(&folder.location("out.jsonl"), &schema("b:string"), &FileOptions::default(), &output.batches);
    assert_eq!(folder.text("out.jsonl"), text);
}

#[test]
fn without_a_schema_the_first_rows_give_the_columns() {
    let text = "{\"a\":1,\"b\":\"x\"}\n{\"a\":1.5,\"c\":[1]}\n";
    assert_eq!(Setup::of(None).rows("a.jsonl", text), ["1.0|x|∅", "1.5|∅|[1]"]);
    let text = format!("{}{{\"late\":1}}\n", "{\"a\":1}\n".repeat(10_000));
    let output = Setup::of(None).read(&TestFolder::new().write("a.jsonl", text)).unwrap();
    assert_mentions(&output.rejects.concat(), &["line 10001", "\"late\"", "schema"]);
}

#[test]
fn a_key_with_a_default_is_left_out_of_its_batch() {
    let rows = Setup::new("a:int64 b:int64=").rows("a.jsonl", r#"{"a":1} {"a":2,"b":3} {"a":4}"#);
    assert_eq!(rows, ["1", "2|3", "4"]);
}

/// Reads `first` rows that are enough to settle the columns, and then `last`.
fn after_many(setup: &Setup, first: &str, last: &str) -> ReadOutput {
    let text = format!("{}{last}\n", format!("{first}{:1000}\n", "").repeat(70));
    setup.read(&TestFolder::new().write("a.jsonl", text)).unwrap()
}

#[test]
fn without_a_schema_a_column_gets_a_type_that_holds_all_its_first_values() {
    for values in [
        ["9007199254740993", "1.5"],
        ["-1", "18446744073709551615"],
        ["123456789012345678901234567890", "1"],
        ["0.12345678901234567890123", "1e-400"],
        ["1", "\"007\""],
        ["0.1", "-2.5"],
    ] {
        let text = values.map(|value| format!("{{\"n\":{value}}}\n")).concat();
        assert_eq!(Setup::of(None).rows("a.jsonl", text), values);
    }
}

#[test]
fn without_a_schema_a_later_value_is_kept_or_refused() {
    let read = |first, last| {
        after_many(&Setup::of(None), &format!("{{\"n\":{first}}}"), &format!("{{\"n\":{last}}}"))
    };
    for (first, last) in [
        ("1", "\"007\""),
        ("1", "\"NA\""),
        ("1", "NaN"),
        ("1", "1.5"),
        ("1.5", "9007199254740993"),
        ("1.5", "9007199254740993.0"),
        ("1.5", "\"2.5\""),
        ("true", "1"),
        ("true", "\"no\""),
        ("\"x\"", "12"),
    ] {
        assert_mentions(&read(first, last).rejects.concat(), &["line 71", "`n`"]);
    }
    for (last, value) in
        [("2", "2.0"), ("0.10000000000000001", "0.1"), ("0.30000000000000004", "0.30000000000000004")]
    {
        assert_eq!(read("1.5", last).rows[70], value);
    }
    assert_mentions(
        &after_many(&Setup::of(None), r#"{"id":1}"#, r#"{"ID":2}"#).rejects.concat(),
        &["\"ID\""],
    );
}

#[test]
fn a_key_that_is_a_column_of_its_own_never_stands_in_for_another() {
    let setup = Setup::new("id:utf8?");
    for (text, expected) in [
        (r#"{"_id":"x","id":"a"} {"_id":"y"}"#, ["a", "∅"]),
        (r#"{"_id":"y"} {"_id":"x","id":"a"}"#, ["∅", "a"]),
        (r#"{"id":"a"} {"_id":"y"}"#, ["a", "∅"]),
        (r#"{"ID":"x","id":"a"} {"ID":"y"}"#, ["a", "∅"]),
        (r#"{"_id":"x"} {"_id":"y"}"#, ["x", "y"]),
        (r#"{"id":"x"} {"ID":"y"}"#, ["x", "y"]),
    ] {
        assert_eq!(setup.rows("a.jsonl", text), expected, "{text}");
        let yson = text.replace(':', "=").replace(',', ";").replace('}', "};");
        assert_eq!(setup.rows("a.yson", yson), expected, "{text}");
    }
    assert_eq!(after_many(&setup, r#"{"id":"a"}"#, r#"{"_id":"y"}"#).rows[70], "∅");
    for (first, last) in [(r#"{"_id":"x"}"#, r#"{"_id":"y","id":"a"}"#), ("{}", r#"{"_id":"y"}"#)] {
        assert_mentions(&after_many(&setup, first, last).rejects.concat(), &["line 71", "\"_id\"", "`id`"]);
    }
}

#[test]
fn the_keys_of_nested_objects_are_told_apart_in_the_same_way() {
    let users = ColumnType::List(Box::new(ColumnType::Struct(schema("id:utf8?").columns)));
    let setup = Setup::of(Some(Schema::new(vec![Column::new("users", users)])));
    assert_eq!(
        setup.rows("a.jsonl", r#"{"users":[{"_id":"x"},{"_id":"y","id":"a"}]}"#),
        ["[{id: ∅}, {id: a}]"]
    );
    assert_eq!(setup.rows("a.jsonl", r#"{"users":[{"_id":"x"}]}"#), ["[{id: x}]"]);
}

#[test]
fn a_json_column_that_holds_something_else_is_written_as_a_string() {
    let (folder, columns) = (TestFolder::new(), schema("q:json"));
    let texts = [r#"{"q":NaN}"#, r#"{"q":1x}"#, "\"a\tb\"", "01", r#""\q""#, ""];
    let array = Arc::new(arrow::array::StringArray::from(texts.to_vec()));
    let batch = RecordBatch::try_new(columns.to_stored_arrow(), vec![array]).unwrap();
    write_once(&folder.location("a.jsonl"), &columns, &FileOptions::default(), &[batch]);
    let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["q"].clone();
    assert_eq!(folder.text("a.jsonl").lines().map(parse).collect::<Vec<_>>(), texts);
}
