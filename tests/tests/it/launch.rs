//! Launching, with a script in the place of `flow_server`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::{JOIN, JOIN_SPEC, Outcome, Running, Sandbox};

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
    let schema = crate::protocol::parse(&sandbox.run(JOIN, "schema /join-state").exits(0).stdout);
    let names: Vec<_> =
        schema.as_list().unwrap().iter().map(|it| it.get("name").unwrap().as_str().unwrap()).collect();
    assert_eq!(names, ["hash", "hit_id", "hit_time", "hit_payload", "show_time", "click_time"]);
    sandbox.run(JOIN, "schema join-state").exits(2).says("`/join-state`");
}
