//! The program, run on its sample data.

use std::process::Command;

#[test]
fn the_sample_data_gives_these_rows() {
    let arguments =
        "run --input hit=data/hit.csv --input action=data/action.csv --output joined_action=csv:-";
    let output =
        Command::new(env!("CARGO_BIN_EXE_wait-click-join")).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = [
        "hit_id,hit_time,is_click,show_time,click_time,hit_payload",
        "clicked,1000,true,1001,1006,/shoes",
        "shown,1002,false,1003,0,/hats",
        "clicked-too-late,1007,false,1008,0,/coats",
    ];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), expected);
}
