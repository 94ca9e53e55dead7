//! The program, run on its sample data.

use std::process::Command;

use flow_test_worker::Comparison;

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

#[test]
fn a_cluster_gives_the_same_rows() {
    // Some hits have no action, and some actions repeat, come too late, or have no hit.
    let hit = |number: u64| format!("hit_id = h{number}; hit_time = {}", 1000 + number / 4);
    Comparison::new(env!("CARGO_BIN_EXE_wait-click-join"))
        .input("hit", 150, move |number, rng| {
            format!("{}; hit_payload = p{number}", hit(number + rng.u64(..3)))
        })
        .input("action", 300, move |number, rng| {
            let (time, is_click) = (1012 + number / 8 - rng.u64(..4), rng.u8(..3) == 0);
            format!("{}; is_click = %{is_click}; action_time = {time}", hit(number / 2 + rng.u64(..24)))
        })
        .empties("/join-state")
        .assert_same(&["joined_action"]);
}
