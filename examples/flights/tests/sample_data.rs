//! The program, run on its sample data, which has the night on which New York went to summer time in 2025.

#[path = "../../../tests/support/printed_spec.rs"]
mod printed_spec;

use std::process::Command;

use flow_test_worker::Comparison;

const APP: &str = env!("CARGO_BIN_EXE_flights");
const RUN: &str = "run --input flight=data/flights.csv --input weather=data/weather.csv --output";

fn lines(output: &str) -> Vec<String> {
    let output = Command::new(APP).args(RUN.split(' ')).arg(format!("{output}=csv:-")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect()
}

#[test]
fn each_flight_has_the_latest_report_at_or_before_it() {
    let expected = [
        "time,origin,carrier,number,temp",
        "1741491600,JFK,QA,101,",
        "1741494600,LGA,QA,103,36.5",
        "1741496100,JFK,QB,202,35.1",
        "1741496400,JFK,QA,104,33.8",
        "1741497600,LGA,QC,305,",
        "1741579140,JFK,QB,206,33.8",
        "1741579200,JFK,QB,207,41.5",
    ];
    assert_eq!(lines("joined"), expected);
}

#[test]
fn days_follow_the_clock_of_new_york_and_leave_out_flights_with_no_delay() {
    let expected = [
        "start,origin,flights,total_delay",
        "2025-03-08T05:00:00Z,JFK,2,9",
        "2025-03-09T05:00:00Z,JFK,2,45",
        "2025-03-09T05:00:00Z,LGA,1,7",
        "2025-03-10T04:00:00Z,JFK,1,0",
    ];
    assert_eq!(lines("daily"), expected);
}

#[test]
fn a_flight_is_in_twelve_averages() {
    let lines = lines("average");
    let flights = lines[1..].iter().map(|line| line.split(',').nth(2).unwrap().parse::<u32>().unwrap());
    assert_eq!((&*lines[0], flights.sum::<u32>()), ("start,origin,flights,total_delay", 6 * 12));
    assert!(lines.contains(&"2025-03-09T02:15:00Z,JFK,3,49".to_owned()), "{lines:?}");
}

#[test]
fn the_printed_spec_makes_the_same_program() {
    printed_spec::check(APP, &format!("{RUN} joined=csv:-"), true);
}

/// The rows span the night on which New York's clocks go forward.
#[test]
fn a_cluster_gives_the_same_rows() {
    Comparison::new(APP)
        .input("flight", 90, |number, rng| {
            let time = 1_741_480_000 + 600 * (number + rng.u64(..6));
            let delay = if rng.u8(..8) == 0 { "#".to_owned() } else { rng.i64(-10..90).to_string() };
            format!(
                "time = {time}; origin = A{}; carrier = QA; number = {number}; delay = {delay}",
                rng.u8(..3)
            )
        })
        .input("weather", 30, |number, rng| {
            format!("time = {}; origin = A{}; temp = {number}.5", 1_741_480_000 + 1800 * number, rng.u8(..3))
        })
        .empties("flow_waiting_rows")
        .assert_same(&["joined", "average", "daily"]);
}
