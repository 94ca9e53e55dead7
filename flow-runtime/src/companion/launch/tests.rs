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
    cluster_url = c; proxy_role = #; path = <a = 1u> "//p"; later = [1; 1u; 1.; #; <b = c> {}];
    spec = {
        computations = {
            read = {
                computation_class_name = "NYT::NFlow::TSwiftPassthroughOrderedSourceComputation";
                source_streams = {queue = {source_class_name = "NYT::NFlow::TQueueSource";
                                           parameters = {queue_path = "<cluster=c>//q"; consumer_path = "<cluster=c>//c"}}};
                output_stream_ids = [words];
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
    linked(text, crate::Handlers::new().with(count))
}

fn linked(text: &str, handlers: crate::Handlers) -> Pipeline {
    let source = SpecSource::new("test.yson", text.replace("STREAMS", ""));
    let (pipeline, diagnostics) = Pipeline::check(source, handlers);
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
        &vanilla(&format!("local_files = {{{SHIPPED}}}; port_count = 4")),
    );
    assert_eq!(assert_sent(&text("", &vanilla("")), &sent), "");
    assert_eq!(assert_sent(&sent, &sent), "");

    let entrypoint = |executable| {
        format!(
            "parameters = {{entrypoint = {{executable = \"{executable}\"; args = [a]; env = {{K = v}}}}}}"
        )
    };
    for (given, raised) in [("3u", "4"), ("#", "4"), ("0", "0"), ("4u", "4u"), ("many", "many")] {
        assert_sent(
            &text(&entrypoint(" "), &vanilla(&format!("port_count = {given}; local_files = {{f = g}}"))),
            &text(
                &entrypoint("./rust_companion"),
                &vanilla(&format!("port_count = {raised}; local_files = {{f = g; {SHIPPED}}}")),
            ),
        );
    }
    let named = entrypoint("/opt/app");
    let messages = assert_sent(&text(&named, &vanilla("")), &text(&named, &vanilla("port_count = 4")));
    assert!(messages.starts_with("workers will start `/opt/app`"), "{messages}");
}

#[test]
fn without_vanilla_only_schemas_are_added() {
    for vanilla in ["", "vanilla = {enable = %false; pool = p; worker = {count = 1; port_count = 1}}"] {
        let named = text(r#"parameters = {entrypoint = {executable = "/opt/app"}}"#, vanilla);
        assert_eq!(assert_sent(&named, &named), "");
        assert!(assert_sent(&text("", vanilla), &text("", vanilla)).contains("names no program"));
    }
}

const VANILLA: &str = "vanilla = {enable = %true; pool = p; worker = {count = 1}}";
const USES_MANAGER: &str = "CompanionManager = {worker = %true; controller = %false}";
const HAS_MANAGER: &str =
    r#"CompanionManager = {resource_class_name = "NYT::NFlow::NCompanion::TCompanionManager"; }"#;
const READER_OUTPUT: &str = "output_stream_ids = [words];";

#[track_caller]
fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(text("", VANILLA), |text, (from, to)| {
        assert_eq!(text.matches(from).count(), 1, "{from}");
        text.replace(from, to)
    })
}

/// The config of a launch that has no problem.
#[track_caller]
fn sent(pipeline: &Pipeline) -> Node {
    let (config, diagnostics) = config_for(pipeline, Path::new("/app"));
    assert!(diagnostics.is_empty(), "{diagnostics}");
    config
}

#[track_caller]
fn assert_has(config: &Node, path: &str, expected: &str) {
    let found = path.split('.').try_fold(config, |node, key| node.get(key)).map(yson::to_text);
    assert_eq!(found, Some(yson::to_text(&yson::parse(expected.as_bytes()).unwrap())), "{path}");
}

#[test]
fn a_launch_adds_what_it_can_work_out() {
    let (used, source) =
        ("spec.computations.count.required_resource_ids", "spec.computations.read.source_streams.queue");
    let on_workers = format!("{{{USES_MANAGER}}}");
    let timers = "timer_streams = {again = {}}; streams_dependency = {again = [again; words]}; allow_timer_self_dependency = %true;";
    type Case<'a> = (&'a [(&'a str, &'a str)], &'a str, &'a str);
    let cases: [Case<'_>; 12] = [
        (&[("proxy_role = #;", "")], "proxy_role", "#"),
        (&[("proxy_role = #", "proxy_role = flow")], "proxy_role", "flow"),
        (&[("worker = {count = 1}", "")], "vanilla.worker.count", "1"),
        (&[("worker = {count = 1}", "controller = {cpu_limit = 1}")], "vanilla.controller.count", "1"),
        (&[(USES_MANAGER, "CompanionManager = {}")], used, &on_workers),
        (&[(USES_MANAGER, "")], used, &on_workers),
        (
            &[(USES_MANAGER, ""), (HAS_MANAGER, "")],
            "spec.resources.CompanionManager",
            r#"{resource_class_name = "NYT::NFlow::NCompanion::TCompanionManager";
                parameters = {entrypoint = {executable = "./rust_companion"}}}"#,
        ),
        (
            &[(USES_MANAGER, ""), (HAS_MANAGER, "rust = {resource_class_name = TCompanionManager}")],
            used,
            "{rust = {alias = CompanionManager; worker = %true; controller = %false}}",
        ),
        (
            &[("NYT::NFlow::TQueueSource", "TQueueSource")],
            &format!("{source}.source_class_name"),
            r#""NYT::NFlow::TQueueSource""#,
        ),
        (
            &[("<cluster=c>//q", "//q"), ("<cluster=c>//c", "<cluster=far>//c")],
            &format!("{source}.parameters"),
            r#"{queue_path = "<cluster=c>//q"; consumer_path = "<cluster=far>//c"}"#,
        ),
        (
            &[("group_by_schema", &format!("{timers} group_by_schema"))],
            "spec.computations.count.timer_streams",
            "{again = {streams = [words]}}",
        ),
        (
            &[(
                "group_by_schema",
                "parameters = {internal_states = [seen]}; key_visitor_streams = {sweep = {names = [seen]}}; group_by_schema",
            )],
            "spec.computations.count.key_visitor_streams.sweep.names",
            r#"["/seen"]"#,
        ),
    ];
    #[computation(id = "count", spec = false)]
    fn on_timer(_: Timer) {}
    #[computation(id = "count", spec = false)]
    fn on_visit(_: Visit) {}
    for (edits, path, expected) in cases {
        let text = edited(edits);
        let mut handlers = crate::Handlers::new().with(count);
        if text.contains("timer_streams") {
            handlers = handlers.with(on_timer);
        } else if text.contains("key_visitor_streams") {
            handlers = handlers.with(on_visit);
        }
        assert_has(&sent(&linked(&text, handlers)), path, expected);
    }
}

#[test]
fn a_resource_gains_its_class_and_its_manager_and_stays_off_the_controller() {
    struct Plain;
    impl FlowResource for Plain {
        type Params = std::collections::BTreeMap<String, String>;
        fn load(_: Self::Params) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
            Ok(Self)
        }
    }
    #[computation(id = "count", spec = false)]
    fn look(_: Message<Word>, _: State<Count>, #[flow(resource = "model")] _: Resource<Plain>) {}
    let text = edited(&[
        (USES_MANAGER, &format!("{USES_MANAGER}; model = {{}}")),
        (HAS_MANAGER, &format!("{HAS_MANAGER}; model = {{resource_class_name = TCompanionResource}}")),
    ]);
    let config = sent(&linked(&text, crate::Handlers::new().with(look)));
    let resource = format!(
        r#"{{resource_class_name = "NYT::NFlow::NCompanion::TCompanionResource";
             parameters = {{companion_resource_class = model}}; dependencies = {{{USES_MANAGER}}}}}"#
    );
    assert_has(&config, "spec.resources.model", &resource);
    assert_has(
        &config,
        "spec.computations.count.required_resource_ids.model",
        "{worker = %true; controller = %false}",
    );
    assert_eq!(sent(&linked(&yson::to_text(&config), crate::Handlers::new().with(look))), config);
}

#[test]
fn what_no_cluster_could_run_is_refused_with_its_fix() {
    let sink = |streams: &str, parameters: &str| {
        format!(
            "{READER_OUTPUT} sinks = {{out = {{sink_class_name = TAsyncQueueSink; input_stream_ids = [{streams}];
                                               parameters = {{queue_path = \"//out\"; {parameters}}}}}}};"
        )
    };
    let joiner =
        |keys: &str| format!("external_state_joiners = {{\"/names\" = {{{keys}}}}}; group_by_schema");
    for (right, wrong, message) in [
        (
            "::TCompanionManager",
            "::TJavaCompanionManager",
            "Java companion, not this program; write `resource_class_name",
        ),
        ("count = 1", "local_files = [f]", "`vanilla.worker.local_files` must be a map, not a list"),
        ("cluster_url = c;", "", "a launch needs `cluster_url`"),
        ("pool = p;", "", "a launch needs `vanilla.pool`"),
        ("worker = %true", "worker = %false", "write `worker = %true`"),
        ("controller = %false", "controller = %true", "write `controller = %false`"),
        ("controller = %false", "alias = other", "write `alias = \"CompanionManager\"`"),
        (
            HAS_MANAGER,
            &format!("{HAS_MANAGER}; second = {{resource_class_name = TCompanionManager}}"),
            "a worker has one companion",
        ),
        (
            "{parameters = {path = \"//t\"}}",
            "{auto_preload = %false; parameters = {path = \"//t\"}}",
            "remove `auto_preload`",
        ),
        ("queue_path = \"<cluster=c>//q\";", "", "`queue` of `read` needs a `queue_path`"),
        ("consumer_path = \"<cluster=c>//c\"", "", "needs a `consumer_path`"),
        (READER_OUTPUT, &sink("words", ""), "`out` of `read` needs a `producer_path`"),
        (
            READER_OUTPUT,
            &sink("words", "producer_path = \"<cluster=far>//p\""),
            "`far`, and its queue on `c`",
        ),
        (READER_OUTPUT, &sink("", "producer_path = \"//producer\""), "must write one stream, not 0"),
        ("group_by_schema", &joiner(""), "`/names` of `count` needs a `path`"),
        ("group_by_schema", "parameters = {internal_states = [\"a//b\"]}; group_by_schema", "refuses `a//b`"),
        (
            "TTransformCompanion",
            "TSwiftMapCompanion",
            "would not get the state `/counts`; make it a transform",
        ),
        (
            "later =",
            "abort_on_specs_parseability_error = %true; dynamic_spec = {computations = {count = {parameters = {limit = 1}}}}; later =",
            "would abort at the parameter `limit` of `count`",
        ),
    ] {
        assert_refused(&pipeline(&edited(&[(right, wrong)])), message);
    }
}

#[track_caller]
fn assert_refused(pipeline: &Pipeline, message: &str) {
    let errors: Vec<_> =
        config_for(pipeline, Path::new("/app")).1.errors().map(ToString::to_string).collect();
    assert!(errors.len() == 1 && errors[0].contains(message), "wanted {message}, got {errors:?}");
}

#[test]
fn a_swift_computation_gets_nothing_but_messages() {
    let class = |kind: &str, keys: &str| {
        let spec = format!("{{computation_class_name = TSwift{kind}CompanionComputation; {keys}}}");
        let job = flow_core::spec::Computation::from_job(
            "job",
            &yson::parse(spec.as_bytes()).unwrap(),
            &Node::empty_map(),
        );
        job_refusals(&job.unwrap()).iter().map(ToString::to_string).collect::<String>()
    };
    for (kind, keys, words) in [
        ("Map", "parameters = {internal_states = [seen]}", "the state `seen`; make it a transform:"),
        ("Map", "timer_streams = {flush = {}}", "the timer stream `flush`"),
        ("Map", "key_visitor_streams = {sweep = {}}", "the key visitor `sweep`"),
        (
            "OrderedSource",
            "external_state_joiners = {\"/t\" = {}}",
            "the joined table `/t`; make it a transform source",
        ),
    ] {
        assert!(class(kind, keys).contains(words), "{}", class(kind, keys));
        assert_eq!(class(kind, ""), "");
    }
}

#[test]
fn a_visit_cannot_give_a_joiner_its_own_key() {
    #[computation(id = "count", spec = false)]
    fn on_visit(_: Visit) {}
    let pipeline = |providers: &str| {
        let keys = format!(
            "key_visitor_streams = {{sweep = {{}}}}; external_state_joiners = {{\"/names\" = {{parameters = {{path = \"//n\"}};
             join_on = {{key_schema_override = [{{name = word; type = utf8}}]; {providers}}}}}}}; group_by_schema"
        );
        linked(&edited(&[("group_by_schema", &keys)]), crate::Handlers::new().with(count).with(on_visit))
    };
    assert_refused(&pipeline(""), "list only the other streams in `key_provider_streams`");
    sent(&pipeline("key_provider_streams = [words]"));
}

#[test]
fn an_ordered_computation_looks_rows_up_only_by_its_own_key() {
    #[computation(id = "count", ordered, spec = false)]
    fn in_order(_: Message<Word>, _: State<Count>) {}
    let pipeline = |join_on: &str| {
        let joiner = format!("{{parameters = {{path = \"//n\"}}; join_on = {{{join_on}}}}}");
        let keys = format!("external_state_joiners = {{\"/names\" = {joiner}}}; group_by_schema");
        linked(&edited(&[("group_by_schema", &keys)]), crate::Handlers::new().with(in_order))
    };
    sent(&pipeline(""));
    for join_on in ["key_provider_streams = [words]", "key_schema_override = [{name = word; type = utf8}]"] {
        assert_refused(&pipeline(join_on), "in `/names` only by its own key");
    }
}

#[test]
fn an_assigner_must_count_in_the_unit_of_a_time_column() {
    let pipeline = |ty: &str, format: &str| {
        let assigner = format!(
            "{READER_OUTPUT} watermark_strategy = {{event_timestamp_assigner = {{column = at; format = {format}}}}};"
        );
        let columns = format!(
            "{{name = word; type = utf8; required = %true}}; {{name = at; type = {ty}; required = %true}}"
        );
        pipeline(&edited(&[
            (READER_OUTPUT, &assigner),
            ("STREAMS", &format!("streams = {{words = {{schema = [{columns}]}}}}")),
        ]))
    };
    sent(&pipeline("datetime", "seconds"));
    sent(&pipeline("int64", "milli_seconds"));
    assert_refused(&pipeline("datetime", "milli_seconds"), "write `format = seconds`");
    assert_refused(&pipeline("date", "seconds"), "read the date `at` as a count of `seconds`");
    assert_refused(&pipeline("timestamp", "milli_seconds"), "read the timestamp `at`");
    assert_refused(&pipeline("timestamp", "micro_seconds"), "cannot take a time finer than milliseconds");
}

#[test]
fn the_states_and_timers_that_linking_adds_make_a_config_that_is_accepted() {
    #[derive(FlowRow)]
    struct Line {
        #[flow(event_time)]
        at: UnixTime,
        word: String,
    }
    #[computation(id = "map", spec = false)]
    fn map(_: Message<Line>, _: Output<Word>) {}
    #[computation(id = "all", key = word, ordered, tumbling = "1m", spec = false)]
    fn add(
        _: Message<Word>,
        _: Window<crate::aggregate::Count>,
        #[flow(state = "seen", ttl = "1h")] _: MapState<u64, ()>,
    ) {
    }
    #[computation(id = "all", spec = false)]
    fn close(_: Closed<&str, crate::aggregate::Count>, #[flow(stream = "closed")] _: Output<Word>) {}
    let handlers = crate::Handlers::new().with(map).with(add).with(close);
    let (pipeline, diagnostics) = crate::operator::Definition::new(None, handlers.clone()).link().unwrap();
    let config = sent(&pipeline.unwrap_or_else(|| panic!("{diagnostics}")));

    let all = config.at(&["spec", "computations", "all"]).unwrap();
    assert_eq!(all.at(&["parameters", "internal_states"]).and_then(Node::as_list).map(<[_]>::len), Some(3));
    let timers = &all.get("timer_streams").and_then(Node::as_map).unwrap().entries;
    assert_eq!(timers.len(), 3);
    timers.iter().for_each(|timer| assert_has(&timer.node, "streams", "[words]"));
    assert_has(all, "allow_timer_self_dependency", "%true");
    sent(&linked(&yson::to_text(&config), handlers));
}

#[test]
fn a_program_of_several_pipelines_is_told_which_to_serve() {
    for (written, args) in [("#", "[q3]"), ("[a]", "[q3; a]"), ("[app; q3]", "[app; q3]")] {
        let pipeline =
            pipeline(&text(&format!("parameters = {{entrypoint = {{args = {written}}}}}"), VANILLA));
        let config = sent(&Pipeline { name: Some("q3"), ..pipeline });
        assert_has(&config, "spec.resources.CompanionManager.parameters.entrypoint.args", args);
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

#[test]
fn one_path_cannot_be_two_kinds_of_object() {
    let with_queue = |path| pipeline(&edited(&[("<cluster=c>//q", path)]));
    assert_refused(&with_queue("//p"), "`//p` cannot be both a pipeline and a queue");
    assert_refused(&with_queue("//t"), "`//t` cannot be both a queue and a table");
    sent(&pipeline(&edited(&[("<cluster=c>//q", "<cluster=far>//p")])));
}

#[test]
fn a_queue_that_streams_share_requires_only_what_they_all_write() {
    #[derive(FlowRow)]
    #[flow(stream = "sums")]
    struct Sum {
        word: String,
        sum: u64,
    }
    #[computation(id = "count", spec = false)]
    fn sum(_: Message<Word>, _: State<Count>, _: Output<Sum>) {}
    let sink = |stream| {
        format!(
            "output_stream_ids = [{stream}]; sinks = {{out = {{sink_class_name = TSyncQueueSink;
                 input_stream_ids = [{stream}]; parameters = {{queue_path = \"//both\"}}}}}};"
        )
    };
    let text =
        edited(&[("group_by_schema", &(sink("sums") + "group_by_schema")), (READER_OUTPUT, &sink("words"))]);
    let pipeline = linked(&text, crate::Handlers::new().with(sum));
    let objects = objects::list(&pipeline, &sent(&pipeline));
    let queue = objects.as_list().unwrap().iter().find(|it| it.get("path") == Some(&"//both".into()));
    let schema = flow_core::spec::schema_from_yson(queue.unwrap().get("schema").unwrap()).unwrap();
    assert_eq!(["word", "sum"].map(|name| schema.column(name).unwrap().is_nullable()), [false, true]);
}
