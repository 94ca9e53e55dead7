//! Launching, with a script in the place of `flow_server`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use flow_runtime::__private::core::yson::Node;

use crate::protocol::parse;
use crate::support::{JOIN, JOIN_SPEC, Outcome, PROBE, Running, Sandbox};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("flow_server", "#!/bin/sh\nprintf '%s\\n' \"$@\"\nexit 7\n");
    fs::set_permissions(sandbox.path("flow_server"), Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox.write("join.yson", JOIN_SPEC);
    sandbox
}

fn launch(sandbox: &Sandbox, arguments: &str, flow_bin: &str) -> Outcome {
    Running::start(
        sandbox.command(JOIN, arguments).env("TMPDIR", sandbox.path("tmp")).env("YT_FLOW_BIN", flow_bin),
    )
    .wait()
}

#[test]
fn flow_server_takes_over_with_what_spec_prints() {
    let sandbox = sandbox();
    let printed = sandbox.run(JOIN, "spec --config join.yson").exits(0).prints("./rust_companion").stdout;
    for (arguments, flow_bin, flags) in [
        ("--config join.yson --flow-bin flow_server", "other", &[][..]),
        ("--config=join.yson", "flow_server", &[]),
        (
            "--skip-set-flow-core-target --flow-bin=./flow_server --validate-only",
            "",
            &["--validate-only", "--skip-set-flow-core-target"],
        ),
    ] {
        let outcome = launch(&sandbox, arguments, flow_bin).exits(7);
        assert_eq!(outcome.stderr, "", "a cluster should have no quarrel with the example's spec");
        let given: Vec<_> = outcome.stdout.lines().collect();
        assert_eq!((given[0], &given[2..]), ("--config", flags));
        let config = Path::new(given[1]);
        assert_eq!(fs::read_to_string(config).unwrap(), printed);
        let modes = [config, config.parent().unwrap()]
            .map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes, [0o600, 0o700]);
    }
}

#[test]
fn a_doubtful_call_is_never_a_launch() {
    let sandbox = sandbox();
    sandbox.write("java.yson", JOIN_SPEC.replace("::TCompanionManager", "::TJavaCompanionManager"));
    sandbox.write("wrong.yson", JOIN_SPEC.replace("/join-state", "/joint-state"));
    for (arguments, status, message) in [
        ("", 2, "Usage"),
        ("--config join.yson --validate-onyl", 2, "--validate-only"),
        ("--validate-only check", 2, "a launch takes no command"),
        ("check --config join.yson", 0, "Checked"),
        ("--config java.yson", 1, "remove `jdk_bin_path`, `main_class` and `classpath`"),
        ("--config wrong.yson", 1, "`/joint-state`"),
        ("--flow-bin missing", 1, "cannot run"),
    ] {
        assert_eq!(launch(&sandbox, arguments, "flow_server").exits(status).says(message).stdout, "");
    }
    launch(&sandbox, "--config join.yson", "").exits(2).says("give `--flow-bin` or set YT_FLOW_BIN");
    sandbox.run(JOIN, "spec --config java.yson").exits(0).says("a launch on a cluster refuses this spec");
    assert!(sandbox.list("tmp").is_empty());
}

#[test]
fn the_state_tables_schema_comes_from_its_type() {
    let sandbox = Sandbox::new();
    let schema = parse(&sandbox.run(JOIN, "schema /join-state").exits(0).stdout);
    let names: Vec<_> =
        schema.as_list().unwrap().iter().map(|it| it.get("name").unwrap().as_str().unwrap()).collect();
    assert_eq!(names, ["hash", "hit_id", "hit_time", "hit_payload", "show_time", "click_time"]);
    sandbox.run(JOIN, "schema join-state").exits(2).says("`/join-state`");
}

#[test]
fn what_only_a_cluster_refuses_is_an_error_only_with_the_flag() {
    let sandbox = sandbox();
    sandbox.run(JOIN, "check --cluster").exits(0).says("a cluster's rules").never_says("warning");
    sandbox.write(
        "lazy.yson",
        JOIN_SPEC.replace("\"/join-state\" = {", "\"/join-state\" = {auto_preload = %false;"),
    );
    sandbox.run(JOIN, "check --config lazy.yson").exits(0).never_says("warning");
    sandbox.run(JOIN, "spec --config lazy.yson").exits(0).says("warning: a worker sends `/join-state`");
    sandbox.run(JOIN, "check --cluster --config lazy.yson").exits(1).says("lazy.yson:").never_says("Checked");
    launch(&sandbox, "--config lazy.yson", "flow_server").exits(1).says("remove `auto_preload`");
}

const PLACES: &str =
    "--cluster c --path //app --pool p -i line=//lines -i raeding=//readings -o stamp=//stamps";

fn from_code(sandbox: &Sandbox, arguments: &str) -> Outcome {
    let mut command = sandbox.command(PROBE, arguments);
    Running::start(command.env("PROBE_FROM_CODE", "1").env("TMPDIR", sandbox.path("tmp"))).wait()
}

fn text_at(config: &Node, path: &str) -> String {
    let keys: Vec<_> = path.split('.').collect();
    config.at(&keys).and_then(Node::as_str).unwrap_or_else(|| panic!("no {path}")).to_owned()
}

#[test]
fn a_program_with_no_spec_file_launches_with_flags_or_a_small_config() {
    let sandbox = sandbox();
    fs::remove_file(sandbox.path("join.yson")).unwrap();
    let sent = |arguments: &str| {
        let outcome = from_code(&sandbox, &format!("--flow-bin flow_server {arguments}")).exits(7);
        fs::read_to_string(outcome.never_says("is not used").stdout.lines().nth(1).unwrap()).unwrap()
    };
    let by_flags = sent(&format!("{PLACES} --workers 3"));
    assert!(!by_flags.contains("//path/to") && !by_flags.contains("my_"), "{by_flags}");
    assert_eq!(from_code(&sandbox, &format!("spec {PLACES} --workers 3")).exits(0).stdout, by_flags);

    sandbox.write(
        "cluster.yson",
        r#"{cluster_url = c; path = "//app"; vanilla = {pool = p; worker = {count = 3}}; address_resolver = {enable_ipv4 = %true};
            inputs = {line = "//lines"; raeding = "//other"}; outputs = {stamp = "//stamps"}}"#,
    );
    let (by_flags, by_config) =
        (parse(&by_flags), parse(&sent("--config cluster.yson -i raeding=//readings")));
    for path in [&["spec"][..], &["path"], &["vanilla", "enable"], &["vanilla", "worker"], &["inputs"]] {
        assert_eq!(by_config.at(path), by_flags.at(path), "{path:?}");
    }
    assert!(by_config.get("address_resolver").is_some());
    let queue = "spec.computations.raeding_reader.source_streams.raeding_queue.parameters.queue_path";
    assert_eq!(text_at(&by_config, queue), "<cluster=c>//readings");
}

#[test]
fn a_place_that_is_missing_or_wrong_is_a_wrong_call() {
    let sandbox = sandbox();
    let missing = "`--path //PATH`, `--pool NAME`, `--input raeding=//PATH` and `--output stamp=//PATH`";
    from_code(&sandbox, "--flow-bin flow_server --cluster c -i line=//lines").exits(2).says(missing);
    for (right, wrong, message) in [
        ("//lines", "lines.csv", "`lines.csv` is not a path on a cluster"),
        ("//app", "app", "--path: `app` is not a path"),
        ("line=", "lien=", "did you mean `line`?"),
    ] {
        from_code(&sandbox, &format!("--flow-bin flow_server {}", PLACES.replace(right, wrong)))
            .exits(2)
            .says(message);
    }
    from_code(&sandbox, "--pool p check").exits(2).says("put its flags after it");
    assert!(sandbox.list("tmp").is_empty());
}

#[test]
fn schema_lists_all_that_a_launch_needs_and_text_in_paths_stays_text() {
    let places = r#"--cluster a>b --path //app/ --pool p -i hit=//in -i action=//in -o joined_action=//x";y={[@ -o hit=//copy"#;
    let sandbox = Sandbox::new();
    let objects = parse(&sandbox.run(JOIN, &format!("schema {places}")).exits(0).stdout);
    let show = |object: &Node| {
        assert_eq!(text_at(object, "cluster"), "a>b");
        let items = object.get("schema").or(object.get("queues")).and_then(Node::as_list).unwrap_or_default();
        let names = items.iter().map(|item| item.get("name").unwrap_or(item).as_str().unwrap());
        format!(
            "{} {}: {}",
            text_at(object, "type"),
            text_at(object, "path"),
            names.collect::<Vec<_>>().join(" ")
        )
    };
    let expected = [
        "pipeline //app: ",
        "queue //in: hit_id hit_time hit_payload $timestamp $cumulative_data_weight is_click action_time",
        r#"consumer //app_hit_reader_consumer: <cluster="a>b">//in"#,
        "queue //copy: hit_id hit_time hit_payload $timestamp $cumulative_data_weight",
        "producer //app_producer: ",
        r#"consumer //app_action_reader_consumer: <cluster="a>b">//in"#,
        r#"queue //x";y=\{\[\@: hit_id hit_time is_click show_time click_time hit_payload $timestamp $cumulative_data_weight"#,
        "table //app_join-state: hash hit_id hit_time hit_payload show_time click_time",
    ];
    assert_eq!(objects.as_list().unwrap().iter().map(show).collect::<Vec<_>>(), expected);
    let config = parse(&sandbox.run(JOIN, &format!("spec {places} -o /join-state=//mine")).exits(0).stdout);
    let join = config.at(&["spec", "computations", "join"]).unwrap();
    assert_eq!(text_at(join, "sinks.queue.parameters.queue_path"), r#"<cluster="a>b">//x";y=\{\[\@"#);
    assert_eq!(text_at(join, "external_state_managers./join-state.parameters.path"), "//mine");
}
