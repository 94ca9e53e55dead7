//! CSV and TSV as programs and people write them.

use super::*;
use crate::format::{CsvEscape, CsvQuote};

fn hits() -> Setup {
    Setup::new("hit_id:utf8 hit_time:time")
}

#[test]
fn layouts_give_the_same_rows() {
    for text in [
        "hit_id,hit_time\na,1\nb,2\n",
        "hit_id;hit_time\na;1\nb;2\n",
        "hit_id\thit_time\na\t1\nb\t2\n",
        "hit_id|hit_time\na|1\nb|2\n",
        "sep=;\nhit_id;hit_time\na;1\nb;2\n",
        "sep=:\r\nhit_id:hit_time\r\na:1\r\nb:2\r\n",
        "Hits of May, by day\nExported on Monday;;\n\nhit_id,hit_time\na,1\nb,2\n",
        "# the 5\" \"report\nhit_id,hit_time\na,1\nb,2\n",
        "\"hit_id\",\"hit_time\"\n\"a\",\"1\"\n\"b\",\"2\"\n",
        "hit_id,hit_time,\na,1,\nb,2,\n",
        "hit_id,hit_time\na,1,\nb,2,,\n",
        "hit_id,hit_time,,\na,1\nb,2\n",
        "Hit Time, HIT-ID \n1,a\n 2 ,b\n",
        "hitId,HitTime\na,1\nb,2\n",
        ",hit_id,\"note, long\",hit_time\n0,a,\"x\ny\",1\n1,b,,2\n",
        "hit_id,hit_time\na,1\nhit_id,hit_time\nb,2\n",
        "hit_id,hit_time\na,1\n\"hit_id\",\"hit_time\"\r\nb,2\n",
        "sep=;\nhit_id;hit_time\na;1\nsep=;\nhit_id;hit_time\nb;2\n",
        "hit_id,hit_time\na,1\n,\nb,2\n,\n\x1a",
        "hit_id,Hit ID,hit_time\na,x,1\nb,y,2\n",
    ] {
        assert_eq!(hits().rows("a.csv", text), ["a|1", "b|2"], "{text:?}");
        assert_eq!(hits().rows("a.tsv", text), ["a|1", "b|2"], "{text:?}");
    }
}

#[test]
fn text_is_never_trimmed_or_retyped() {
    let text = "hit_id,hit_time\n a ,1\n007,1\nNULL,1\n1e3,1\n5\" disk,1\n\"x\"\"y,\r\nz\",1\n=A1,1\n#a,1\n";
    let expected =
        [" a ", "007", "NULL", "1e3", "5\" disk", "x\"y,\r\nz", "=A1", "#a"].map(|id| format!("{id}|1"));
    assert_eq!(hits().rows("a.csv", text), expected);
}

#[test]
fn a_space_at_every_separator_of_header_and_row_is_part_of_it() {
    let setup = Setup::new("a:utf8 b:utf8? c:utf8");
    let text = "a, \"b\", c\n x, \"y,\nz\",  two\nx, , z\nx,y, kept\n";
    assert_eq!(setup.rows("a.csv", text), [" x|y,\nz| two", "x|∅|z", "x|y| kept"]);
    assert_eq!(setup.rows("a.csv", "a | b | c\nx | \"y\" | z \n"), ["x|y|z "]);
    assert_eq!(setup.rows("a.csv", "a,b,c\nx, y, \"z\"\n"), ["x| y| \"z\""]);
}

#[test]
fn an_empty_field_is_null_and_empty_quotes_are_text() {
    assert_eq!(
        Setup::new("a:utf8? b:utf8 n:int64").rows("a.csv", "a,b,n\n,,1\n\"\",\"\",2\n"),
        ["∅||1", "||2"]
    );
}

#[test]
fn a_list_of_words_keeps_a_word_like_its_header() {
    assert_eq!(Setup::new("word:utf8").rows("a.csv", "word\na\nword\n \n\nb\n"), ["a", "word", " ", "b"]);
}

#[test]
fn a_missing_column_is_named_with_those_that_are_there() {
    assert_mentions(
        &hits().refusal("a.csv", "hit_id,when\na,1\n"),
        &["a.csv", "`hit_time`", "\"when\"", "rename"],
    );
    assert_mentions(&hits().refusal("a.csv", "a,1\nb,2\n"), &["no header"]);
    assert_mentions(&hits().refusal("a.csv", "hit_id,hit_time,hit_id\na,1,b\n"), &["both", "`hit_id`"]);
}

#[test]
fn a_column_with_a_default_may_be_missing() {
    assert_eq!(Setup::new("a:utf8 n:int64=").rows("a.csv", "a,b\nx,y\n"), ["x"]);
}

#[test]
fn an_unusual_separator_takes_an_option() {
    let text = "hit_id^hit_time\na,b^1\n";
    assert_mentions(&hits().refusal("a.csv", "hit_id^hit_time\na^1\n"), &["--delimiter"]);
    let mut setup = hits();
    setup.options.text.delimiter = Some(b'^');
    assert_eq!(setup.rows("a.csv", text), ["a,b|1"]);
}

#[test]
fn a_malformed_record_costs_only_itself() {
    for (record, reason) in [
        ("x", "expected 2 fields, as in the header, found 1"),
        ("x,y,1", "put quotes around"),
        ("\"x\"y,1", "text follows a closing quote"),
        ("\"x,1", "never closed"),
    ] {
        let output = hits().output("a.csv", format!("hit_id,hit_time\na,1\n{record}\nb,2\n"));
        assert_eq!(output.rows, ["a|1", "b|2"]);
        assert_mentions(&output.rejects.concat(), &["line 3", reason]);
    }
}

#[test]
fn a_stray_quote_does_not_swallow_the_rows_up_to_the_next_one() {
    let output = hits().output("a.csv", "hit_id,hit_time\n\"x,1\na,1\n\"b\",2\nc,3\n");
    assert_eq!(output.rows, ["a|1", "b|2", "c|3"]);
    assert_eq!(output.raw_rejects, [b"\"x,1"]);
}

#[test]
fn rows_above_the_header_are_not_taken_for_titles() {
    let sorted = "a,1\nhit_id,hit_time\nz,2\n";
    assert_mentions(&hits().refusal("a.csv", sorted), &["\"a,1\" stands above the header"]);
    assert_eq!(Setup::new("a:utf8 b:utf8").rows("a.csv", "Report,\na,b\nx,y\n"), ["x|y"]);
}

#[test]
fn a_second_header_in_another_order_is_refused() {
    let message = Setup::new("a:utf8 b:utf8").refusal("a.csv", "a,b\n1,2\nb,a\n2,1\n");
    assert_mentions(&message, &["a.csv, line 3", "another order"]);
}

#[test]
fn without_a_schema_every_column_is_text() {
    let output = Setup::of(None).output("a.csv", ";id;n\n0;007;\n");
    assert_eq!(output.rows, ["0|007|∅"]);
    let names: Vec<_> =
        output.batches[0].schema().fields().iter().map(|field| field.name().clone()).collect();
    assert_eq!(names, ["column0", "id", "n"]);
}

#[test]
fn too_many_columns_are_refused() {
    let header = format!("hit_id,hit_time{}\n", ",x".repeat(40_000));
    assert_mentions(&hits().refusal("a.csv", header), &["limit of 32768"]);
}

#[test]
fn formulas_are_written_exactly_unless_asked_otherwise() {
    let (folder, columns) = (TestFolder::new(), schema("a:utf8 n:int64"));
    let batches = Setup::of(Some(columns.clone())).output("a.csv", "a,n\n=1+1,-1\n@x,2\nplain,3\n").batches;
    let mut options = FileOptions::default();
    write_once(&folder.location("exact.csv"), &columns, &options, &batches);
    assert_eq!(folder.text("exact.csv"), "a,n\n=1+1,-1\n@x,2\nplain,3\n");
    (options.text.spreadsheet_safe, options.text.output_delimiter) = (true, Some(b';'));
    write_once(&folder.location("safe.csv"), &columns, &options, &batches);
    assert_eq!(folder.text("safe.csv"), "a;n\n\"'=1+1\";-1\n\"'@x\";2\nplain;3\n");
}

fn names(output: &ReadOutput) -> Vec<String> {
    output.batches[0].schema().fields().iter().map(|field| field.name().clone()).collect()
}

#[test]
fn without_a_schema_the_padding_of_a_separator_is_in_no_name() {
    for text in ["a, b, c\n1, 2, 3\n", "a | b | c\n1 | 2 | 3\n"] {
        let output = Setup::of(None).output("a.csv", text);
        assert_eq!((names(&output).join("|"), output.rows.concat()), ("a|b|c".into(), "1|2|3".into()));
    }
    assert_eq!(names(&Setup::of(None).output("a.csv", "a, b,c\n1,2,3\n")), ["a", " b", "c"]);
    assert_eq!(Setup::of(None).rows("a.csv", ",id\n0,x\n,id\n0,y\n"), ["0|x", "0|y"]);
}

#[test]
fn each_skipped_line_is_counted_once_however_the_rows_are_taken() {
    let folder = TestFolder::new();
    let location = folder.write("a.csv", "hit_id,hit_time\n,\na,1\nhit_id,hit_time\n\nb,2\nc,3\n,\n\n");
    for piece_bytes in [1, 9, 1 << 20] {
        let mut run =
            Setup { piece_bytes, ..hits() }.start(std::slice::from_ref(&location), &Vec::new()).unwrap();
        assert_eq!(run.drain().unwrap().rows, ["a|1", "b|2", "c|3"]);
        let (mut at_once, mut row_by_row) = (0, 0);
        for (_, Decoded { batch, origin, .. }) in &run.decoded {
            let rows = batch.num_rows();
            at_once += origin.skipped_lines(0..rows);
            row_by_row +=
                (0..rows.max(1)).map(|row| origin.skipped_lines(row..rows.min(row + 1))).sum::<u64>();
        }
        assert_eq!((at_once, row_by_row), (5, 5), "pieces of {piece_bytes} bytes");
    }
}

#[test]
fn a_null_that_has_its_line_to_itself_is_quoted_unless_it_is_text() {
    for (columns, expected) in [("a:int64?", "a\n1\n\"\"\n3\n"), ("a:utf8?", "a\n1\n\n3\n")] {
        let (folder, setup) = (TestFolder::new(), Setup::new(columns));
        let batches = setup.output("a.csv", "a\n1\n\n3\n").batches;
        write_once(&folder.location("a.csv"), &schema(columns), &FileOptions::default(), &batches);
        assert_eq!(folder.text("a.csv"), expected);
        assert_eq!(setup.rows("a.csv", expected), ["1", "∅", "3"]);
    }
}

fn in_dialect(quote: CsvQuote, escape: CsvEscape) -> Setup {
    let mut setup = Setup::new("a:utf8? n:int64?");
    (setup.options.text.quote, setup.options.text.escape) = (quote, escape);
    setup
}

#[test]
fn without_quoting_a_quote_is_an_ordinary_character() {
    let text = "a\tn\n\"Big\t1\nC:\\new\t2\n12 inch\"\t3\n\"\"\t4\n\t5\n";
    let rows = in_dialect(CsvQuote::None, CsvEscape::None).rows("a.tsv", text);
    assert_eq!(rows, ["\"Big|1", "C:\\new|2", "12 inch\"|3", "\"\"|4", "∅|5"]);
}

#[test]
fn the_text_exports_of_databases_are_read() {
    let setup = in_dialect(CsvQuote::None, CsvEscape::Backslash);
    for (field, value) in [
        (r"\N", "∅"),
        (r"\\N", r"\N"),
        ("", ""),
        ("\"x", "\"x"),
        (r"\b\f\n\r\t\v\\", "\x08\x0c\n\r\t\x0b\\"),
        (r"\101\x42\303\251", "ABé"),
        (r"it\'s \012\Z", "it's \x0012\x1a"),
        ("x\\\ty\r\\\nz", "x\ty\r\nz"),
    ] {
        let text = format!("a\tn\n{field}\t\\N\nlast\t2\r\n\\.\n");
        assert_eq!(setup.rows("a.tsv", text), [format!("{value}|∅"), "last|2".to_owned()], "{field}");
    }
    assert_eq!(setup.rows("a.csv", "a,n\nx\\,y,1\n"), ["x,y|1"]);
    assert_mentions(&setup.reject("a.tsv", "n\ta\n1\tx\\"), &["line 2", "ends in a backslash"]);
}

#[test]
fn spark_escapes_only_inside_quotes() {
    let setup = in_dialect(CsvQuote::Double, CsvEscape::Backslash);
    let text = "a,n\n\"say \\\"hi\\\", \\\\\",1\nC:\\new\\,2\n\"\",3\n,4\n\\N,5\n\"x\"\"\ny\",6\n";
    assert_eq!(
        setup.rows("a.csv", text),
        ["say \"hi\", \\|1", "C:\\new\\|2", "|3", "∅|4", "∅|5", "x\"\ny|6"]
    );
    let output = setup.output("a.csv", "a,n\n\"stray,1\nb,2\n\"c\",3\n");
    assert_eq!(
        (output.rows, output.raw_rejects),
        (vec!["b|2".to_owned(), "c|3".to_owned()], vec![b"\"stray,1".to_vec()])
    );
    let plain = in_dialect(CsvQuote::Double, CsvEscape::None);
    assert_mentions(&plain.reject("a.csv", "a,n\n\"say \\\"hi\\\"\",1\n"), &["--escape backslash"]);
}

#[test]
fn any_text_survives_the_escapes_of_a_database() {
    let (mut rng, parts) =
        (fastrand::Rng::with_seed(1), ["a", "N", "\\", "\t", "\n", "\r", "\"", ",", ".", " ", "é"]);
    let values: Vec<String> =
        (0..150).map(|_| (0..rng.usize(..5)).map(|_| parts[rng.usize(..parts.len())]).collect()).collect();
    let line =
        |value: &String| value.replace('\\', "\\\\").replace('\t', "\\\t").replace('\n', "\\\n") + "\t1\n";
    let text = format!("a\tn\n{}", values.iter().map(line).collect::<String>());
    let expected: Vec<_> = values.iter().map(|value| format!("{value}|1")).collect();
    assert_eq!(in_dialect(CsvQuote::None, CsvEscape::Backslash).rows("a.tsv", text), expected);
}
