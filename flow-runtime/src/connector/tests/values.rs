//! The spellings of values, which CSV and JSON share.

use super::*;

/// The value as a CSV field and as a JSON string.
fn files(text: &str) -> [(&'static str, String); 2] {
    [("a.csv", format!("k;v\nx;{text}\n")), ("a.jsonl", format!("{{\"k\":\"x\",\"v\":\"{text}\"}}\n"))]
}

#[track_caller]
fn assert_reads(ty: &str, texts: &[&str], expected: &str) {
    for (name, content) in texts.iter().flat_map(|text| files(text)) {
        let rows = Setup::new(&format!("k:utf8 v:{ty}")).rows(name, &content);
        assert_eq!(rows, [format!("x|{expected}")], "{content}");
    }
}

#[track_caller]
fn assert_refuses(ty: &str, texts: &[&str], reason: &str) {
    for (name, content) in texts.iter().flat_map(|text| files(text)) {
        assert_mentions(
            &Setup::new(&format!("k:utf8 v:{ty}")).reject(name, content),
            &["column `v`: expected", reason],
        );
    }
}

#[test]
fn booleans() {
    assert_reads("bool", &["true", "TRUE", "True", "1", "yes", "Y", "t", " true "], "true");
    assert_reads("bool", &["false", "FALSE", "0", "no", "N", "f"], "false");
    assert_refuses("bool", &["2", "maybe", "ttrue", "xalse"], "true or false");
}

#[test]
fn integers_are_exact() {
    assert_reads(
        "int64",
        &["1000", "+1000", "1000.0", "1e3", "1.0E+3", " 1000", "01000", "10000e-1"],
        "1000",
    );
    assert_reads("int64", &["-9223372036854775808"], "-9223372036854775808");
    assert_reads("int64", &["9007199254740993", "9007199254740993.0"], "9007199254740993");
    assert_reads("uint64", &["18446744073709551615"], "18446744073709551615");
    assert_reads("uint8", &["255"], "255");
    assert_refuses("int64", &["1.5", "1e-1"], "not a whole number");
    assert_refuses("int64", &["9223372036854775808", "1e19", "1e999999"], "out of range");
    assert_refuses("uint64", &["-1", "18446744073709551616"], "out of range");
    assert_refuses("int8", &["128", "-129"], "out of range");
    assert_refuses("int64", &["12345678x", "1234567:", "0x10", "1 000", "."], "found");
}

#[test]
fn floats() {
    assert_reads("double", &["1.5", "15e-1", " +1.50 "], "1.5");
    assert_reads("double", &["NaN", "nan"], "NaN");
    assert_reads("double", &["-inf", "-Infinity"], "-inf");
    assert_refuses("float", &["1e39"], "out of range");
}

#[test]
fn a_comma_in_a_number_is_never_guessed() {
    let mut setup = Setup::new("k:utf8 v:double");
    assert_mentions(&setup.reject("a.csv", "k;v\nx;1,234\n"), &["--decimal-comma"]);
    setup.options.text.decimal_comma = true;
    assert_eq!(setup.rows("a.csv", "k;v\na,b;1,234\n"), ["a,b|1.234"]);
    assert_mentions(&setup.reject("a.csv", "k;v\nx;1.234\n"), &["no point"]);
}

#[test]
fn nulls_are_spelled_many_ways_but_not_in_text() {
    let spellings = ["", "null", "NULL", "NA", "N/A", "#N/A", "None", "<NA>", "NaT", "nil"];
    for ty in ["int64?", "double?", "bool?", "time?", "uuid?"] {
        assert_reads(ty, &spellings, "∅");
    }
    assert_reads("int64?", &["NaN"], "∅");
    assert_eq!(Setup::new("k:utf8 v:int64?").rows("a.tsv", "k\tv\nx\t\\N\n"), ["x|∅"]);
    assert_refuses("int64", &spellings, "Option");
    spellings[1..].iter().for_each(|text| assert_reads("utf8?", &[text], text));
}

#[test]
fn times() {
    let spellings = [
        "1700000000",
        "1700000000.0",
        "1.7e9",
        "2023-11-14T22:13:20Z",
        "2023-11-14 22:13:20",
        "2023-11-14T22:13:20.999Z",
        "2023-11-15T01:13:20+03:00",
        "2023-11-14 22:13:20+00",
        "2023-11-14 22:13:20 UTC",
    ];
    assert_reads("time", &spellings, "1700000000");
    assert_reads("time", &["2023-11-14"], "1699920000");
    assert_refuses("time", &["1700000000000"], "milliseconds");
    assert_refuses("time", &["1700000000000000"], "microseconds");
    assert_refuses("time", &["01/02/2024", "01.02.2024 10:00"], "month");
    assert_refuses("time", &["-1", "1969-12-31T23:59:59Z"], "before 1970");
    assert_refuses("time", &["2023-02-30"], "2023-02-30");
    assert_reads("date", &["2023-11-14", "19675"], "2023-11-14");
    assert_refuses("date", &["2023-11-14 10:00:00"], "time of day");
}

#[test]
fn json_numbers_keep_all_their_bits() {
    let text = r#"{"a":18446744073709551615,"b":-9223372036854775808,"c":12345678901234567890123,"d":1}"#;
    let rows = Setup::new("a:uint64 b:int64 c:utf8 d:bool").rows("a.jsonl", text);
    assert_eq!(rows, ["18446744073709551615|-9223372036854775808|12345678901234567890123|true"]);
}

#[test]
fn a_unix_time_drops_its_fraction() {
    assert_reads("time", &["1709296200.123", "1709296200.99999999999999999", "1.7092962005e9"], "1709296200");
    assert_reads("time", &["0.5", "1e-9"], "0");
    assert_reads("datetime", &["1709296200.9"], "2024-03-01T12:30:00");
    assert_refuses("time", &["45352.520833"], "spreadsheet");
    assert_refuses("time", &["-0.5"], "before 1970");
    assert_refuses("time", &["1709296200123.5"], "milliseconds");
}

#[test]
fn the_digits_of_a_date_are_never_taken_as_a_count() {
    assert_refuses("time", &["20240301", "19991231", "20240301.0"], "looks like a date");
    assert_refuses("datetime", &["20240301"], "looks like a date");
    assert_refuses("timestamp", &["20240301123000"], "looks like a date");
    assert_reads("time", &["20240332"], "20240332");
    assert_reads("int64", &["20240301"], "20240301");
}
