//! YSON rows.

use flow_core::yson;

use super::*;

fn hits() -> Setup {
    Setup::new("id:utf8 n:uint64? ok:bool")
}

const ROWS: [&str; 2] = ["a;}\"|3|true", "é|∅|false"];

#[test]
fn text_and_pretty_rows_are_read() {
    for text in [
        r#"{"id"="a;}\"";"n"=3u;"ok"=%true;};
{"id"="\xC3\xA9";"n"=#;"ok"=%false;};
"#,
        "<\"row_index\"=0;>#;\n{\n    id = \"a;}\\\"\";\n    n = 3;\n    ok = %true;\n    x = <a=1>[1;{}];\n};\n{ok=%false;id=\"é\"}",
    ] {
        assert_eq!(hits().rows("a.yson", text), ROWS);
    }
}

#[test]
fn binary_rows_are_read() {
    // These numbers' bytes are `;`, `{` and `"`.
    let rows = [r#"{id="a;}\"";n=3u;ok=%true;x=59u;y=123u;z=34u;w=1.5}"#, "{id=\"é\";ok=%false}"];
    let binary =
        rows.map(|row| [yson::to_binary(&yson::parse(row.as_bytes()).unwrap()), b";".to_vec()].concat());
    assert_eq!(hits().rows("a.yson", binary.concat()), ROWS);
}

#[test]
fn rows_are_written_one_a_line() {
    let (folder, output) =
        (TestFolder::new(), hits().output("a.yson", "{id=a;n=3u;ok=%true};{id=b;ok=%false}"));
    write_once(
        &folder.location("out.yson"),
        &hits().schema.unwrap(),
        &FileOptions::default(),
        &output.batches,
    );
    let expected = "{id=\"a\";n=3u;ok=%true};\n{id=\"b\";n=#;ok=%false};\n";
    assert_eq!(folder.text("out.yson"), expected);
}

#[test]
fn a_bad_row_costs_only_itself() {
    for (row, reason) in [
        ("{id=x;n=-1;ok=%true};", "column `n`"),
        ("{id=x ok};", "not valid YSON"),
        ("[1];", "expected a row"),
    ] {
        let output = hits().output("a.yson", format!("{{id=a;ok=%true}};\n{row}\n{{id=b;ok=%true}};\n"));
        assert_eq!(output.rows, ["a|∅|true", "b|∅|true"]);
        assert_mentions(&output.rejects.concat(), &["line 2", reason]);
    }
}

#[test]
fn a_unix_time_is_read_as_in_the_other_formats() {
    let setup = Setup::new("t:time");
    let text = r#"{t=1709296200u};{t=1709296200.923};{t="2024-03-01T12:30:00Z"};"#;
    assert_eq!(setup.rows("a.yson", text), ["1709296200"; 3]);
    assert_mentions(&setup.reject("a.yson", "{t=20240301};"), &["column `t`", "looks like a date"]);
    assert_mentions(&setup.reject("a.yson", "{t=1709296200123u};"), &["milliseconds"]);
}

#[test]
fn without_a_schema_no_value_is_rounded_or_loses_its_attributes() {
    let (folder, setup) = (TestFolder::new(), Setup::of(None));
    let text = "{n=9007199254740993};\n{n=1.5};\n";
    let batches = setup.output("a.yson", text).batches;
    write_once(&folder.location("out.yson"), &schema("n:yson?"), &FileOptions::default(), &batches);
    assert_eq!(folder.text("out.yson"), text);
    for last in ["9007199254740993", "<unit=m>1.5"] {
        let text = format!("{}{{n={last}}};", format!("{{n=1.5}};{:1000}\n", "").repeat(70));
        assert_mentions(
            &setup.read(&folder.write("a.yson", text)).unwrap().rejects.concat(),
            &["line 71", "`n`"],
        );
    }
}
