//! The README's code and first command.

use std::process::Command;

use crate::support::{JOIN, Running};

const README: &str = include_str!("../../../README.md");

fn first_block(language: &str) -> &'static str {
    let (_, rest) = README.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_code_is_the_examples() {
    assert!(include_str!("../../../examples/word-count/src/main.rs").contains(first_block("rust")));
}

#[test]
fn the_first_command_prints_what_is_shown() {
    let arguments = first_block("sh").strip_prefix("cargo run -p wait-click-join -- ").unwrap();
    let mut command = Command::new(JOIN);
    command.args(arguments.split_whitespace().filter(|&word| word != "\\"));
    let outcome = Running::start(command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))).wait();
    assert_eq!(outcome.exits(0).stdout, first_block("text"));
}
