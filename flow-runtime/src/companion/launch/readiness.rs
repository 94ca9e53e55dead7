//! What a cluster needs of a config beyond what a local run does.
//!
//! What `flow_server` checks for itself, or what a cluster's own set-up may provide, is only a warning.

use flow_core::check::ParamKind;
use flow_core::spec::{Computation, Diagnostic, Diagnostics, Resource, Spec, TimeFormat};

use super::vanilla::{self, MANAGER_CLASS};
use crate::operator::Pipeline;

const MANAGER: &str = "CompanionManager";

pub(super) fn check(pipeline: &Pipeline) -> Diagnostics {
    let spec = &pipeline.spec;
    let mut diagnostics = Diagnostics::default();
    for (key, example) in [("cluster_url", "my_cluster"), ("path", "//home/project/pipeline")] {
        if spec.document.at(&[key]).is_none() {
            let help = format!("add `{key} = \"{example}\"` beside `spec`");
            diagnostics.push(Diagnostic::warning(format!("a launch needs `{key}`")).help(help));
        }
    }
    for stream in spec.streams.iter().filter(|stream| !pipeline.linked.schemas.contains_key(&stream.id)) {
        let id = &stream.id;
        let warning =
            Diagnostic::warning(format!("a cluster needs the schema of `{id}`, and no type gives it"));
        diagnostics.push(warning.help(format!("write it in `spec.streams.{id}.schema`")));
    }
    diagnostics.extend(spec.resources.iter().filter_map(|resource| manager(spec, resource)));
    for computation in spec.computations.iter().filter(|computation| computation.has_handlers()) {
        if computation.resources.iter().all(|used| used.alias != MANAGER) {
            diagnostics.push(
                Diagnostic::error(format!("on a cluster, `{}` needs the resource `{MANAGER}`", computation.id))
                    .at(computation.locate(&["required_resource_ids"]))
                    .help(format!(
                        "give it `required_resource_ids = {{{MANAGER} = {{worker = %true; controller = %false}}}}`, and \
                         the spec `resources = {{{MANAGER} = {{resource_class_name = \"{MANAGER_CLASS}\"}}}}`"
                    )),
            );
        }
    }
    diagnostics.extend(fieldless_state(pipeline));
    diagnostics.extend(unserved_copies(pipeline));
    diagnostics
}

fn manager(spec: &Spec, resource: &Resource) -> Option<Diagnostic> {
    let locate = |path: &[&str]| spec.locate(&[&["spec", "resources", &resource.id], path].concat());
    let Resource { id, class, .. } = resource;
    if class != MANAGER_CLASS {
        let help = format!("write `resource_class_name = \"{MANAGER_CLASS}\"`");
        let error = match class.rsplit("::").next()? {
            "TJavaCompanionManager" => {
                Diagnostic::error(format!("`{id}` starts a Java companion, not this program")).help(format!(
                    "{help}, and remove `jdk_bin_path`, `main_class` and `classpath` from its parameters"
                ))
            }
            "TCompanionManager" => {
                Diagnostic::error(format!("a cluster knows `{class}` only by its full name")).help(help)
            }
            _ => return None,
        };
        return Some(error.at(locate(&["resource_class_name"])));
    }
    let warning = match (vanilla::is_enabled(spec), vanilla::named_executable(resource)) {
        (true, Some(executable)) => {
            Diagnostic::warning(format!("workers will start `{executable}`, so this program is not uploaded"))
                .help("remove `executable` to have them start this program")
        }
        (false, None) if resource.parameters.at(&["entrypoint", "executable"]).is_none() => {
            Diagnostic::warning(format!("`{id}` names no program for workers to start")).help(
                "add `vanilla = {enable = %true; pool = …; worker = {count = …}}` beside `spec` to have this program \
                 uploaded, or set `parameters.entrypoint.executable` to its path on the workers",
            )
        }
        _ => return None,
    };
    Some(warning.at(locate(&["parameters", "entrypoint", "executable"])))
}

/// What [`Spec::for_cluster`] cannot arrange: copies and fine times need a producer that this program runs.
fn unserved_copies(pipeline: &Pipeline) -> Vec<Diagnostic> {
    let (spec, readers) = (&pipeline.spec, pipeline.handlers.reader_ids());
    let mut errors = Vec::new();
    for computation @ Computation { id, .. } in &spec.computations {
        let is_served = computation.has_handlers() || readers.contains(id);
        let format = computation.assigner.as_ref().map(|assigner| assigner.format);
        if matches!(format, Some(TimeFormat::Microseconds | TimeFormat::Nanoseconds)) && !readers.contains(id)
        {
            let error =
                Diagnostic::error(format!("on a cluster, `{id}` cannot take a time finer than milliseconds"));
            errors.push(error.at(computation.locate(&["watermark_strategy"])).help(
                "leave it to `#[flow(event_time)]`: in a handler's output, or in the input of a source called `STREAM_reader`",
            ));
        }
        for stream in &computation.outputs {
            let copies = spec.key_copies(stream);
            let is_repeated = |name: &str| copies.iter().filter(|(_, key)| key.name == name).count() > 1;
            errors.extend(copies.iter().find(|(_, key)| !is_served || is_repeated(&key.name)).map(
                |(field, key)| {
                    Diagnostic::error(format!(
                        "on a cluster, `{id}` cannot copy `{field}` of `{stream}` to the key column `{}`",
                        key.name
                    ))
                    .at(computation.locate(&["output_stream_ids", stream]))
                    .help("give the key's fields one name in all streams, or emit the stream from a handler")
                },
            ));
        }
    }
    errors
}

/// A table has no row whose values are all null, so it cannot say that such a state is set.
fn fieldless_state(pipeline: &Pipeline) -> Option<Diagnostic> {
    let (computation, name, ..) =
        crate::companion::tables::uses(pipeline).find(|(_, name, kind, schema)| {
            *kind == ParamKind::State && name.starts_with('/') && schema.columns.is_empty()
        })?;
    let error = Diagnostic::error(format!("a table cannot hold `{name}`, whose type has no fields"));
    Some(
        error
            .at(computation.locate(&["external_state_managers", name]))
            .help("give it one, or make the state internal"),
    )
}
