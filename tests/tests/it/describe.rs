//! `--help`, `check`, `spec` and `graph`.

use serde_json::Value;

use crate::support::{JOIN, JOIN_SPEC, PROBE, Sandbox};

#[test]
fn help_teaches_with_the_pipelines_own_names() {
    let sandbox = Sandbox::new();
    let example =
        "run --input hit=hit.csv --input action=action.csv --output joined_action=joined_action.parquet";
    sandbox.run(JOIN, "--help").exits(0).prints(example);
    sandbox
        .run(JOIN, "run --help")
        .exits(0)
        .prints("/join-state a state of `join`")
        .prints("A PLACE is one of");
    sandbox.run(JOIN, "").exits(2).says(example);
}

#[test]
fn check_accepts_code_that_fits() {
    let outcome =
        Sandbox::new().run(JOIN, "check").exits(0).says("Checked 3 handlers against 3 computations");
    assert_eq!(outcome.stderr.lines().count(), 1, "{}", outcome.stderr);
}

#[test]
fn handlers_can_be_chosen_by_hand() {
    Sandbox::new().run(PROBE, "check").exits(0).says("Checked 1 handler against");
}

#[test]
fn check_shows_every_problem_at_its_line() {
    let sandbox = Sandbox::new();
    let spec = JOIN_SPEC.replace("wait_for_actions = \"10s\"", "wait_for_actions = soon");
    sandbox.write("other.yson", spec.replace("/join-state", "/joint-state"));
    let line = spec.lines().position(|line| line.contains("soon")).unwrap() + 1;
    for command in ["check", "spec", "run -i hit=- -i action=a.csv"] {
        let outcome = sandbox.run(JOIN, &format!("{command} --config other.yson")).exits(1);
        assert_eq!(outcome.says(&format!("other.yson:{line}:")).says("`/joint-state`").stdout, "");
    }
}

#[test]
fn a_config_that_is_not_there_is_a_wrong_call() {
    Sandbox::new().run(JOIN, "check --config none.yson").exits(2).says("cannot read the config none.yson");
}

#[test]
fn spec_fills_schemas_in_field_order() {
    let printed = Sandbox::new().run(JOIN, "spec --format json").exits(0).stdout;
    let config: Value = serde_json::from_str(&printed).unwrap();
    let columns = |stream: &str| {
        let schema = &config["spec"]["streams"][stream]["schema"];
        let column =
            |it: &Value| format!("{} {}", it["name"].as_str().unwrap(), it["type"].as_str().unwrap());
        schema.as_array().unwrap().iter().map(column).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(columns("hit"), "hit_id string, hit_time uint64, hit_payload string");
    assert_eq!(columns("action"), "hit_id string, hit_time uint64, is_click boolean, action_time uint64");
    assert_eq!(
        columns("joined_action"),
        "hit_id string, hit_time uint64, is_click boolean, show_time uint64, click_time uint64, hit_payload string"
    );
}

#[test]
fn a_printed_spec_is_a_config_that_prints_itself() {
    let sandbox = Sandbox::new();
    let printed = sandbox.run(JOIN, "spec").exits(0).stdout;
    sandbox.write("filled.yson", &printed);
    let again = sandbox.run(JOIN, "spec --config filled.yson").exits(0);
    assert_eq!((again.stdout, again.stderr), (printed, String::new()));
}

#[test]
fn graph_needs_only_the_spec() {
    let sandbox = Sandbox::new();
    sandbox.write("join.yson", JOIN_SPEC);
    sandbox.run(PROBE, "graph --config join.yson").exits(0).prints("flowchart LR").prints("-->|\"action\"|");
}
