//! What all text formats share: line breaks, encodings, compression and limits.

use super::*;
use crate::format::MAX_ROW_BYTES;

const FILES: [(&str, &str); 4] = [
    ("a.csv", "word,n\ncafé,1\nb,2\n"),
    ("a.tsv", "word\tn\ncafé\t1\nb\t2\n"),
    ("a.jsonl", "{\"word\":\"café\",\"n\":1}\n{\"word\":\"b\",\"n\":2}\n"),
    ("a.yson", "{word=\"café\";n=1};\n{word=b;n=2};\n"),
];
const ROWS: [&str; 2] = ["café|1", "b|2"];

fn words() -> Setup {
    Setup::new("word:utf8 n:int64")
}

fn zstd(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

#[test]
fn line_breaks_marks_and_blank_lines_do_not_matter() {
    for (name, text) in FILES {
        for variant in [
            text.to_owned(),
            format!("\u{feff}{text}"),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            text.replace('\n', "\r\r\n"),
            text.trim_end().to_owned(),
            format!("\n\n{}", text.replace('\n', "\n\n  \n")),
        ] {
            assert_eq!(words().rows(name, &variant), ROWS, "{variant:?}");
        }
    }
}

#[test]
fn files_with_marks_can_be_concatenated() {
    for (name, text) in FILES {
        assert_eq!(words().rows(name, format!("\u{feff}{text}").repeat(2)), [ROWS, ROWS].concat(), "{name}");
    }
}

#[test]
fn utf16_is_recognised_with_or_without_a_mark() {
    for (name, text) in &FILES[..3] {
        for mark in ["", "\u{feff}"] {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<_> = format!("{mark}{text}").encode_utf16().flat_map(order).collect();
                assert_eq!(words().rows(name, &bytes), ROWS);
                assert_eq!(words().rows(name, gzip(&bytes)), ROWS);
            }
        }
    }
}

#[test]
fn another_encoding_is_named_and_then_read() {
    for (name, text) in &FILES[..3] {
        let bytes = encoding_rs::WINDOWS_1252.encode(text).0;
        assert_mentions(&words().reject(name, &bytes), &["column `word`", "caf\\xe9", "--encoding"]);
        let mut setup = words();
        setup.options.text.encoding = Some(encoding_rs::WINDOWS_1252);
        assert_eq!(setup.rows(name, &bytes), ROWS);
        assert_eq!(setup.rows(name, format!("\u{feff}{text}")), ROWS, "a mark wins over the option");
    }
}

#[test]
fn a_named_encoding_outranks_the_look_for_unmarked_utf_16() {
    let (mut setup, bytes) = (Setup::new("line:utf8"), b"a\0b\0");
    assert_eq!(setup.rows("a.lines", bytes), ["ab"]);
    setup.options.text.encoding = Some(encoding_rs::WINDOWS_1252);
    assert_eq!(setup.rows("a.lines", bytes), ["a\0b\0"]);
}

#[test]
fn compression_goes_by_content_and_may_have_several_members() {
    for (name, text) in FILES {
        let (start, end) = text.split_at(text.len() - 3);
        for packed in [
            gzip(text),
            [gzip(start), gzip(""), gzip(end)].concat(),
            zstd(text),
            [zstd(start), zstd(end)].concat(),
        ] {
            assert_eq!(words().rows(&format!("{name}.gz"), &packed), ROWS);
            assert_eq!(words().rows(name, &packed), ROWS);
        }
    }
}

#[test]
fn cut_or_damaged_compression_is_refused() {
    let text = FILES[0].1;
    for packed in [gzip(text), zstd(text)] {
        for length in 6..packed.len() {
            assert_mentions(&words().refusal("a.csv", &packed[..length]), &["a.csv", "incomplete"]);
        }
    }
    let mut packed = gzip(text);
    let checksum = packed.len() - 6;
    packed[checksum] ^= 1;
    assert_mentions(&words().refusal("a.csv", packed), &["a.csv", "damaged"]);
}

#[test]
fn other_kinds_of_file_are_named() {
    assert_mentions(&words().refusal("a.csv", b"PK\x03\x04\x14\0\0\0"), &["workbook"]);
    assert_mentions(&words().refusal("a.csv", b"PAR1\x15\x04\x15\0"), &["parquet:"]);
    assert_mentions(&words().refusal("a.parquet", FILES[0].1), &["not Parquet", "csv:"]);
    assert_mentions(&words().refusal("a.arrow", FILES[0].1), &["not Arrow"]);
}

#[test]
fn empty_files_have_no_rows() {
    for (name, _) in FILES {
        for content in [vec![], b"\n".to_vec(), "\u{feff}".into(), b" \r\n\r\n".to_vec(), gzip(""), zstd("")]
        {
            assert_eq!(words().rows(name, &content), [""; 0], "{name}: {content:?}");
        }
    }
    for (name, content) in [
        ("a.csv", "word,n"),
        ("a.csv", "word,n\n"),
        ("a.json", "[]"),
        ("a.json", "[\n]\n"),
        ("a.parquet", ""),
    ] {
        assert_eq!(words().rows(name, content), [""; 0]);
    }
}

#[test]
fn an_endless_row_is_refused_even_when_compressed() {
    let filler = zstd(&"x".repeat(1 << 20)).repeat((MAX_ROW_BYTES >> 20) * 64);
    for (name, start) in
        [("a.csv", "word,n\na,1\n\""), ("a.csv", ""), ("a.jsonl", "{\"word\":\""), ("a.yson", "{word=\"")]
    {
        let message = words().refusal(name, [zstd(start), filler.clone()].concat());
        assert_mentions(&message, &[name, "limit of 32 MiB"]);
    }
}

#[test]
fn batches_are_cut_by_bytes() {
    let text = format!("word,n\n{}", format!("{},1\n", "x".repeat(100_000)).repeat(50));
    let output =
        Setup { piece_bytes: 8 << 20, ..words() }.read(&TestFolder::new().write("a.csv", text)).unwrap();
    assert_eq!(output.rows.len(), 50);
    assert!(output.batches.iter().all(|batch| batch.num_rows() <= 11));
}

#[test]
fn a_bad_row_has_its_line_and_its_text() {
    for (name, text, line, raw) in [
        ("a.csv", "title\r\nword,n\r\n\"a\r\nb\",1\r\n\r\nc,x\r\nd,2\r\n", 6, "c,x"),
        ("a.csv", "word,n\r\"a\rb\",1\rc,x\rd,2\r", 4, "c,x"),
        (
            "a.jsonl",
            "{\"word\":\"a\",\"n\":1}\n\n{\"word\":\"c\",\"n\":\"x\"}\n{\"word\":\"d\",\"n\":2}",
            3,
            "{\"word\":\"c\",\"n\":\"x\"}",
        ),
        ("a.yson", "{word=a;\nn=1};\n{word=c;n=x};\n{word=d;n=2}", 3, "{word=c;n=x};"),
    ] {
        let output = words().output(name, text);
        assert_eq!((output.rows.len(), output.rows[1].as_str()), (2, "d|2"));
        assert_mentions(
            &output.rejects[0],
            &[&format!("{name}, line {line}: column `n`: expected int64"), "\"x\""],
        );
        assert_eq!(output.raw_rejects, [raw.as_bytes()]);
    }
}

#[test]
fn good_rows_know_their_lines_among_bad_ones() {
    let folder = TestFolder::new();
    let mut run =
        words().start(&[folder.write("a.csv", "word,n\nbad\na,1\nb,x\nc,3\n")], &Vec::new()).unwrap();
    run.drain().unwrap();
    let [(_, Decoded { rejects, origin, .. })] = &run.decoded[..] else { panic!("expected one batch") };
    assert_eq!(rejects.iter().map(|reject| reject.before_row).collect::<Vec<_>>(), [0, 1]);
    assert!(origin.locate(1).to_string().ends_with("a.csv, line 5"));
    assert_eq!(origin.raw(1).unwrap(), b"c,3");
}

#[test]
fn every_line_of_plain_text_is_a_row() {
    let text = "\u{feff}line\r\n\na, \"b\"\t\\N\rline\n \nlast";
    let expected = ["line", "", "a, \"b\"\t\\N", "line", " ", "last"];
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for setup in [Setup::of(None), Setup::new("line:utf8"), Setup::new("Line:utf8? host:utf8=")] {
        for content in [text.as_bytes().to_vec(), gzip(text), utf16.clone()] {
            let folder = TestFolder::new();
            folder.write("auth.log", content);
            assert_eq!(setup.read_every_way(&folder.location("lines:auth.log")).unwrap().rows, expected);
        }
    }
    assert_mentions(&Setup::of(None).reject("a.lines", b"a\n\xff\n"), &["line 2", "--encoding"]);
    assert_mentions(&Setup::new("text:utf8").refusal("a.lines", "a\n"), &["`text`", "\"line\""]);
}

#[test]
fn a_line_of_plain_text_waits_for_its_whole_line_break() {
    let (folder, setup, mut positions) =
        (TestFolder::new(), Setup::of(None).in_mode(Mode::KeepOpen), Vec::new());
    for (added, expected) in [("first\nsec", &["first"][..]), ("ond\r", &[]), ("\n\n", &["second", ""])] {
        folder.append("a.log", added);
        assert_eq!(setup.resume(&folder.location("lines:a.log"), &mut positions).unwrap().rows, expected);
    }
}

#[test]
fn a_file_with_no_known_extension_gets_a_fitting_hint() {
    for (name, content, prefix) in [
        ("auth.log", "a", "as in lines:"),
        ("auth.log.2.gz", "a", "as in lines:"),
        ("NOTES.TXT", "a", "as in lines:"),
        ("20240301_00001_abcde", "PAR1", "as in parquet:"),
        ("export", "a", "as in csv:"),
    ] {
        assert_mentions(&Setup::of(None).refusal(name, content), &[prefix]);
    }
}

#[test]
fn only_one_column_of_text_without_line_breaks_is_written_as_lines() {
    let (folder, options, columns) = (TestFolder::new(), FileOptions::default(), schema("a:utf8?"));
    let batches = |text| Setup::of(Some(columns.clone())).output("a.jsonl", text).batches;
    let location = folder.location("lines:out.txt");
    write_once(&location, &columns, &options, &batches(r#"{"a":"x, \"y\""} {"a":""}"#));
    assert_eq!(folder.text("out.txt"), "x, \"y\"\n\n");
    for (row, reason) in [(r#"{"a":"x\ny"}"#, "line break"), ("{}", "`a` is null")] {
        let encoder = sink(&location, &columns, &options, Delivery::Once).unwrap().encoder();
        assert_mentions(&encoder.encode(&batches(row)).err().unwrap().to_string(), &[reason]);
    }
    for columns in ["a:int64", "a:utf8 b:utf8"] {
        assert_mentions(
            &sink(&location, &schema(columns), &options, Delivery::Once).err().unwrap(),
            &["one column"],
        );
    }
}
