//! Plays a YTsaurus Flow cluster for a program's binary, and compares its rows with those of `run`.
//!
//! It takes the config that a launch would hand over, reads it with code of its own, and calls the binary over gRPC. It
//! refuses what upstream's worker refuses, and uses every freedom that the protocol leaves: partitions, batches and
//! watermarks are random, requests and timers come twice, and the companion is killed.

mod app;
mod cluster;
mod companion;
mod computation;
mod effects;
mod job;
#[path = "../../../flow-runtime/src/companion/tests/protocol.rs"]
#[expect(missing_docs, reason = "the messages are described in `companion.proto`")]
pub mod protocol;
mod rows;
mod rules;
mod states;
mod timers;
mod watermarks;

use std::collections::BTreeMap;

use fastrand::Rng;
pub use flow_runtime::__private::core::yson::{self, Node};

use self::app::Program;
use self::cluster::Cluster;

/// Rows as YSON maps, by the name of their input or output.
type NamedRows = BTreeMap<String, Vec<Node>>;
type MakeRow = Box<dyn Fn(u64, &mut Rng) -> String>;

/// A program with random inputs.
pub struct Comparison {
    program: Program,
    seeds: u64,
    inputs: Vec<(String, u64, MakeRow)>,
    emptied: Vec<String>,
    edit: Box<dyn Fn(&mut Node)>,
}

impl Comparison {
    /// `binary` is the program's path.
    pub fn new(binary: &str) -> Self {
        Self {
            program: Program::new(binary),
            seeds: 3,
            inputs: Vec::new(),
            emptied: Vec::new(),
            edit: Box::new(|_| ()),
        }
    }

    /// Chooses among the pipelines of a program that has several. The companion learns of it only through the config.
    pub fn pipeline(mut self, name: &str) -> Self {
        self.program.pipeline = Some(name.to_owned());
        self
    }

    /// Sets the number of runs, unless the variable `FLOW_FUZZ_ROUNDS` does.
    pub fn seeds(self, seeds: u64) -> Self {
        Self { seeds, ..self }
    }

    /// Gives every command of the program these arguments, such as `--config FILE`.
    pub fn arguments(mut self, arguments: &str) -> Self {
        self.program.arguments.extend(arguments.split_whitespace().map(str::to_owned));
        self
    }

    /// Sets a variable for every process of the program.
    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.program.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Fills an input or a joined table, named as in `--input`. Given a row's number, `row` writes the inside of a YSON
    /// map. No row may be late, since a cluster and `run` need not agree on which rows are.
    pub fn input(mut self, name: &str, rows: u64, row: impl Fn(u64, &mut Rng) -> String + 'static) -> Self {
        self.inputs.push((name.to_owned(), rows, Box::new(row)));
        self
    }

    /// Also checks that the cluster is left with no value of this state.
    pub fn empties(mut self, state: &str) -> Self {
        self.emptied.push(state.to_owned());
        self
    }

    /// Changes the config on its way to the cluster, to show that a mistake there is caught.
    pub fn edit_config(mut self, edit: impl Fn(&mut Node) + 'static) -> Self {
        self.edit = Box::new(edit);
        self
    }

    /// Panics unless, for several seeds, these streams and states have the same rows on the cluster as under `run`.
    pub fn assert_same(self, outputs: &[&str]) {
        let mut config = self.program.config();
        (self.edit)(&mut config);
        let seeds = std::env::var("FLOW_FUZZ_ROUNDS").map_or(self.seeds, |seeds| seeds.parse().unwrap());
        for seed in 0..seeds {
            println!("seed {seed}");
            let mut rng = Rng::with_seed(seed);
            let mut inputs = NamedRows::new();
            for (name, rows, row) in &self.inputs {
                let rows =
                    (0..*rows).map(|number| protocol::parse(&format!("{{{}}}", row(number, &mut rng))));
                inputs.insert(name.clone(), rows.collect());
            }
            let found = Cluster::run(&self.program, &config, &inputs, rng);
            for (name, expected) in self.program.run(&inputs, outputs) {
                assert!(!expected.is_empty(), "`run` gives no row of `{name}`, so nothing is compared");
                assert_same_rows(&name, &expected, &found[&name]);
            }
            for state in &self.emptied {
                assert_same_rows(state, &[], &found[state]);
            }
        }
    }
}

fn assert_same_rows(name: &str, expected: &[Node], found: &[Node]) {
    let mut surplus = BTreeMap::<_, i64>::new();
    for (rows, step) in [(expected, -1), (found, 1)] {
        for row in rows {
            let cells = row.as_map().unwrap().entries.iter().filter(|cell| !cell.node.is_entity());
            let cells: BTreeMap<_, _> = cells.map(|cell| (cell.key.clone(), cell.node.clone())).collect();
            *surplus.entry(yson::to_text(&Node::map(cells))).or_default() += step;
        }
    }
    let different = surplus.iter().filter(|(_, count)| **count != 0);
    let lines: Vec<_> = different.take(20).map(|(row, count)| format!("{count:+} {row}")).collect();
    assert!(
        lines.is_empty(),
        "the cluster has more or fewer of these rows of `{name}`:\n{}",
        lines.join("\n")
    );
}
