use flow_core::spec::SpecSource;

use super::*;
use crate::companion::tables;
use crate::prelude::*;

#[derive(FlowRow)]
#[flow(stream = "words")]
struct Word {
    word: String,
}

#[derive(FlowRow)]
#[flow(state = "/counts")]
struct Count {
    count: u64,
}

#[computation(id = "count", spec = false)]
fn count(_: Message<Word>, _: State<Count>) {}

const CONFIG: &str = r#"{
    cluster_url = c; path = <a = 1u> "//p"; later = [1; 1u; 1.; #; <b = c> {}];
    spec = {
        computations = {
            read = {
                computation_class_name = "NYT::NFlow::TSwiftPassthroughOrderedSourceComputation";
                source_streams = {queue = {source_class_name = "NYT::NFlow::TQueueSource"}}; output_stream_ids = [words];
            };
            count = {
                computation_class_name = "NYT::NFlow::NCompanion::TTransformCompanionComputation"; input_stream_ids = [words];
                group_by_schema = [{name = hash; type = uint64; required = %true; expression = "farm_hash(word)"}; {name = word; type = utf8}];
                external_state_managers = {"/counts" = {parameters = {path = "//t"}}};
                required_resource_ids = {CompanionManager = {worker = %true; controller = %false}};
            };
        };
        resources = {CompanionManager = {resource_class_name = "NYT::NFlow::NCompanion::TCompanionManager"; PARAMETERS}};
        STREAMS
    };
    VANILLA
}"#;

fn text(parameters: &str, vanilla: &str) -> String {
    CONFIG.replace("PARAMETERS", parameters).replace("VANILLA", vanilla)
}

fn pipeline(text: &str) -> Pipeline {
    let source = SpecSource::new("test.yson", text.replace("STREAMS", ""));
    let (pipeline, diagnostics) = Pipeline::check(source, crate::Handlers::new().with(count));
    pipeline.unwrap_or_else(|| panic!("{diagnostics}"))
}

/// Returns the messages.
#[track_caller]
fn assert_sent(given: &str, sent: &str) -> String {
    let (config, diagnostics) = config_for(&pipeline(given), Path::new("/bin/my \"app\""));
    let sent = sent
        .replace("STREAMS", "streams = {words = {schema = [{name = word; type = utf8; required = %true}]}}");
    assert_eq!(yson::to_pretty(&config), yson::to_pretty(&yson::parse(sent.as_bytes()).unwrap()));
    diagnostics.to_string()
}

#[test]
fn a_vanilla_launch_ships_the_program_and_keeps_all_else() {
    let vanilla =
        |worker: &str| format!("vanilla = {{enable = true; pool = p; worker = {{count = 2u; {worker}}}}}");
    const SHIPPED: &str = r#"rust_companion = "/bin/my \"app\"""#;
    let sent = text(
        r#"parameters = {entrypoint = {executable = "./rust_companion"}}"#,
        &vanilla(&format!("local_files = {{{SHIPPED}}}; port_count = 3")),
    );
    assert_eq!(assert_sent(&text("", &vanilla("")), &sent), "");
    assert_eq!(assert_sent(&sent, &sent), "");

    let entrypoint = |executable| {
        format!(
            "parameters = {{entrypoint = {{executable = \"{executable}\"; args = [a]; env = {{K = v}}}}}}"
        )
    };
    for (given, raised) in [("2u", "3"), ("#", "3"), ("4u", "4u"), ("many", "many")] {
        assert_sent(
            &text(&entrypoint(" "), &vanilla(&format!("port_count = {given}; local_files = {{f = g}}"))),
            &text(
                &entrypoint("./rust_companion"),
                &vanilla(&format!("port_count = {raised}; local_files = {{f = g; {SHIPPED}}}")),
            ),
        );
    }
    let named = entrypoint("/opt/app");
    let messages = assert_sent(&text(&named, &vanilla("")), &text(&named, &vanilla("port_count = 3")));
    assert!(messages.starts_with("workers will start `/opt/app`"), "{messages}");
}

#[test]
fn without_vanilla_only_schemas_are_added() {
    for vanilla in ["", "vanilla = {enable = %false; worker = {port_count = 1}}"] {
        let named = text(r#"parameters = {entrypoint = {executable = "/opt/app"}}"#, vanilla);
        assert_eq!(assert_sent(&named, &named), "");
        assert!(assert_sent(&text("", vanilla), &text("", vanilla)).contains("names no program"));
    }
}

#[test]
fn what_no_cluster_could_run_is_refused_with_its_fix() {
    let good = text("", "vanilla = {enable = %true; worker = {count = 1}}");
    for (right, wrong, message) in [
        (
            "::TCompanionManager",
            "::TJavaCompanionManager",
            "Java companion, not this program; write `resource_class_name",
        ),
        ("NYT::NFlow::NCompanion::TCompanionManager", "TCompanionManager", "only by its full name"),
        (
            "CompanionManager = {worker = %true; controller = %false}",
            "",
            "`count` needs the resource `CompanionManager`",
        ),
        ("count = 1", "local_files = [f]", "`vanilla.worker.local_files` must be a map, not a list"),
    ] {
        let (_, diagnostics) = config_for(&pipeline(&good.replace(right, wrong)), Path::new("/app"));
        let errors: Vec<_> = diagnostics.errors().map(ToString::to_string).collect();
        assert!(errors.len() == 1 && errors[0].contains(message), "{errors:?}");
    }
}

#[test]
fn a_table_is_the_key_and_then_the_fields() {
    let pipeline = pipeline(&text("", ""));
    let schema = |name| tables::schema(&pipeline, name).map_err(|error| error.to_string());
    let table = r#"<unique_keys = %true>[{name = hash; type = uint64; expression = "farm_hash(word)"; sort_order = ascending};
                   {name = word; type = utf8; sort_order = ascending}; {name = count; type = uint64}]"#;
    for name in ["/counts", "count/counts"] {
        assert_eq!(schema(name), Ok(yson::parse(table.as_bytes()).unwrap()));
    }
    for name in ["words", "queue"] {
        assert_eq!(schema(name), Ok(yson::parse(b"[{name = word; type = utf8; required = %true}]").unwrap()));
    }
    assert!(schema("counts").unwrap_err().contains("`/counts`"));
}
