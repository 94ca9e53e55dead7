//! Reading one computation.

use std::collections::BTreeMap;
use std::time::Duration;

use super::resource::resource_refs;
use super::section::{Section, with_dynamic};
use crate::spec::class::{Class, Code};
use crate::spec::schema::{self, Purpose};
use crate::spec::{
    Assigner, Computation, Connector, Diagnostic, EXTENSIONS, IdlePartitions, Joiner, KeySchema, RichPath,
    Sink, StateDecl, TimeFormat, TimeType, TimerStream, Visitor,
};
use crate::yson::Node;

const STATIC_KEYS: &str = "computation_class_name input_stream_ids output_stream_ids group_by_schema
    streams_dependency source_streams sinks timer_streams allow_timer_self_dependency watermark_strategy
    external_state_managers external_state_joiners state_joiners key_visitor_streams parameters
    required_resource_ids input_ordering distribution_ordering experimental_enable_non_uint_key
    processing_function processing_function_parameters process_function_graph heavy_hitters pivot_finder
    worker_group use_compact_input_messages timer_store_backend timer_page_size max_local_message_byte_size";

const DYNAMIC_KEYS: &str = "batch_duration max_rows_per_batch max_bytes_per_batch max_keys_per_batch
    empty_batch_backoff parameters skip_if_expression source_streams sinks key_visitor_streams
    timer_store_count_limit timer_store_byte_size_limit draining state_manager input_rows_throttler_id
    input_bytes_throttler_id input_rows_throttler_class_id input_bytes_throttler_class_id external_state_managers
    external_state_joiners state_joiners retryable_request tracer input_store timer_store output_store
    lease_check_period processing_function_parameters async_processors source_read_delay_estimator
    blocked_time_window stale_input_boost_age";

const TIME_TYPES: &[(&str, TimeType)] = &[
    ("event_time", TimeType::Event),
    ("system_time", TimeType::System),
    ("current_time", TimeType::Current),
];

pub(super) fn read(id: &str, section: Section<'_>, dynamic: Section<'_>) -> Computation {
    section.knowing(STATIC_KEYS);
    dynamic.knowing(DYNAMIC_KEYS);
    let node = section.node.cloned().unwrap_or_else(Node::empty_map);
    let class = class(section).unwrap_or_else(|| Class::infer(&node));
    let parameters = section.parameters();
    let reserved = Section { node: Some(&parameters), ..section };
    let extensions = reserved
        .section(EXTENSIONS)
        .knowing("key_fields is_map window copies is_reader event_timestamp_assigner");
    let mut own_parameters = parameters.clone();
    own_parameters.as_map_mut().and_then(|map| map.remove(EXTENSIONS));
    let strategy = section
        .section("watermark_strategy")
        .knowing("event_timestamp_assigner watermark_generator watermark_alignment watermark_percentile");
    let generator = strategy.section("watermark_generator").knowing(
        "out_of_orderness_bound use_source_watermark idle_partitions unavailable_partition_groups late_data_partitions",
    );
    let alignment = strategy.section("watermark_alignment").knowing("group_name drift_bound read_delays");
    check_unmodelled(section, dynamic, reserved);
    check_unmodelled_watermarks(strategy, generator, alignment);

    let mut computation = Computation {
        id: id.to_owned(),
        kind: class.kind,
        passthrough: class.code == Code::Passthrough,
        native: class.code == Code::ProcessFunction,
        inputs: section.ids("input_stream_ids").unwrap_or_default(),
        outputs: section.ids("output_stream_ids").unwrap_or_default(),
        sources: with_dynamic(section, dynamic, "source_streams", source),
        sinks: with_dynamic(section, dynamic, "sinks", sink),
        key: key(section, "group_by_schema").unwrap_or_default(),
        key_fields: extensions.section("key_fields").each(Section::names).collect(),
        is_map: extensions.flag("is_map").unwrap_or(false),
        copies: extensions.section("copies").members().into_iter().map(copies).collect(),
        own_assigner: assigner(extensions.section("event_timestamp_assigner")),
        window: extensions.text("window").map(str::to_owned),
        timers: Vec::new(),
        visitors: with_dynamic(section, dynamic, "key_visitor_streams", visitor),
        dependencies: BTreeMap::new(),
        assigner: assigner(strategy.section("event_timestamp_assigner")),
        out_of_orderness_bound: generator.duration("out_of_orderness_bound").unwrap_or_default(),
        idle_partitions: idle_partitions(generator.section("idle_partitions")),
        read_delays: alignment.delays("read_delays").unwrap_or_default(),
        states: states(section, reserved),
        joiners: joiners(id, section.section("external_state_joiners")),
        resources: resource_refs(section.section("required_resource_ids")),
        relaxed_batching: reserved.flag("allow_batching_with_relaxed_guarantees").unwrap_or(false),
        parameters: own_parameters,
        dynamic_parameters: dynamic.parameters(),
        max_rows_per_batch: dynamic.size("max_rows_per_batch").unwrap_or(1000),
        max_bytes_per_batch: dynamic.size("max_bytes_per_batch").unwrap_or(10 << 20),
        node,
        span: section.span,
    };
    let timers = section.section("timer_streams").members_by_id();
    computation.dependencies = dependencies(section.section("streams_dependency"), &computation, &timers);
    computation.timers = timers.into_iter().map(|entry| timer(entry, &computation.dependencies)).collect();
    computation
}

fn class(section: Section<'_>) -> Option<Class> {
    let name = section.text("computation_class_name")?;
    Class::find(name).or_else(|| {
        let meant = Class::misspelled(name)?;
        let error = Diagnostic::error(format!("there is no class `{name}`"))
            .at(section.get("computation_class_name")?.span);
        section.report(error.help(format!("did you mean `{}`?", meant.name)));
        Some(meant)
    })
}

fn key(section: Section<'_>, key: &str) -> Option<KeySchema> {
    section.get(key).map(|node| schema::read(node, Purpose::Key, section))
}

fn copies((stream, section): (String, Section<'_>)) -> (String, Vec<(String, String)>) {
    (stream, section.each(Section::text).map(|(copy, original)| (original.to_owned(), copy)).collect())
}

fn source(id: String, section: Section<'_>, dynamic: Section<'_>) -> Connector {
    section.knowing("source_class_name parameters");
    Connector {
        id,
        // A worker's job need not say what reads its source, so only a whole spec requires the class.
        class: section.text("source_class_name").unwrap_or_default().to_owned(),
        parameters: section.parameters(),
        dynamic_parameters: dynamic.knowing("parameters draining").parameters(),
    }
}

fn sink(id: String, section: Section<'_>, dynamic: Section<'_>) -> Sink {
    section.knowing("sink_class_name input_stream_ids parameters");
    Sink {
        id,
        class: section.text("sink_class_name").unwrap_or_default().to_owned(),
        inputs: section.ids("input_stream_ids").unwrap_or_default(),
        parameters: section.parameters(),
        dynamic_parameters: dynamic.knowing("parameters").parameters(),
    }
}

fn visitor(id: String, section: Section<'_>, dynamic: Section<'_>) -> Visitor {
    section.knowing("names external_names weak_external_names upstream_streams bucket_count");
    dynamic.knowing(
        "period finite full_final_pass buffer_row_limit max_scan_rows_per_iteration background_fill_period
         catchup_lag_threshold catchup_speedup_multiplier",
    );
    // Only a cluster heeds it, but a wrong value is a mistake everywhere.
    dynamic.flag("finite");
    Visitor {
        id,
        names: ["names", "external_names"]
            .into_iter()
            .filter_map(|key| section.names(key))
            .reduce(|a, b| [a, b].concat()),
        period: dynamic.duration("period").unwrap_or(Duration::from_hours(24)),
        full_final_pass: dynamic.flag("full_final_pass").unwrap_or(true),
    }
}

fn dependencies(
    section: Section<'_>,
    computation: &Computation,
    timers: &[(String, Section<'_>)],
) -> BTreeMap<String, Vec<String>> {
    let read = computation.inputs.iter().chain(computation.sources.iter().map(|source| &source.id));
    let timers = timers.iter().map(|(id, _)| id);
    let mut all = BTreeMap::new();
    for timer in timers.clone() {
        all.insert(timer.clone(), read.clone().cloned().collect());
    }
    for output in &computation.outputs {
        all.insert(output.clone(), read.clone().chain(timers.clone()).cloned().collect());
    }
    all.extend(section.each(Section::names));
    all
}

fn timer((id, section): (String, Section<'_>), dependencies: &BTreeMap<String, Vec<String>>) -> TimerStream {
    section.knowing("time_type streams streams_with_delays deduplicate_equal_timestamps delay swift");
    section.duration("delay");
    section.flag("swift");
    let streams = section.names("streams").or_else(|| dependencies.get(&id).cloned()).unwrap_or_default();
    let mut watches = section
        .delays("streams_with_delays")
        .filter(|delays| !delays.is_empty())
        .unwrap_or_else(|| streams.into_iter().map(|stream| (stream, Duration::ZERO)).collect());
    watches.retain(|(stream, _)| *stream != id);
    TimerStream {
        id,
        time_type: section.choice("time_type", TIME_TYPES).unwrap_or(TimeType::Event),
        deduplicate: section.flag("deduplicate_equal_timestamps").unwrap_or(true),
        watches,
    }
}

fn assigner(section: Section<'_>) -> Option<Assigner> {
    section.knowing("column format limit_by_system_timestamp");
    let formats = TimeFormat::ALL.map(|format| (format.name(), format));
    let format = section.choice("format", &formats).unwrap_or(TimeFormat::Seconds);
    let limit_by_system_timestamp = section.flag("limit_by_system_timestamp").unwrap_or(false);
    Some(Assigner { column: section.text("column")?.to_owned(), format, limit_by_system_timestamp })
}

fn idle_partitions(section: Section<'_>) -> Option<IdlePartitions> {
    section.knowing("duration max_ratio").node.map(|_| IdlePartitions {
        duration: section.duration("duration").unwrap_or(Duration::from_mins(1)),
        max_ratio: section.number("max_ratio", 0.0, 1.0).unwrap_or(0.4),
    })
}

fn states(section: Section<'_>, parameters: Section<'_>) -> Vec<StateDecl> {
    let internal = parameters.names("internal_states").unwrap_or_default();
    let external = section.section("external_state_managers").members().into_iter().map(|(name, manager)| {
        manager
            .knowing("external_state_manager_class_name class_name auto_preload parameters")
            .flag("auto_preload");
        StateDecl { name, path: Some(table_path(manager).unwrap_or_default()) }
    });
    internal.into_iter().map(|name| StateDecl { name, path: None }).chain(external).collect()
}

fn joiners(computation: &str, section: Section<'_>) -> Vec<Joiner> {
    let joiner = |(name, section): (String, Section<'_>)| {
        section.knowing(
            "external_state_joiner_class_name class_name join_on auto_preload parameters client_provider_resource_id
             client_factory_resource_id",
        );
        section.flag("auto_preload");
        let (key_override, key_provider_streams) = join_on(section);
        // With no path it can share its table with nothing.
        let path = table_path(section).unwrap_or_else(|| format!("{computation}{name}"));
        Joiner { name, path, key_override, key_provider_streams }
    };
    section.members().into_iter().map(joiner).collect()
}

pub(in crate::spec) fn join_on(joiner: Section<'_>) -> (Option<KeySchema>, Option<Vec<String>>) {
    let section = joiner.section("join_on").knowing("key_schema_override key_provider_streams");
    (key(section, "key_schema_override"), section.names("key_provider_streams"))
}

fn table_path(section: Section<'_>) -> Option<String> {
    section.section("parameters").text("path").map(|path| RichPath::parse(path).path.to_owned())
}

/// Checks the values that the model leaves out.
fn check_unmodelled(section: Section<'_>, dynamic: Section<'_>, parameters: Section<'_>) {
    section.flag("allow_timer_self_dependency");
    section.flag("experimental_enable_non_uint_key");
    section.choice("distribution_ordering", &[("strict", ()), ("relaxed", ())]);
    parameters.choice("processing_mode", &[("exactly_once", ()), ("at_least_once_consistent", ())]);
    let ordering = section.section("input_ordering").knowing("time_type stream_delays stream_priorities");
    ordering.choice("time_type", TIME_TYPES);
    ordering.delays("stream_delays");
    ordering.section("stream_priorities").each(|it, key| it.number(key, -15.0, 15.0)).for_each(drop);
    dynamic.duration("batch_duration");
    dynamic.duration("empty_batch_backoff");
    dynamic.size("max_keys_per_batch");
    dynamic.flag("draining");
}

fn check_unmodelled_watermarks(strategy: Section<'_>, generator: Section<'_>, alignment: Section<'_>) {
    for percentile in [strategy.section("watermark_percentile"), generator.section("late_data_partitions")] {
        percentile.knowing("value delay").number("value", 0.0, 100.0);
        percentile.duration("delay");
    }
    generator.flag("use_source_watermark");
    generator.section("unavailable_partition_groups").knowing("max_unavailable_groups min_available_groups");
    alignment.text("group_name");
    alignment.duration("drift_bound");
}
