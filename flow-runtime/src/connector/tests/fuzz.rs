//! Damaged files never panic, and read alike however they are cut. `FLOW_FUZZ_ROUNDS` makes the search longer.

use fastrand::Rng;
use serde_json::Value;

use super::tables::{COLUMNS, fixture};
use super::*;

const SAMPLES: [(&str, &str); 7] = [
    ("a.csv", "s, n, l\n\"a\", 1, \"[1,\n2]\"\nb, , []\n"),
    ("a.csv", "s,n,l\na,1,[1]\n\"b\"\"\n,\",2.0,\"[2,3]\"\n,,\n\"é\",-3,[]\n"),
    ("a.csv", "title\r\nS;N;L;x\r\n\"a\r\nb\";1;[1];\"\"\r\nc;NULL;;5\" disk\r\n"),
    (
        "a.jsonl",
        "{\"s\":\"a\",\"n\":1,\"l\":[1]}\n{\"s\":\"\\\"\\u00e9\",\"n\":2,\"l\":[2,3]}\n{\"n\":null,\"x\":{\"y\":[true]}}\n",
    ),
    ("a.json", "[\n {\"s\": \"a\", \"n\": 1e3},\n {\"s\": \"]\", \"l\": [1, 2]}\n]\n"),
    ("a.json", "{\n \"s\": \"a\",\n \"x\": [\n {\"n\": 1}\n ]\n}\n{\n \"n\": 2\n}\n"),
    ("a.yson", "{s=\"a\\\"\";n=1;l=[1;2]};\n<row_index=1>#;\n{s=\x01\x04b;;n=\x02\x04;x=<a=%true>1.5};\n"),
];

const FRAGMENTS: [&[u8]; 24] = [
    b"\"",
    b"\"\"",
    b",",
    b";",
    b"\n",
    b"\r",
    b"\r\n",
    b" ",
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b"\\",
    b"\\u",
    b"=",
    b"-",
    b"9999999999",
    b"e",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\0",
    b"\x01",
    b"\x1a",
];

pub(super) fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("FLOW_FUZZ_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

pub(super) fn damage(rng: &mut Rng, sample: &[u8]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.usize(1..5) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..12));
        match rng.u8(..6) {
            0 => drop(bytes.drain(start..end)),
            1 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
            2 => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte = rng.u8(..)),
            _ => drop(bytes.splice(start..start, FRAGMENTS[rng.usize(..FRAGMENTS.len())].iter().copied())),
        }
    }
    bytes
}

/// Shows the input of a round that panics.
struct InputReporter<'a>(u64, &'a [u8]);

impl Drop for InputReporter<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}: {}", self.0, self.1.escape_ascii());
        }
    }
}

#[test]
pub(super) fn damaged_text_reads_alike_however_it_is_cut() {
    let (folder, mut columns) = (TestFolder::new(), schema("s:utf8? n:int64?"));
    columns.columns.push(Column::new("l", optional(ColumnType::List(Box::new(ColumnType::Int8)))));
    for seed in seeds(400) {
        let mut rng = Rng::with_seed(seed);
        let (name, sample) = SAMPLES[rng.usize(..SAMPLES.len())];
        let bytes = damage(&mut rng, sample.as_bytes());
        let _reporter = InputReporter(seed, &bytes);
        let location = folder.write(name, &bytes);
        if let Err(message) = Setup::of(rng.bool().then(|| columns.clone())).read_every_way(&location) {
            assert_mentions(&message, &[name]);
        }
        folder.remove(name);
    }
}

#[test]
fn a_json_line_gives_what_another_parser_finds_in_it() {
    let sample = br#"{"s": "a\"\u00e9\ud83d\ude00 and more", "x": [1.5, {"y": null}], "n": -12345678901}"#;
    let folder = TestFolder::new();
    for seed in seeds(400) {
        let line = damage(&mut Rng::with_seed(seed), sample);
        let _reporter = InputReporter(seed, &line);
        let Ok(Value::Object(object)) = serde_json::from_slice(&line) else { continue };
        let (Some(Value::String(s)), Some(n)) = (object.get("s"), object.get("n").and_then(Value::as_i64))
        else {
            continue;
        };
        // The second is read by the path for objects that are laid out alike.
        let location = folder.write("a.jsonl", [&sample[..], b"\n", &line].concat());
        let output = Setup::new("s:utf8 n:int64").read(&location).unwrap();
        match &output.rejects[..] {
            [reject] => assert_mentions(reject, &["twice"]),
            _ => assert_eq!(output.rows[1..], [format!("{s}|{n}")]),
        }
        folder.remove("a.jsonl");
    }
}

#[test]
fn a_damaged_table_is_read_or_refused_by_name() {
    let folder = TestFolder::new();
    for seed in seeds(300) {
        let mut rng = Rng::with_seed(seed);
        let name =
            rng.choice(["none.parquet", "duckdb-v2.parquet", "pandas.feather", "polars.arrows"]).unwrap();
        let mut bytes = fs::read(fixture("same").join(name)).unwrap();
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        let _reporter = InputReporter(seed, name.as_bytes());
        if let Err(message) = Setup::new(COLUMNS).read(&folder.write(name, &bytes)) {
            assert_mentions(&message, &[name]);
        }
        folder.remove(name);
    }
}
