//! Tying a program's handlers to a spec, at start-up.

use std::collections::BTreeMap;

use super::build_view::{ViewArena, ViewContext};
use super::program::{BoundHandler, ProblemList};
use super::{HandlerInfo, ParamNames, async_rules, infer, order, program, windows};
use crate::schema::Schema;
use crate::spec::{Computation, Diagnostic, Diagnostics, Spec, schema_to_yson};
use crate::yson::Node;

/// What handlers and a spec that agree have to say together.
#[derive(Clone, Debug)]
pub struct Linked {
    /// Every stream between computations. Declared schemas are kept, and gain the marks of the types that use
    /// them. A stream is missing if nothing says what its columns are: it then has what the input has.
    pub schemas: BTreeMap<String, Schema>,
    /// The columns that each source computation reads. One that takes whatever there is, is missing.
    pub sources: BTreeMap<String, Schema>,
    /// One for each handler, in their order.
    pub names: Vec<ParamNames>,
}

impl Linked {
    /// The spec's document as a cluster needs it, with each schema that it lacks written in.
    pub fn filled(&self, spec: &Spec) -> Node {
        let mut document = spec.document.clone();
        for stream in spec.streams.iter().filter(|stream| stream.schema.is_none()) {
            if let Some(schema) = self.schemas.get(&stream.id) {
                *document.entry("spec").entry("streams").entry(&stream.id).entry("schema") =
                    schema_to_yson(schema);
            }
        }
        spec.for_cluster(&mut document, &self.schemas);
        document
    }
}

/// Checks a whole program against its spec, and reports every problem. The result is `None` if any is an error.
pub fn link(spec: &Spec, handlers: &[HandlerInfo<'_>]) -> (Option<Linked>, Diagnostics) {
    let mut report = ProblemList::default();
    let mut misnamed = Vec::new();
    for handler in handlers {
        if let Err(error) = find_computation(spec, handler.computation) {
            report.about(*error, handler, None);
            let ids: Vec<_> = spec.computations.iter().map(|computation| computation.id.as_str()).collect();
            misnamed.extend(crate::names::nearest(handler.computation, &ids));
        }
    }

    let arena = ViewArena::default();
    let mut names = vec![ParamNames::new(); handlers.len()];
    let mut bindings = Vec::new();
    for computation in spec.computations.iter().filter(|computation| computation.has_handlers()) {
        let view = arena.view(ViewContext::Spec(spec), computation);
        let first = bindings.len();
        for (handler, names) in
            handlers.iter().zip(&mut names).filter(|(it, _)| it.computation == computation.id)
        {
            let binding = BoundHandler::check(&view, handler, &mut report);
            *names = binding.names();
            bindings.push(binding);
        }
        let own = &bindings[first..];
        program::conflicts(&view, own, &mut report);
        async_rules::check(&computation.id, own, &mut report);
        windows::check(computation, own, &mut report);
        order::check(computation, &view, own, &mut report);
        // A handler with a misspelled id has been reported, and is likely the one that is missing here.
        if !misnamed.contains(&computation.id.as_str()) {
            program::coverage(&view, own, handlers, &mut report);
        }
    }
    windows::warn_of_untimed_rows(spec, &bindings, &mut report);
    program::shared_tables(spec, &bindings, &arena, &mut report);
    let (schemas, sources) = infer::schemas(spec, &bindings, &mut report);
    let diagnostics = report.finish();
    ((!diagnostics.has_errors()).then_some(Linked { schemas, sources, names }), diagnostics)
}

/// As [`link`], for a cluster's job. The worker gives the streams' schemas, and by resource id the
/// `companion_resource_class` of each resource that it has loaded. `handlers` are those of this computation.
pub fn link_computation(
    computation: &Computation,
    schemas: &BTreeMap<String, Schema>,
    handlers: &[HandlerInfo<'_>],
    resource_classes: &BTreeMap<String, String>,
) -> Result<Vec<ParamNames>, Diagnostics> {
    let mut report = ProblemList::default();
    let arena = ViewArena::default();
    // The runtime fills the copies of key columns and no row type has them, so the rules must not see them.
    let mut schemas = schemas.clone();
    for (stream, schema) in &mut schemas {
        let (named, key) = (computation.key_in(stream), computation.key.plain());
        let written = computation.copies.get(stream).into_iter().flatten().map(|(_, copy)| copy);
        let read = key.columns.iter().map(|column| &column.name).filter(|name| named.column(name).is_none());
        let copies: Vec<_> = written.chain(read).collect();
        schema.columns.retain(|column| !copies.contains(&&column.name));
    }
    let view = arena.view(ViewContext::Job { schemas: &schemas, resource_classes }, computation);
    let bindings: Vec<_> =
        handlers.iter().map(|handler| BoundHandler::check(&view, handler, &mut report)).collect();
    program::conflicts(&view, &bindings, &mut report);
    async_rules::check(&computation.id, &bindings, &mut report);
    windows::check(computation, &bindings, &mut report);
    order::check(computation, &view, &bindings, &mut report);
    program::coverage(&view, &bindings, handlers, &mut report);
    report.finish().into_result(bindings.iter().map(BoundHandler::names).collect())
}

/// The computation that a handler's id names, if it is one that runs handlers.
pub fn find_computation<'a>(spec: &'a Spec, id: &str) -> Result<&'a Computation, Box<Diagnostic>> {
    let Some(computation) = spec.computation(id) else {
        let open = spec.computations.iter().filter(|computation| computation.has_handlers());
        let known: Vec<_> = open.map(|computation| computation.id.as_str()).collect();
        let help = match crate::names::nearest(id, &known) {
            Some(near) => format!("did you mean `{near}`?"),
            None if known.is_empty() => {
                "add it to `computations`; none of those there runs handlers".to_owned()
            }
            None => {
                format!("add it to `computations`, or use an id that is there: {}", crate::names::list(known))
            }
        };
        let error = Diagnostic::error(format!("the spec has no computation `{id}`"));
        return Err(Box::new(error.at(spec.locate(&["spec", "computations"])).help(help)));
    };
    if computation.has_handlers() {
        return Ok(computation);
    }
    let what = if computation.passthrough { "is a built-in passthrough" } else { "runs a C++ function" };
    let error = Diagnostic::error(format!("`{id}` {what}, which calls no handlers"))
        .at(computation.locate(&["computation_class_name"]))
        .help(format!("give it `computation_class_name = \"{}\"`", computation.kind.companion_class()));
    Err(Box::new(error))
}
