//! Every query on the sample data. The expected figures are DuckDB's, from `benches/nexmark/queries.sql`.

use std::process::{Command, Output};

use flow_test_worker::Comparison;

fn nexmark(arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nexmark"));
    command.args(arguments.split_whitespace()).output().unwrap()
}

/// Each query, its inputs, the count of its rows, and a column with its sum.
const ANSWERS: [(&str, &str, usize, &str, u64); 20] = [
    ("q0", "bid", 368, "price", 2_207_209_340),
    ("q1", "bid", 368, "price", 2_004_145_898),
    ("q2", "bid", 7, "price", 107_490_620),
    ("q3", "person auction", 5, "auction", 5_557),
    ("q4", "auction bid", 5, "avg_price", 100_265_872),
    ("q5", "bid", 29, "bids", 925),
    ("q7", "bid", 5, "price", 397_370_795),
    ("q8", "person auction", 2, "id", 2_006),
    ("q9", "auction bid", 21, "price", 460_069_877),
    ("q11", "bid", 25, "session_end", 42_603_840_288_750),
    ("q13", "bid /side", 368, "price", 2_207_209_340),
    ("q14", "bid", 107, "c_count", 274),
    ("q15", "bid", 2, "bidders_mid", 14),
    ("q16", "bid", 202, "auctions_high", 99),
    ("q17", "bid", 49, "avg_price", 214_542_250),
    ("q18", "bid", 82, "price", 458_343_638),
    ("q19", "bid", 183, "price", 1_717_621_076),
    ("q20", "auction bid", 50, "reserve", 585_224_245),
    ("q21", "bid", 349, "channel_id", 191_355_945_216),
    ("q22", "bid", 368, "price", 2_207_209_340),
];

#[test]
fn each_query_gives_the_rows_that_sql_does() {
    for (query, inputs, count, column, sum) in ANSWERS {
        let flag = |name: &str| format!(" --input {name}=data/{}.csv", name.trim_start_matches('/'));
        let inputs: String = inputs.split(' ').map(flag).collect();
        let run = nexmark(&format!("{query} run{inputs} --output answer=csv:- --fail-on-late --quiet"));
        assert_eq!(String::from_utf8_lossy(&run.stderr), "", "{query}");
        let text = String::from_utf8(run.stdout).unwrap();
        let mut rows = text.lines().map(|line| line.split(','));
        let at = rows.next().unwrap().position(|name| name == column).unwrap();
        let values: Vec<u64> = rows.map(|mut row| row.nth(at).unwrap().parse().unwrap()).collect();
        assert_eq!((values.len(), values.iter().sum()), (count, sum), "{query}");
    }
}

#[test]
fn the_first_argument_chooses_a_pipeline() {
    let help = String::from_utf8(nexmark("q3 --help").stdout).unwrap();
    assert!(help.contains("nexmark q3 run --input auction=auction.csv --input person=person.csv"), "{help}");
    for (arguments, status) in [("", 2), ("run", 2), ("q6 run", 2), ("--help", 0)] {
        let Output { status: ended, stdout, stderr } = nexmark(arguments);
        let text = String::from_utf8([stdout, stderr].concat()).unwrap();
        assert!(text.contains("as in `nexmark q0 --help`") && text.contains("q5, q7"), "{text}");
        assert_eq!(ended.code(), Some(status));
    }
}

#[test]
fn each_query_launches_with_flags_and_tells_its_companion_which_it_is() {
    for (query, inputs, ..) in ANSWERS {
        let inputs: String = inputs.split(' ').map(|name| format!(" --input {name}=//in{name}")).collect();
        // An answer that is a state stays in the pipeline's own tables.
        let output = if ["q4", "q18"].contains(&query) { "" } else { " --output answer=//answer" };
        let places = format!("--cluster c --path //app --pool p{inputs}{output}");
        let spec = nexmark(&format!("{query} spec {places}"));
        assert_eq!(String::from_utf8_lossy(&spec.stderr), "", "a launch would refuse {query}");
        assert!(String::from_utf8_lossy(&spec.stdout).contains(&format!("args = [\"{query}\"]")), "{query}");
    }
}

#[test]
fn a_cluster_gives_the_same_rows() {
    for (query, inputs, ..) in ANSWERS {
        println!("{query}");
        let mut comparison = Comparison::new(env!("CARGO_BIN_EXE_nexmark")).pipeline(query).seeds(2);
        for name in inputs.split(' ') {
            let rows = yson_rows(&format!("data/{}.csv", name.trim_start_matches('/')));
            comparison =
                comparison.input(name, rows.len() as u64, move |number, _| rows[number as usize].clone());
        }
        comparison.assert_same(&["answer"]);
    }
}

/// The sample data quotes no field.
fn yson_rows(path: &str) -> Vec<String> {
    let text = std::fs::read_to_string(path).unwrap();
    let (header, lines) = text.split_once('\n').unwrap();
    let cell = |(name, cell): (&str, &str)| match cell.parse::<u64>() {
        Ok(number) => format!("{name} = {number};"),
        Err(_) => format!("{name} = {cell:?};"),
    };
    lines.lines().map(|line| header.split(',').zip(line.split(',')).map(cell).collect()).collect()
}
