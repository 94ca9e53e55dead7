//! The program, run on its sample data.

use std::process::Command;

#[test]
fn the_sample_data_gives_these_rows() {
    let arguments = "run --input hit_queue=data/hit_queue.jsonl --output hit=csv:-";
    let output = Command::new(env!("CARGO_BIN_EXE_hit-filter")).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = ["hit_id,hit_time,hit_payload", "hit-1,10,/shoes", "hit-2,20,/hats"];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), expected);
}
