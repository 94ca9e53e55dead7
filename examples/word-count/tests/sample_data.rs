//! The program, run on its sample data.

use std::process::Command;

#[test]
fn the_sample_data_gives_these_rows() {
    let arguments = "run --input words=data/words.csv --output word-state=csv:-";
    let output = Command::new(env!("CARGO_BIN_EXE_word-count")).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = ["word,count", "be,2", "not,1", "or,1", "to,2"];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), expected);
}
