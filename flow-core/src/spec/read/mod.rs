//! From the document to the model.

mod computation;
mod resource;
mod section;

use std::cell::RefCell;
use std::collections::HashSet;

pub(super) use computation::join_on;
pub(super) use section::Section;

use self::section::with_dynamic;
use super::schema::{self, Purpose};
use super::{Computation, Diagnostic, Diagnostics, Spec, Stream};
use crate::yson::{Node, Span};

/// Also returns the computations that had a bad value, whose model is a guess.
pub(super) fn spec(document: Node, diagnostics: &mut Diagnostics) -> (Spec, HashSet<String>) {
    let log = RefCell::default();
    let root = Section::new(Some(&document), "the config", document.span, &log).knowing(
        "spec dynamic_spec inputs outputs cluster_url proxy_role path vanilla abort_on_unrecognized_options
         abort_on_specs_parseability_error set_flow_core_target direct_controller_commands clients_cache
         clients_cache_factory address_resolver logging jaeger pipe_io_dispatcher solomon_registry
         error_backtrace_enricher query_engine_config grpc_dispatcher tcmalloc fiber_manager resource_tracker
         tcp_dispatcher rpc_dispatcher protobuf_interop",
    );
    root.refuse_repeats(&document);
    if root.get("spec").is_none() && (root.node.is_some() || document.is_entity()) {
        let error = Diagnostic::error("the config has no `spec`").at(document.span);
        root.report(error.help("its outline is `{spec = {computations = {…}}}`"));
    }
    let spec = root.section("spec").knowing(
        "computations streams resources failure_handler validate_binary_version binary_version
         validate_binary_checksum binary_checksum",
    );
    let dynamic = root.section("dynamic_spec").knowing(
        "computations resources throttlers target_state job_tracker job_manager message_distributor
         controller_connector singletons enable_mermaid_graph_describe enable_united_stream_metrics
         flow_view_cache_codec",
    );

    let mut unreadable = HashSet::new();
    let computations = with_dynamic(spec, dynamic, "computations", |id, section, dynamic| {
        let (computation, is_sound) = section.attempt(|| {
            section.require("computation_class_name");
            computation::read(&id, section, dynamic)
        });
        if !is_sound {
            unreadable.insert(id);
        }
        computation
    });
    let resources = with_dynamic(spec, dynamic, "resources", resource::read);
    let streams = streams(spec.section("streams"), &computations);
    diagnostics.extend(log.take());
    (Spec { document, computations, streams, resources }, unreadable)
}

pub(super) fn job(id: &str, spec: &Node, dynamic_spec: &Node) -> Result<Computation, Diagnostics> {
    let log = RefCell::default();
    let section = |node, name| Section::new(Some(node), name, Span::default(), &log);
    let computation = computation::read(id, section(spec, "spec"), section(dynamic_spec, "dynamic_spec"));
    log.take().into_result(computation)
}

fn streams(section: Section<'_>, computations: &[Computation]) -> Vec<Stream> {
    let declared = |(id, stream): (String, Section<'_>)| {
        stream.knowing("schema class_name migration_function");
        let read = |node| stream.attempt(|| schema::read(node, Purpose::Stream, stream).schema());
        // A schema with a bad column is left out, or its readers would be blamed for the gap.
        let schema = stream.get("schema").map(read).and_then(|(schema, is_sound)| is_sound.then_some(schema));
        Stream { id, schema }
    };
    let mut streams: Vec<_> = section.members_by_id().into_iter().map(declared).collect();
    let mut seen: HashSet<_> = streams.iter().map(|stream| stream.id.clone()).collect();
    let outputs = computations.iter().flat_map(|computation| &computation.outputs);
    streams.extend(
        outputs.filter(|&id| seen.insert(id.clone())).map(|id| Stream { id: id.clone(), schema: None }),
    );
    streams
}
