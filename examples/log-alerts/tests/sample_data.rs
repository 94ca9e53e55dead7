//! The program, run on its sample data.

use std::process::Command;

use flow_test_worker::Comparison;

/// The lines of the one output that these flags send to standard output.
fn lines(flags: &str) -> Vec<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_log-alerts"));
    let arguments = flags.split(' ').map(|word| word.replace("TEMP", env!("CARGO_TARGET_TMPDIR")));
    let output =
        command.args(["run", "--input", "log=lines:data/auth.log"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect()
}

#[test]
fn a_client_that_is_quiet_for_ten_minutes_starts_another_session() {
    let expected = [
        "client,first,last,lines,failures,logins",
        "203.0.113.7,2025-03-01T12:00:40Z,2025-03-01T12:01:25Z,7,6,0",
        "192.0.2.10,2025-03-01T12:00:04Z,2025-03-01T12:08:30Z,3,1,1",
        "192.0.2.10,2025-03-01T12:45:00Z,2025-03-01T12:45:00Z,1,0,1",
    ];
    assert_eq!(lines("--output session=csv:- --rejects TEMP/log-alerts-1.csv"), expected);
}

#[test]
fn five_failures_across_the_turn_of_a_minute_give_one_alert() {
    let expected = ["time,client", "2025-03-01T12:01:21Z,203.0.113.7"];
    assert_eq!(lines("--output alert=csv:- --rejects TEMP/log-alerts-2.csv"), expected);
}

#[test]
fn a_line_that_does_not_parse_is_rejected() {
    let rejects = lines("--output alert=TEMP/log-alerts-3.csv --rejects jsonl:-");
    assert!(
        matches!(&rejects[..], [only] if only.contains("does not start with a time") && only.contains("rotated"))
    );
}

#[test]
fn a_cluster_gives_the_same_rows() {
    Comparison::new(env!("CARGO_BIN_EXE_log-alerts"))
        .input("log", 60, |number, rng| {
            // After thirty lines comes a silence that ends every session.
            let (minute, second) = (number / 30 * 20, number % 30 + rng.u64(..5));
            let outcome = rng.choice(["Failed", "Failed", "Accepted"]).unwrap();
            let (time, client) = (format!("2025-03-01T12:{minute:02}:{second:02}Z"), rng.u8(..2));
            format!("line = \"{time} gate sshd[7]: {outcome} password for root from 192.0.2.{client}\"")
        })
        .empties("open_windows")
        .assert_same(&["session", "alert"]);
}
