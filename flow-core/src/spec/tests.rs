use std::time::Duration;

use super::*;

const SPEC: &str = r#"{
    spec = {
        computations = {
            reader = {
                computation_class_name = "NYT::NFlow::TSwiftPassthroughOrderedSourceComputation";
                source_streams = {queue = {source_class_name = "NYT::NFlow::TQueueSource"}};
                output_stream_ids = [ping];
                watermark_strategy = {
                    event_timestamp_assigner = {column = at};
                    watermark_generator = {out_of_orderness_bound = "10s"};
                };
            };
            count = {
                computation_class_name = "NYT::NFlow::NCompanion::TTransformCompanionComputation";
                input_stream_ids = [ping];
                output_stream_ids = [total];
                group_by_schema = [
                    {name = hash; expression = "farm_hash(host)"; type = uint64; required = %true};
                    {name = host; type = string};
                ];
                timer_streams = {flush = {}};
                external_state_managers = {"/totals" = {parameters = {path = "<cluster=a>//totals"}}};
                sinks = {out = {sink_class_name = "NYT::NFlow::TSyncQueueSink"; input_stream_ids = [total]}};
                required_resource_ids = {CompanionManager = {worker = true; controller = false}};
            };
        };
        streams = {ping = {schema = [{name = host; type_v3 = string}; {name = at; type = uint64}]}};
        resources = {CompanionManager = {resource_class_name = "NYT::NFlow::NCompanion::TCompanionManager"}};
    };
    dynamic_spec = {computations = {count = {max_rows_per_batch = "2K"}}};
}"#;

/// Stands in `count`, and is where a case adds keys to it.
const TIMERS: &str = "timer_streams = {flush = {}};";

fn edited(from: &str, to: &str) -> String {
    assert_eq!(SPEC.matches(from).count(), 1, "{from}");
    SPEC.replace(from, to)
}

fn with(keys: &str) -> String {
    edited(TIMERS, &format!("{TIMERS} {keys};"))
}

fn parse(text: &str) -> (Option<Spec>, Diagnostics) {
    Spec::parse(&SpecSource::new("pipeline.yson", text))
}

#[track_caller]
fn clean(text: &str) -> Spec {
    let (spec, diagnostics) = parse(text);
    assert!(diagnostics.is_empty(), "{diagnostics}");
    spec.unwrap()
}

/// Each text has one error, which has a place and says these words.
fn assert_refused(cases: &[(String, &str)]) {
    let miss = |(text, words): &(String, &str)| {
        let (spec, diagnostics) = parse(text);
        let errors: Vec<_> = diagnostics.errors().collect();
        let is_hit =
            matches!(errors[..], [error] if error.span.is_some() && error.to_string().contains(words));
        (spec.is_some() || !is_hit).then(|| format!("wanted: {words}\ngot: {diagnostics}\n"))
    };
    let misses: String = cases.iter().filter_map(miss).collect();
    assert!(misses.is_empty(), "{misses}");
}

#[test]
fn defaults_are_filled_in() {
    let spec = clean(SPEC);
    let [reader, count] = &spec.computations[..] else { panic!() };
    assert_eq!((reader.kind, reader.passthrough, reader.max_rows_per_batch), (Kind::SwiftSource, true, 1000));
    assert_eq!(reader.out_of_orderness_bound, Duration::from_secs(10));
    assert_eq!((count.kind, count.max_rows_per_batch), (Kind::Transform, 2000));
    assert_eq!(count.dependencies["flush"], ["ping"]);
    assert_eq!(count.dependencies["total"], ["ping", "flush"]);
    assert_eq!(count.timers[0].watches, [("ping".to_owned(), Duration::ZERO)]);
    assert_eq!(count.states[0].path.as_deref(), Some("//totals"));
    assert!(spec.schema("ping").is_some() && spec.schema("total").is_none());
    assert!(spec.refusals_when_embedded().is_empty());
}

#[test]
fn any_way_of_saving_gives_the_same_spec() {
    let document = clean(SPEC).document;
    assert_eq!(clean(&format!("\u{feff}{}\r\n", SPEC.replace('\n', "\r\n"))).document, document);
    assert_eq!(Spec::parse(&SpecSource::new("", yson::to_binary(&document))).0.unwrap().document, document);
}

#[test]
fn a_problem_is_shown_at_its_line() {
    let text = edited("input_stream_ids = [ping]", "input_stream_ids = [pign]");
    let expected = "\
error: `count` reads `pign`, which no computation produces
  --> pipeline.yson:15:37
   |
15 |                 input_stream_ids = [pign];
   |                                     ^^^^
   |
   = help: did you mean `ping`?
";
    for text in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        assert_eq!(parse(&text).1.render(&SpecSource::new("pipeline.yson", text), false), expected);
    }
}

#[test]
fn all_problems_are_reported_at_once() {
    let text = edited("\"10s\"", "\"ten\"").replace("type = string}", "type = double}");
    assert_eq!(parse(&text).1.errors().count(), 2);
}

#[test]
fn bad_documents_and_values() {
    assert_refused(&[
        ("{computations = {}}".to_owned(), "has no `spec`"),
        ("[]".to_owned(), "must be a map"),
        (edited(TIMERS, "// flush hourly"), "a cluster would refuse it"),
        (with(TIMERS.trim_end_matches(';')), "written twice"),
        (edited("\"10s\"", "\"1h30m\""), "must be milliseconds or a string"),
        (edited("\"2K\"", "0"), "above zero"),
        (edited("flush = {}", "\"a b\" = {}"), "cannot be an id"),
        (edited("flush = {}", "flush = {time_type = event_tme}"), "did you mean `event_time`?"),
        (edited("worker = true", "worker = 1"), "`%true` or `%false`"),
        (edited("output_stream_ids = [ping]", "output_stream_ids = ping"), "must be a list"),
        (edited("column = at", "column = at; format = millis"), "the choices are"),
        (edited("\"10s\"", "1; idle_partitions = {max_ratio = 2}"), "from 0 to 1"),
    ]);
}

#[test]
fn bad_schemas() {
    let column = |keys: &str| {
        edited("{name = at; type = uint64}", &format!("{{name = at; type = uint64}}; {{{keys}}}"))
    };
    assert_refused(&[
        (column("name = at; type = int64"), "two columns are named `at`"),
        (column("name = \"\"; type = int64"), "not empty"),
        (column("name = x"), "`type` is missing"),
        (column("name = x; type = any; required = %true"), "cannot be required"),
        (column("name = x; type_v3 = boolean"), "there it is spelled `bool`"),
        (column("name = x; type = int64; type_v3 = utf8"), "disagree"),
        (column("name = x; required = %false; type_v3 = utf8"), "disagree"),
        (column("name = x; type = int64; sort_order = ascending"), "cannot have `sort_order`"),
        (column("name = x; type = int64; expression = \"1\""), "cannot have `expression`"),
        (column("name = x; type_v3 = {type_name = list}"), "`item` is missing"),
        (column("name = x; type_v3 = {type_name = decimal; precision = 3; scale = 4}"), "from 0 to 3"),
    ]);
}

#[test]
fn schemas_round_trip() {
    let text = "[{name=\"a\";type=\"boolean\";required=%true};{name=\"b\";type=\"any\"};\
        {name=\"c\";type_v3={type_name=\"optional\";item={type_name=\"optional\";item=\"int8\"}}};\
        {name=\"d\";type_v3={type_name=\"dict\";key=\"utf8\";value={type_name=\"decimal\";precision=5;scale=2}}};\
        {name=\"e\";type_v3={type_name=\"variant\";members=[{name=\"x\";type={type_name=\"tuple\";elements=[{type=\"bool\"}]}}]}};\
        {name=\"f\";type_v3={type_name=\"tagged\";tag=\"t\";item={type_name=\"list\";item=\"yson\"}}}]";
    let schema = schema_from_yson(&yson::parse(text.as_bytes()).unwrap()).unwrap();
    assert_eq!(yson::to_text(&schema_to_yson(&schema)), text);
}

#[test]
fn bad_classes() {
    let reader =
        |keys: &str| edited("output_stream_ids = [ping];", &format!("output_stream_ids = [ping]; {keys};"));
    let class = |name| edited("NCompanion::TTransformCompanionComputation", name);
    assert_refused(&[
        (
            class("NCompanion::TTransformCompanonComputation"),
            "did you mean `NYT::NFlow::NCompanion::TTransformC",
        ),
        (class("NCompanion::TSwiftMapCompanionComputation"), "Swift map, which cannot have `sinks`"),
        (class("TPassthroughComputation"), "cannot have `timer_streams`"),
        (class("TProcessFunctionComputation"), "needs a `processing_function`"),
        (with("source_streams = {more = {source_class_name = x}}"), "cannot have `source_streams`"),
        (with("watermark_strategy = {watermark_generator = {}}"), "cannot have `watermark_generator`"),
        (with("watermark_strategy = {watermark_alignment = {}}"), "cannot have `watermark_alignment`"),
        (reader("timer_streams = {tick = {}}"), "cannot have `timer_streams`"),
        (reader("external_state_joiners = {\"/t\" = {}}"), "no key to look up"),
        (edited("{queue = {", "{more = {source_class_name = x}; queue = {"), "exactly one source, not 2"),
        (edited("output_stream_ids = [ping]", "output_stream_ids = [ping; pong]"), "has one output, not 2"),
        (edited("input_stream_ids = [ping];", ""), "reads nothing"),
        (edited("sink_class_name = \"NYT::NFlow::TSyncQueueSink\";", ""), "sink `out` has no class"),
    ]);
}

#[test]
fn bad_keys() {
    let hash = "{name = hash; expression = \"farm_hash(host)\"; type = uint64; required = %true};";
    assert_refused(&[
        (edited(hash, "").replace("{name = host; type = string};", ""), "has no key"),
        (edited(hash, ""), "first key column must be a required uint64"),
        (edited("required = %true", "required = %false"), "must be a required uint64"),
        (edited("farm_hash(host)", "farm_hash(at)"), "not a plain column of this key"),
        (edited("farm_hash(host)", "farm_hash(host"), "never closed"),
        (edited("type = string}", "type = string}; {name = x; type = double}"), "floating-point"),
        (
            edited("type = string}", "type = string}; {name = port; type = int64}"),
            "lacks the key column `port`",
        ),
        (
            edited("type = string}", "type = string}; {name = at; type_v3 = uint64}"),
            "make the key column nullable",
        ),
        (edited("type_v3 = string", "type_v3 = utf8"), "column_type = \"string\""),
    ]);
    clean(&edited(hash, "").replace(TIMERS, "experimental_enable_non_uint_key = %true;"));
}

/// Adds a computation that turns `total` into `echo`, which `count` reads.
fn with_echo(text: &str) -> String {
    let echo = "echo = {computation_class_name = \"NYT::NFlow::TSwiftPassthroughComputation\";
        input_stream_ids = [total]; output_stream_ids = [echo]; group_by_schema = [{name = n; type_v3 = uint64}]};";
    text.replacen("count = {", &format!("{echo} count = {{"), 1)
        .replace("input_stream_ids = [ping]", "input_stream_ids = [ping; echo]")
}

#[test]
fn bad_graphs() {
    let echo_schemas = |total: &str, echo: &str| {
        let streams = format!(
            "streams = {{total = {{schema = [{{name = n; type_v3 = uint64}}; {total}]}}; echo = {{schema = [{{name = host; type = string}}; {echo}]}}; ping"
        );
        with_echo(&with("streams_dependency = {total = [ping]}")).replace("streams = {ping", &streams)
    };
    assert_refused(&[
        (edited("flush = {}", "total = {}"), "in both `timer_streams` and `output_stream_ids`"),
        (edited("streams = {ping", "streams = {flush = {}; ping"), "`streams` cannot list it"),
        (edited("output_stream_ids = [ping]", "output_stream_ids = [pong]"), "no computation produces"),
        (
            with_echo(SPEC)
                .replace("[echo]", "[ping]")
                .replace("[ping; echo]", "[ping]")
                .replace(TIMERS, "streams_dependency = {total = []};"),
            "produce `ping`",
        ),
        (edited("input_stream_ids = [total]", "input_stream_ids = [ping]"), "`ping` is not an output"),
        (with("streams_dependency = {ping = []}"), "not an output or a timer stream"),
        (with("streams_dependency = {total = [flash]}"), "did you mean `flush`?"),
        (with("streams_dependency = {flush = [total]}"), "cannot depend on the output"),
        (with("streams_dependency = {flush = [flush; ping]}"), "allow_timer_self_dependency"),
        (with_echo(SPEC), "derive from each other"),
        (
            edited(
                "watermark_generator",
                "watermark_alignment = {read_delays = {total = 1}}; watermark_generator",
            ),
            "derive from each other",
        ),
        (edited("flush = {}", "flush = {streams = [pign]}"), "did you mean `ping`?"),
        (edited("required_resource_ids = {", "required_resource_ids = {Model = {};"), "no resource `Model`"),
        (
            edited("TCompanionManager\"", "TCompanionManager\"; dependencies = {CompanionManager = {}}"),
            "depend on each other",
        ),
        (edited("column = at", "column = time"), "lacks `time`"),
        (edited("column = at", "column = host"), "add `format = \"iso8601\"`"),
        (echo_schemas("{name = x; type = int64}", "{name = x; type = uint64}"), "converts nothing"),
        (echo_schemas("", "{name = x; type_v3 = uint64}"), "requires the column `x`"),
    ]);
    clean(&echo_schemas("{name = host; type = utf8}", "{name = x; type = uint64}"));
}

#[test]
fn bad_states() {
    assert_refused(&[
        (edited("\"/totals\" =", "totals ="), "as in \"/totals\""),
        (edited("\"/totals\" =", "\"/a//b/\" ="), "as in \"/a/b\""),
        (edited("{path = \"<cluster=a>//totals\"}", "{}"), "has no table"),
        (
            edited("\"/totals\" =", "\"/b\" = {parameters = {path = \"//totals\"}}; \"/totals\" ="),
            "already holds",
        ),
        (edited("input_stream_ids = [total]", "parameters = {queue_path = \"//totals\"}"), "already holds"),
        (with("parameters = {internal_states = [\"/\"]}"), "cannot name an internal state"),
        (with("external_state_joiners = {\"/totals\" = {}}"), "both a state and a joiner"),
        (
            with("external_state_joiners = {\"/t\" = {join_on = {key_provider_streams = [total]}}}"),
            "not a stream read",
        ),
        (
            with(
                "external_state_joiners = {\"/t\" = {join_on = {key_schema_override = [{name = x; type = utf8}]}}}",
            ),
            "lacks the key column `x`",
        ),
        (with("state_joiners = {\"/t\" = {computation_id = reader; state_name = s}}"), "has other types"),
        (
            with("state_joiners = {\"/t\" = {computation_id = nobody; state_name = s}}"),
            "no computation `nobody`",
        ),
        (with("key_visitor_streams = {sweep = {external_names = [\"/total\"]}}"), "did you mean `/totals`?"),
    ]);
}

#[test]
fn forms_of_the_documentation_are_rewritten_with_a_warning() {
    let modern = with("parameters = {processing_mode = exactly_once}")
        .replace("flush = {}", "flush = {time_type = current_time}");
    let legacy = modern
        .replace("NYT::NFlow::NCompanion::TTransformCompanionComputation", "TCount")
        .replace("timer_streams", "timers")
        .replace("current_time", "real_time")
        .replace("; required = %true", "")
        .replace("{processing_mode = exactly_once}", "{}; processing_mode = exactly_once");
    let (spec, diagnostics) = parse(&legacy);
    assert_eq!(diagnostics.iter().count(), 5, "{diagnostics}");
    assert_eq!(spec.unwrap().document, clean(&modern).document);

    let without_manager =
        legacy.lines().filter(|line| !line.contains("CompanionManager")).collect::<String>();
    let spec = clean(&yson::to_pretty(&parse(&without_manager).0.unwrap().document));
    assert_eq!(spec.computations[1].resources[0].id, spec.resources[0].id);
}

#[test]
fn unknown_keys_get_a_warning_and_are_kept() {
    for (text, words) in [
        (edited("timer_streams", "timer_stream"), "did you mean `timer_streams`?"),
        (edited("out_of_orderness_bound", "out_of_order_bound"), "did you mean `out_of_orderness_bound`?"),
        (edited("{count = {max", "{cuont = {max"), "did you mean `count`?"),
        (with("colour = red"), "the unknown key `colour` is ignored"),
    ] {
        let (spec, diagnostics) = parse(&text);
        assert!(diagnostics.iter().count() == 1 && diagnostics.to_string().contains(words), "{diagnostics}");
        assert_eq!(spec.unwrap().document, yson::parse(text.as_bytes()).unwrap());
    }
}

#[test]
fn the_keys_that_a_cluster_needs_get_no_warning() {
    let beside = "address_resolver = {enable_ipv4 = %true}; clients_cache = {}; direct_controller_commands = {}; logging = {};";
    clean(&edited("dynamic_spec = {", &format!("{beside} dynamic_spec = {{")));
    clean(&edited(
        "max_rows_per_batch = \"2K\"",
        "external_state_joiners = {}; timer_store = {}; tracer = {}",
    ));
}

#[test]
fn an_internal_state_is_read_with_or_without_the_slash_that_a_cluster_gives_it() {
    for (declared, visited) in [("seen", "seen"), ("seen", "/seen"), ("/seen", "/seen")] {
        let spec = clean(&with(&format!(
            "parameters = {{internal_states = [\"{declared}\"]}};
             key_visitor_streams = {{sweep = {{names = [\"{visited}\"; \"/totals\"]}}; all = {{}}}}"
        )));
        let mut config = spec.document.clone();
        spec.for_cluster(&mut config, &Default::default());
        let sent = config.at(&["spec", "computations", "count", "key_visitor_streams"]).unwrap();
        let expected = br#"{sweep = {names = ["/seen"]; external_names = ["/totals"]}; all = {}}"#;
        assert_eq!(*sent, yson::parse(expected).unwrap());
        for spec in [spec, clean(&yson::to_text(&config))] {
            let count = spec.computation("count").unwrap();
            assert_eq!((&*count.states[0].name, &count.states[0].path), ("seen", &None));
            assert_eq!(count.visitors[0].names.as_deref().unwrap(), ["seen", "/totals"]);
        }
    }
}

#[test]
fn a_path_gains_a_cluster_only_if_it_has_none() {
    for (written, sent) in [
        (r#""//a>b""#, r#"<cluster="x>y">//a>b"#),
        (r#""<append=%true> //a""#, r#"<append=%true;cluster="x>y">//a"#),
        (r#"<cluster=c>"//a""#, "<cluster=c>//a"),
        (r#""<clusters=[c]>//a""#, r#"<clusters=["c"]>//a"#),
    ] {
        let node = yson::parse(written.as_bytes()).unwrap();
        assert_eq!(RichPath::of(&node).unwrap().or_on("x>y"), sent);
    }
}

#[test]
fn what_only_a_cluster_can_do_is_refused_when_embedded() {
    for (text, feature) in [
        (edited("max_rows_per_batch = \"2K\"", "skip_if_expression = \"at > 1\""), "`skip_if_expression`"),
        (edited("out_of_orderness_bound = \"10s\"", "use_source_watermark = true"), "`use_source_watermark`"),
        (with("watermark_strategy = {watermark_percentile = {value = 99}}"), "`watermark_percentile`"),
        (edited("farm_hash(host)", "farm_hash(lower(host))"), "the function `lower`"),
        (
            edited("TQueueSource\"", "TQueueSource\"; parameters = {partition_filter = [[0; 1]]}"),
            "`partition_filter`",
        ),
        (edited("\"/totals\" = {", "\"/totals\" = {class_name = TMine;"), "`class_name`"),
    ] {
        let refusals = clean(&text).refusals_when_embedded();
        assert!(refusals.errors().count() == 1 && refusals.to_string().contains(feature), "{refusals}");
    }
    let harmless =
        with("watermark_strategy = {watermark_percentile = {value = 100}}; heavy_hitters = {limit = 3}");
    assert!(clean(&harmless).refusals_when_embedded().is_empty());
}

#[test]
fn the_graph_names_every_part() {
    let expected = r#"flowchart LR
    n0["reader<br>passthrough"]
    n1["count<br>by host<br>timers: flush"]
    n2(["queue"])
    n3(["out"])
    n4[("/totals")]
    n2 --> n0
    n0 -->|"ping"| n1
    n1 -->|"total"| n3
    n1 <-.-> n4
"#;
    assert_eq!(clean(SPEC).to_mermaid(), expected);
    assert!(clean(&SPEC.replace("/totals", "/<a\\\">")).to_mermaid().contains("/#60;a#34;#62;"));
}

#[test]
fn the_example_in_the_manual_is_valid() {
    clean(include_str!("../../../docs/spec.md").split("```").nth(1).unwrap());
}
