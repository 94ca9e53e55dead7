//! The command line of a program that has no spec file, and `--set`.

use crate::support::{JOIN, Outcome, PROBE, Running, SAMPLE_JOINED, Sandbox};

fn run(sandbox: &Sandbox, arguments: &str) -> Outcome {
    Running::start(sandbox.command(PROBE, arguments).env("PROBE_FROM_CODE", "1")).wait()
}

#[test]
fn check_graph_and_help_show_what_the_code_declares() {
    let sandbox = Sandbox::new();
    run(&sandbox, "check").exits(0).says("the pipeline reads `raeding` and `line`, and gives `stamp`");
    run(&sandbox, "graph").exits(0).prints("flowchart LR").prints("misspelt");
    run(&sandbox, "--help").exits(0).prints("--input line=line.csv --output stamp=stamp.parquet");
    run(&sandbox, "--flow-bin flow_server").exits(2).says("spec > pipeline.yson");
}

#[test]
fn a_misspelt_stream_is_a_missing_input_whose_message_has_the_near_name() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "line\na=1\n");
    run(&sandbox, "run -i line=in.csv")
        .exits(2)
        .says("`raeding` is an input because no handler emits it; did you mean the stream `reading`?");
}

#[test]
fn a_spec_file_that_is_not_used_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("pipeline.yson", "");
    let printed = run(&sandbox, "spec").exits(0).never_says("is not used").stdout;
    sandbox.write("pipeline.yson", &printed);
    sandbox.write("pipline.yson", &printed);
    run(&sandbox, "check")
        .exits(0)
        .says("pipeline.yson is not used, and the spec comes from the code it was not there when this program was built")
        .says("pipline.yson is not used, and the spec comes from the code to use it, rename it");
    run(&sandbox, "check --config pipline.yson").exits(0).never_says("is not used");
}

#[test]
fn an_emitted_row_with_no_valid_time_fails_the_run_for_any_workers() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "line\na=5\nb=0\n");
    sandbox.write("none.csv", "sensor,value\n");
    for workers in [1, 3] {
        let arguments =
            format!("run -i line=in.csv -i raeding=none.csv -o stamp=out.csv --workers {workers}");
        run(&sandbox, &arguments).exits(1).says("`stamp` emitted {at = 0}").says("found 0");
    }
}

#[test]
fn a_setting_overrides_a_spec_file() {
    let sandbox = Sandbox::with_sample();
    let run = |set: &str| {
        sandbox.run(JOIN, &format!("run -i hit=hit.csv -i action=action.csv -o joined_action=out.csv {set}"))
    };
    run("--set join.wait_for_actions=3s").exits(0);
    assert_eq!(sandbox.csv_rows("out.csv")[0], "clicked,1000,false,1001,0,/shoes");
    run("--set join.wait_for_actions=3s --set join.wait_for_actions=10s").exits(0);
    assert_eq!(sandbox.csv_rows("out.csv"), SAMPLE_JOINED);
    run("--set join.wait_for_action=3s").exits(2).says("did you mean `join.wait_for_actions`?");
    sandbox.run(JOIN, "spec --set hit.out_of_order=1h").exits(0).prints("\"1h\"");
}

fn run_as(sandbox: &Sandbox, program: &str, arguments: &str) -> Outcome {
    Running::start(sandbox.command(PROBE, arguments).env("PROBE_FROM_CODE", program)).wait()
}

#[test]
fn stored_state_outlives_a_new_stream_whose_key_field_has_another_name() {
    let sandbox = Sandbox::new();
    sandbox.write("readings.csv", "sensor,value\na,5\n");
    sandbox.write("lines.csv", "line\na\n");
    let run = "run -i reading=readings.csv --set sum.limit=9 --state state --keep-open";
    run_as(&sandbox, "sum", run).exits(0);
    run_as(&sandbox, "joined", &format!("{run} -i line=lines.csv -o total=csv:-"))
        .exits(0)
        .prints("line_or_sensor,total a,6");
}

#[test]
fn what_is_only_doubtful_is_a_warning() {
    let sandbox = Sandbox::new();
    run_as(&sandbox, "sum", "spec")
        .exits(0)
        .says("warning: cannot read the parameters of `sum`")
        .prints("group_by_schema");
    run_as(&sandbox, "sum", "check").exits(1).says("--set sum.limit=VALUE");
    run_as(&sandbox, "sum", "check --set sum.limit=1")
        .exits(0)
        .says("the `out_of_order` of `Alarm` has no effect")
        .says("the pipeline reads `Reading`")
        .says("gives `alarm` and `total`");
}
