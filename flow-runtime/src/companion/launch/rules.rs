//! What a cluster refuses, or would run to other results than `run` gives, and a launch cannot mend by itself.

use std::collections::BTreeMap;

use flow_core::check::ParamKind;
use flow_core::names::list;
use flow_core::schema::ColumnType;
use flow_core::spec::{
    Computation, Diagnostic, Diagnostics, Joiner, Kind, MANAGER, ResourceRef, TimeFormat, is_class,
};
use flow_core::yson::{Node, Span};

use super::complete::{MANAGER_CLASS, is_manager, needs_companion};
use super::paths::{PLACEHOLDER, PathKey, PathRole, is_queue_sink};
use super::{objects, vanilla};
use crate::companion::tables;
use crate::operator::Pipeline;

/// Adds the problems of a pipeline and its completed config.
type Rule = fn(&Pipeline, &Node, &mut Diagnostics);

pub(super) const RULES: [Rule; 14] = [
    required_keys,
    paths,
    shared_paths,
    queue_sinks,
    stream_schemas,
    managers,
    resource_references,
    |pipeline, _, problems| problems.extend(pipeline.spec.computations.iter().flat_map(job_refusals)),
    states,
    fieldless_states,
    visits_to_joiners,
    time_columns,
    unserved_copies,
    own_parameters,
];

fn refusal(message: String, span: Span, help: impl Into<String>) -> Diagnostic {
    Diagnostic::error(message).at(span).help(help)
}

fn required_keys(pipeline: &Pipeline, config: &Node, problems: &mut Diagnostics) {
    let mut required = vec![("cluster_url", "--cluster"), ("path", "--path")];
    required.extend(config.at(&["vanilla"]).map(|_| ("vanilla.pool", "--pool")));
    for (key, flag) in required {
        let keys: Vec<_> = key.split('.').collect();
        if config.at(&keys).and_then(Node::as_str).is_none_or(str::is_empty) {
            let help = format!("write it in the config as a string, or give `{flag}`");
            problems.push(refusal(format!("a launch needs `{key}`"), pipeline.spec.locate(&keys), help));
        }
    }
}

fn paths(pipeline: &Pipeline, config: &Node, problems: &mut Diagnostics) {
    let problem = |key: &PathKey<'_>| {
        let (id, owner, name) = (&key.computation.id, key.owner, key.key);
        let Some(path) = key.read(config).filter(|path| !path.path.is_empty()) else {
            let help = format!("give it `parameters = {{{name} = \"//…\"}}`");
            let message = format!("on a cluster, `{owner}` of `{id}` needs a `{name}`");
            return Some(refusal(message, key.span(), help));
        };
        let queue =
            key.beside("queue_path").read(config).filter(|_| matches!(key.role, PathRole::Producer))?;
        let (own, wanted) = (path.cluster()?, queue.cluster()?);
        let message =
            format!("the producer of `{owner}` is on the cluster `{own}`, and its queue on `{wanted}`");
        (own != wanted).then(|| refusal(message, key.span(), "use a producer on the queue's cluster"))
    };
    problems.extend(PathKey::all(&pipeline.spec).iter().filter_map(problem));
}

fn shared_paths(pipeline: &Pipeline, config: &Node, problems: &mut Diagnostics) {
    let (objects, mut types) = (objects::list(pipeline, config), BTreeMap::new());
    for object in objects.as_list().unwrap_or_default() {
        let [ty, cluster, path] =
            ["type", "cluster", "path"].map(|key| object.get(key).and_then(Node::as_str).unwrap_or_default());
        let is_real = !path.is_empty() && !path.starts_with(PLACEHOLDER);
        problems.extend(types.insert((cluster, path), ty).filter(|_| is_real).map(|other| {
            Diagnostic::error(format!("`{path}` cannot be both a {other} and a {ty}"))
                .help("give one of them another path")
        }));
    }
}

fn queue_sinks(pipeline: &Pipeline, _: &Node, problems: &mut Diagnostics) {
    for computation in &pipeline.spec.computations {
        for sink in computation.sinks.iter().filter(|sink| is_queue_sink(sink) && sink.inputs.len() != 1) {
            problems.push(refusal(
                format!("the queue sink `{}` must write one stream, not {}", sink.id, sink.inputs.len()),
                computation.locate(&["sinks", &sink.id, "input_stream_ids"]),
                "give each stream a sink of its own",
            ));
        }
    }
}

fn stream_schemas(pipeline: &Pipeline, _: &Node, problems: &mut Diagnostics) {
    let ids = pipeline.spec.streams.iter().map(|stream| &stream.id);
    for id in ids.filter(|&id| !pipeline.linked.schemas.contains_key(id)) {
        let error = Diagnostic::error(format!("a cluster needs the schema of `{id}`, and no type gives it"));
        problems.push(error.help(format!("write it in `spec.streams.{id}.schema`")));
    }
}

fn managers(pipeline: &Pipeline, config: &Node, problems: &mut Diagnostics) {
    let spec = &pipeline.spec;
    let locate = |id: &str, path: &[&str]| spec.locate(&[&["spec", "resources", id], path].concat());
    for java in spec.resources.iter().filter(|it| is_class(&it.class, "TJavaCompanionManager")) {
        problems.push(refusal(
            format!("`{}` starts a Java companion, not this program", java.id),
            locate(&java.id, &["resource_class_name"]),
            format!(
                "write `resource_class_name = \"{MANAGER_CLASS}\"`, and remove `jdk_bin_path`, `main_class` and \
                 `classpath` from its parameters"
            ),
        ));
    }
    let ids: Vec<_> = spec.resources.iter().filter(|it| is_manager(it)).map(|it| it.id.as_str()).collect();
    if let [_, second, ..] = ids[..] {
        let message = format!("a worker has one companion, and {} would each start one", list(&ids));
        problems.push(refusal(message, locate(second, &[]), "keep one; it serves all computations"));
    }
    for (id, executable) in vanilla::executables(config) {
        let warning = match executable {
            Some(executable) if vanilla::is_enabled(config) && !vanilla::is_shipped(executable) => {
                Diagnostic::warning(format!("workers will start `{executable}`, so this program is not uploaded"))
                    .help("remove `executable` to have them start this program")
            }
            Some(_) => continue,
            None => Diagnostic::warning(format!("`{id}` names no program for workers to start")).help(
                "give `--pool`, or add `vanilla = {enable = %true; pool = …}` beside `spec`, to have this program \
                 uploaded; or set `parameters.entrypoint.executable` to its path on the workers",
            ),
        };
        problems.push(warning.at(locate(&id, &["parameters", "entrypoint", "executable"])));
    }
}

fn resource_references(pipeline: &Pipeline, config: &Node, problems: &mut Diagnostics) {
    let spec = &pipeline.spec;
    let mut check = |owner: [&str; 4], references: &[ResourceRef]| {
        for ResourceRef { id, .. } in references.iter().filter(|used| needs_companion(spec, used)) {
            let mut wrong = vec![("worker", Node::from(true)), ("controller", false.into())];
            let keys = |key| [&owner[..], &[id, key]].concat();
            wrong.retain(|(key, right)| {
                config.at(&keys(key)).is_some_and(|it| it.as_bool() != right.as_bool())
            });
            if spec.resource(id).is_some_and(is_manager)
                && references.iter().all(|used| used.alias != MANAGER)
            {
                wrong.extend(spec.document.at(&keys("alias")).map(|_| ("alias", MANAGER.into())));
            }
            problems.extend(wrong.iter().map(|(key, right)| {
                let message =
                    format!("with this `{key}`, the jobs that need `{id}` cannot start on a cluster");
                let help = format!("write `{key} = {}`, or leave it out", flow_core::yson::to_text(right));
                refusal(message, spec.locate(&keys(key)), help)
            }));
        }
    };
    for computation in spec.computations.iter().filter(|it| it.has_handlers() || spec.reads_in_companion(it))
    {
        check(["spec", "computations", &computation.id, "required_resource_ids"], &computation.resources);
    }
    for resource in spec.resources.iter().filter(|resource| resource.is_companion()) {
        check(["spec", "resources", &resource.id, "dependencies"], &resource.dependencies);
    }
}

/// The rules of which a cluster itself would say nothing, so they are also applied to each job that a worker puts.
pub(crate) fn job_refusals(computation: &Computation) -> Vec<Diagnostic> {
    [swift_state(computation), ordered_lookups(computation)].concat()
}

/// A waiting row is released by a timer, and the worker looks up only that timer's key.
fn ordered_lookups(computation: &Computation) -> Vec<Diagnostic> {
    let is_refused = |it: &&Joiner| it.key_override.is_some() || it.key_provider_streams.is_some();
    let error = |Joiner { name, .. }: &Joiner| {
        refusal(
            format!(
                "`{}` is ordered, so on a cluster it can look rows up in `{name}` only by its own key",
                computation.id
            ),
            computation.locate(&["external_state_joiners", name, "join_on"]),
            "look them up in an earlier computation, or give the key's fields one name in all streams",
        )
    };
    computation.joiners.iter().filter(|_| computation.is_ordered()).filter(is_refused).map(error).collect()
}

/// A worker sends a Swift computation's companion only messages, and takes only messages back.
fn swift_state(computation: &Computation) -> Vec<Diagnostic> {
    let Computation { id, kind, states, joiners, timers, visitors, .. } = computation;
    if !kind.is_swift() || !computation.has_handlers() {
        return Vec::new();
    }
    let states = states.iter().map(|it| ("state", &it.name));
    let used = states
        .chain(joiners.iter().map(|it| ("joined table", &it.name)))
        .chain(timers.iter().map(|it| ("timer stream", &it.id)))
        .chain(visitors.iter().map(|it| ("key visitor", &it.id)));
    let other = if kind.is_source() { Kind::TransformSource } else { Kind::Transform };
    let error = |(what, name)| {
        refusal(
            format!(
                "`{id}` is a {}, so on a cluster its handlers would not get the {what} `{name}`",
                kind.noun()
            ),
            computation.locate(&["computation_class_name"]),
            format!("make it a {}: `computation_class_name = \"{}\"`", other.noun(), other.companion_class()),
        )
    };
    used.map(error).collect()
}

fn states(pipeline: &Pipeline, config: &Node, problems: &mut Diagnostics) {
    for computation in pipeline.spec.computations.iter().filter(|it| it.has_handlers()) {
        for name in computation.states.iter().map(|state| state.name.as_str()) {
            let keys =
                ["spec", "computations", &computation.id, "external_state_managers", name, "auto_preload"];
            if config.at(&keys).and_then(Node::as_bool) == Some(false) {
                let message = format!("a worker sends `{name}` with each batch, so it must preload it");
                problems.push(refusal(message, pipeline.spec.locate(&keys), "remove `auto_preload`"));
            }
            if name.ends_with('/') || name.contains("//") {
                let span = computation.locate(&["parameters", "internal_states", name]);
                let message = format!("a cluster refuses `{name}` as the name of a state");
                problems.push(refusal(message, span, "leave no part between its slashes empty"));
            }
        }
    }
}

/// A table has no row whose values are all null, so it cannot say that such a state is set.
fn fieldless_states(pipeline: &Pipeline, _: &Node, problems: &mut Diagnostics) {
    let found = tables::uses(pipeline).find(|(_, name, kind, schema)| {
        *kind == ParamKind::State && name.starts_with('/') && schema.columns.is_empty()
    });
    if let Some((computation, name, ..)) = found {
        let message = format!("a table cannot hold `{name}`, whose type has no fields");
        let span = computation.locate(&["external_state_managers", name]);
        problems.push(refusal(message, span, "give it one, or make the state internal"));
    }
}

fn visits_to_joiners(pipeline: &Pipeline, _: &Node, problems: &mut Diagnostics) {
    for computation in &pipeline.spec.computations {
        for joiner in computation.joiners.iter().filter(|joiner| joiner.key_override.is_some()) {
            let (name, mut visitors) = (&joiner.name, computation.visitors.iter().map(|it| &it.id));
            if let Some(visitor) = visitors.find(|id| joiner.looks_up(id)) {
                problems.push(refusal(
                    format!("on a cluster, the visits of `{visitor}` cannot give `{name}` a key of its own"),
                    computation.locate(&["external_state_joiners", name, "join_on"]),
                    "list only the other streams in `key_provider_streams`",
                ));
            }
        }
    }
}

/// The engine converts a time by its column's type, and a cluster takes the stored integer in the assigner's format.
fn time_columns(pipeline: &Pipeline, _: &Node, problems: &mut Diagnostics) {
    use ColumnType as T;
    let problem = |computation: &Computation| {
        let assigner = computation.assigner.as_ref()?;
        let schemas = computation.outputs.iter().filter_map(|stream| pipeline.linked.schemas.get(stream));
        schemas.filter_map(|schema| schema.column(&assigner.column)).find_map(|column| {
            let (name, ty) = (&column.name, column.ty.required());
            let help = match (ty, assigner.format) {
                (T::Datetime | T::Datetime64, TimeFormat::Seconds) => return None,
                (T::Timestamp | T::Timestamp64, TimeFormat::Microseconds) => return None,
                (T::Datetime | T::Datetime64, _) => "write `format = seconds`",
                (T::Timestamp | T::Timestamp64 | T::Date | T::Date32 | T::Interval | T::Interval64, _) => {
                    "use a column of seconds or milliseconds, or emit the stream from a handler whose row has a \
                     `#[flow(event_time)]` field"
                }
                _ => return None,
            };
            Some(refusal(
                format!("a cluster would read the {ty} `{name}` as a count of `{}`", assigner.format.name()),
                computation.locate(&["watermark_strategy", "event_timestamp_assigner", "column"]),
                help,
            ))
        })
    };
    problems.extend(pipeline.spec.computations.iter().filter_map(problem));
}

/// What `Spec::for_cluster` cannot arrange: copies and fine times need a producer that this program runs.
fn unserved_copies(pipeline: &Pipeline, _: &Node, problems: &mut Diagnostics) {
    let (spec, readers) = (&pipeline.spec, pipeline.handlers.reader_ids());
    for computation @ Computation { id, .. } in &spec.computations {
        let is_served = computation.has_handlers() || readers.contains(id);
        let format = computation.assigner.as_ref().map(|assigner| assigner.format);
        if matches!(format, Some(TimeFormat::Microseconds | TimeFormat::Nanoseconds)) && !readers.contains(id)
        {
            let error =
                Diagnostic::error(format!("on a cluster, `{id}` cannot take a time finer than milliseconds"));
            problems.push(error.at(computation.locate(&["watermark_strategy"])).help(
                "leave it to `#[flow(event_time)]`: in a handler's output, or in the input of a source called `STREAM_reader`",
            ));
        }
        for stream in &computation.outputs {
            let copies = spec.key_copies(stream);
            let is_repeated = |name: &str| copies.iter().filter(|(_, key)| key.name == name).count() > 1;
            if let Some((field, key)) = copies.iter().find(|(_, key)| !is_served || is_repeated(&key.name)) {
                let name = &key.name;
                problems.push(refusal(
                    format!(
                        "on a cluster, `{id}` cannot copy `{field}` of `{stream}` to the key column `{name}`"
                    ),
                    computation.locate(&["output_stream_ids", stream]),
                    "give the key's fields one name in all streams, or emit the stream from a handler",
                ));
            }
        }
    }
}

/// `flow_server` takes a parameter that only handlers read for a mistake. It logs that, unless it is told to abort.
fn own_parameters(pipeline: &Pipeline, config: &Node, problems: &mut Diagnostics) {
    const FLAG: &str = "abort_on_specs_parseability_error";
    const KNOWN: [&str; 4] =
        ["internal_states", "function_ids", "processing_mode", "allow_batching_with_relaxed_guarantees"];
    let find = |id: &str| {
        let parameters = |section| config.at(&[section, "computations", id, "parameters"]);
        let mut all = ["spec", "dynamic_spec"].into_iter().filter_map(parameters).flat_map(Node::entries);
        let name = all.find(|entry| !KNOWN.contains(&&*entry.name()))?.name();
        let message =
            format!("`flow_server` would abort at the parameter `{name}` of `{id}`, which it does not know");
        Some(refusal(message, pipeline.spec.locate(&[FLAG]), format!("remove `{FLAG}`")))
    };
    let aborts = config.get(FLAG).and_then(Node::as_bool) == Some(true);
    let computations = pipeline.spec.computations.iter().filter(|it| aborts && !it.native);
    problems.extend(computations.filter_map(|computation| find(&computation.id)));
}
