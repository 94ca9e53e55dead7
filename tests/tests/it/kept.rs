//! Collections and expiry from the command line, and the state directory of format version 2.

use std::fs;

use crate::support::Sandbox;

const KEEPER: &str = env!("CARGO_BIN_EXE_keeper");
const RUN: &str =
    "run --input event=event.csv --output minutes=csv:minutes/ --output rows=csv:rows/ --state state";

fn with_events(rows: u64) -> Sandbox {
    let (sandbox, line) =
        (Sandbox::new(), |row| format!("{},{},{}\n", 1000 + row / 8 - row % 3, row % 2, row * 7 % 1000));
    sandbox.write("event.csv", "time,key,id\n".to_owned() + &(0..rows).map(line).collect::<String>());
    sandbox
}

/// The fixture was written by two runs with `--keep-open`, on 560 events and on 40 more. It has open windows, both
/// collections, values with a `ttl`, waiting rows, and patches. It is never made again.
#[test]
fn version_2_resumes() {
    let resumed = with_events(900);
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/state-v2")).unwrap() {
        let file = file.unwrap();
        resumed.write(&format!("state/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    let listing = resumed.run(KEEPER, "state state").exits(0).stdout;
    let listing = listing.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in [
        "windows open_windows 2 open tumbling 1m",
        "waiting flow_waiting_rows 40 rows",
        "map seen 312 entries under 2 keys; ttl 40s",
        "list recent 6 entries under 2 keys",
        "state first 2 keys ttl 10s",
    ] {
        assert!(listing.contains(line), "{listing}");
    }
    let first = resumed.run(KEEPER, "state state --output first=csv:-").exits(0).stdout;
    assert_eq!(first, "key,text,_written_at\n0,822,1068\n1,843,1068\n");
    resumed
        .run(KEEPER, &format!("{RUN} --workers 3"))
        .exits(0)
        .says("300 rows in, 344 out")
        .says("expired follow 662");

    // The fixture's runs have written what came before the watermark of 1069.
    let whole = with_events(900);
    whole.run(KEEPER, RUN).exits(0);
    let (all, later) = (whole.csv_rows("rows"), resumed.csv_rows("rows"));
    assert!(later.len() == 340 && later.iter().all(|row| all.contains(row)), "{later:?}");
    let mut minutes = whole.csv_rows("minutes");
    minutes.retain(|row| !row.contains(" 960 "));
    assert_eq!(resumed.csv_rows("minutes"), minutes);
}

#[test]
fn a_value_with_a_ttl_is_imported_with_its_time_and_a_collection_is_refused() {
    let sandbox = with_events(600);
    sandbox.run(KEEPER, &format!("{RUN} --keep-open")).exits(0);
    sandbox.write("table.csv", "key,text,_written_at\n7,soon,1065\n8,later,1080\n");
    sandbox.run(KEEPER, "state state --input seen=table.csv").exits(2).says("`seen` is a collection");
    sandbox.run(KEEPER, "state state --input first=table.csv").exits(0);
    sandbox.append("event.csv", "1085,0,1\n");
    let kept = sandbox.run(KEEPER, &format!("{RUN} --keep-open --output first=csv:-")).exits(0).stdout;
    assert_eq!(kept, "key,text,_written_at\n8,later,1080\n");
}

#[test]
fn a_plain_value_that_grows_large_gets_one_warning() {
    let sandbox = Sandbox::new();
    let run = |rows: &str, state: &str| {
        sandbox.write("event.csv", format!("time,key,id\n{rows}"));
        let arguments = format!("run --input event=event.csv --state {state} --checkpoint-interval 1ms");
        let output = sandbox.command(KEEPER, &arguments).env("HOARD", "").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr)
            .unwrap()
            .matches("a `MapState` or a `ListState` is written by entry")
            .count()
    };
    assert_eq!(run("1,1,1000000\n", "small"), 0);
    assert_eq!(run(&"1,1,600\n".repeat(6000), "large"), 1);
}
