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
        let haul = hits().haul(
            "a.jsonl",
            format!("{{\"hit_id\":\"a\"}}\n{line}\n{{\"hit_id\":\"b\"}}\n{{\"hit_id\":\"c\"}}\n"),
        );
        assert_eq!(haul.rows, ["a|∅", "b|∅", "c|∅"], "{reason}");
        assert_mentions(&haul.rejects.concat(), &["line 2", reason]);
        assert_eq!(haul.raw_rejects, [line.as_bytes()]);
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
    let (folder, haul) = (Folder::new(), Setup::new("b:string").haul("a.jsonl", text));
    assert_eq!(haul.rows, ["ff00", "6869"]);
    write_once(&folder.place("out.jsonl"), &schema("b:string"), &FileOptions::default(), &haul.batches);
    assert_eq!(folder.text("out.jsonl"), text);
}

#[test]
fn without_a_schema_the_first_rows_give_the_columns() {
    let text = "{\"a\":1,\"b\":\"x\"}\n{\"a\":1.5,\"c\":[1]}\n";
    assert_eq!(Setup::of(None).rows("a.jsonl", text), ["1.0|x|∅", "1.5|∅|[1]"]);
    let text = format!("{}{{\"late\":1}}\n", "{\"a\":1}\n".repeat(10_000));
    let haul = Setup::of(None).read(&Folder::new().write("a.jsonl", text)).unwrap();
    assert_mentions(&haul.rejects.concat(), &["line 10001", "\"late\"", "schema"]);
}

#[test]
fn a_key_with_a_default_is_left_out_of_its_batch() {
    let rows = Setup::new("a:int64 b:int64=").rows("a.jsonl", r#"{"a":1} {"a":2,"b":3} {"a":4}"#);
    assert_eq!(rows, ["1", "2|3", "4"]);
}
