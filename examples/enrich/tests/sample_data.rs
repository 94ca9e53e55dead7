//! The program, run on its sample data.

use std::process::Command;

#[test]
fn the_sample_data_gives_these_rows() {
    let arguments =
        "run --input event=data/event.csv --input /reference=data/reference.csv --output enriched=csv:-";
    let output = Command::new(env!("CARGO_BIN_EXE_enrich")).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = ["key,name", "1,apple", "2,pear", "1,apple"];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), expected);
}
