//! Our readers against the crates that they stand in for, on random input.

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use fastrand::Rng;
use flow_core::time::parse_iso8601;
use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::{Value, json};

use super::fuzz::{damage, seeds};
use super::*;

fn random_text(rng: &mut Rng) -> String {
    let alphabet: Vec<_> = "aaaa1 ,;\t\"\"\\\n\r{]é😀\u{1}".chars().collect();
    let length = if rng.u8(..8) == 0 { rng.usize(..200) } else { rng.usize(..6) };
    (0..length).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

#[test]
fn csv_is_read_and_written_as_the_csv_crate_does() {
    let (folder, mut setup) = (TestFolder::new(), Setup::new("n:int64 a:utf8 b:utf8"));
    let rows_of = |text: &[u8], delimiter| -> Vec<_> {
        let records = ::csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text).into_records();
        records.map(|record| Vec::from_iter(&record.unwrap()).join("|")).collect()
    };
    for seed in seeds(100) {
        let mut rng = Rng::with_seed(seed);
        let delimiter = rng.choice(*b",;\t").unwrap();
        let mut writer = ::csv::WriterBuilder::new()
            .delimiter(delimiter)
            .quote_style(if rng.bool() { ::csv::QuoteStyle::Always } else { ::csv::QuoteStyle::Necessary })
            .terminator(if rng.bool() { ::csv::Terminator::CRLF } else { ::csv::Terminator::Any(b'\n') })
            .from_writer(Vec::new());
        writer.write_record(["n", "a", "b"]).unwrap();
        for n in 0..20 {
            writer.write_record([n.to_string(), random_text(&mut rng), random_text(&mut rng)]).unwrap();
        }
        let text = writer.into_inner().unwrap();
        setup.piece_bytes = rng.usize(1..500);
        let output = setup.read(&folder.write("in.csv", &text)).unwrap();
        assert_eq!((&output.rows, output.rejects), (&rows_of(&text, delimiter), vec![]), "seed {seed}");
        let written = folder.location("out.csv");
        write_once(&written, setup.schema.as_ref().unwrap(), &setup.options, &output.batches);
        assert_eq!(rows_of(folder.text("out.csv").as_bytes(), b','), output.rows, "seed {seed}");
    }
}

fn random_json(rng: &mut Rng, depth: usize) -> Value {
    match rng.usize(..3 + depth.min(1) * 2) {
        0 => json!([rng.bool(), null]),
        1 => rng.i64(..).into(),
        2 => random_text(rng).into(),
        3 => (0..rng.usize(..4)).map(|_| random_json(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..4)).map(|_| (random_text(rng), random_json(rng, depth - 1))).collect(),
    }
}

#[test]
fn json_that_serde_json_writes_is_read_exactly() {
    let (folder, mut setup) = (TestFolder::new(), Setup::new("s:utf8 n:int64 x:double any:json"));
    for seed in seeds(100) {
        let mut rng = Rng::with_seed(seed);
        let row = |_| {
            let (s, x) = (random_text(&mut rng), f64::from_bits(rng.u64(..0x7ff << 52)));
            json!({"s": s, "n": rng.i64(..), "x": x, "any": random_json(&mut rng, 3)})
        };
        let rows: Vec<_> = (0..20).map(row).collect();
        let text: String = match seed % 3 {
            0 => rows.iter().map(|row| format!("{row}\n")).collect(),
            1 => rows.iter().map(|row| format!("{row:#}\n")).collect(),
            _ => format!("{:#}", json!(rows)),
        };
        setup.piece_bytes = rng.usize(1..2000);
        let batches = setup.read(&folder.write("a.json", text)).unwrap().batches;
        let read = batches.iter().flat_map(|batch| {
            (0..batch.num_rows()).map(|row| {
                let text = |name: &str| batch[name].as_string::<i32>().value(row);
                let n = batch["n"].as_primitive::<arrow::datatypes::Int64Type>().value(row);
                let x = batch["x"].as_primitive::<Float64Type>().value(row);
                json!({"s": text("s"), "n": n, "x": x, "any": text("any").parse::<Value>().unwrap()})
            })
        });
        assert_eq!(read.collect::<Vec<_>>(), rows, "seed {seed}");
    }
}

#[test]
fn a_time_is_the_instant_that_jiff_reads() {
    let micros = |time: Timestamp| time.as_nanosecond().div_euclid(1000) as i64;
    for seed in seeds(5000) {
        let mut rng = Rng::with_seed(seed);
        let time = Timestamp::from_nanosecond(rng.i128(-3 * 10_i128.pow(20)..2 * 10_i128.pow(20))).unwrap();
        let text =
            time.display_with_offset(Offset::from_seconds(rng.i32(-1439..1440) * 60).unwrap()).to_string();
        assert_eq!(parse_iso8601(text.as_bytes()), Ok(micros(time)), "{text}");
        // Each accepts a few spellings that the other refuses, but they may never differ on what one means.
        let damaged = String::from_utf8_lossy(&damage(&mut rng, text.as_bytes())).into_owned();
        if let (Ok(ours), Ok(theirs)) = (parse_iso8601(damaged.as_bytes()), damaged.parse()) {
            assert_eq!(ours, micros(theirs), "{damaged}");
        }
    }
}
