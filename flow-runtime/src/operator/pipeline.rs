//! A spec and the handlers that fit it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::check::{Linked, ParamKind};
use flow_core::spec::{Computation, Diagnostic, Diagnostics, Resource, Severity, Spec, SpecSource};
use flow_core::yson::{self, Node, Span};

use super::executor::in_runtime;
use super::hook::{Hook, LoadResource, Shared};
use super::program::Program;
use super::registry::{Handler, Handlers};
use crate::error::Error;
use crate::panics;

pub(crate) struct Pipeline {
    pub source: SpecSource,
    pub spec: Spec,
    pub linked: Linked,
    pub handlers: Handlers,
    /// The argument that chooses it, in a program that has several.
    #[cfg_attr(not(feature = "companion"), expect(dead_code, reason = "only a launch passes it on"))]
    pub name: Option<&'static str>,
}

impl Pipeline {
    /// Adds the checks that need the handlers' Rust types to those of linking. `None` if any problem is an error.
    pub(super) fn new(
        source: SpecSource,
        spec: Spec,
        linked: Option<Linked>,
        handlers: Handlers,
        is_draft: bool,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let severity = if is_draft { Severity::Warning } else { Severity::Error };
        check_parameters(&spec, &handlers, severity, diagnostics);
        let pipeline = Self { source, spec, linked: linked?, handlers, name: None };
        pipeline.check_states(diagnostics);
        pipeline.check_accumulators(diagnostics);
        pipeline.check_resources(severity, diagnostics);
        (!diagnostics.has_errors()).then_some(pipeline)
    }

    /// Whether the spec was made from the handlers.
    pub(crate) fn is_generated(&self) -> bool {
        self.source.bytes.is_empty()
    }

    /// One for each of `spec.computations`; `None` where there are no handlers. Each resource is loaded once.
    pub(crate) fn programs(&self) -> Result<Vec<Option<Arc<Program>>>, Error> {
        let mut loaded = BTreeMap::new();
        let program = |computation| self.program(computation, &mut loaded);
        self.spec.computations.iter().map(program).collect()
    }

    /// One computation's part of [`programs`](Self::programs). `loaded` has the resources built so far, by id.
    pub(crate) fn program(
        &self,
        computation: &Computation,
        loaded: &mut BTreeMap<String, Shared>,
    ) -> Result<Option<Arc<Program>>, Error> {
        if !computation.has_handlers() {
            return Ok(None);
        }
        let mut resources = |alias: &str, load| {
            let resource = self.resource(computation, alias);
            if !loaded.contains_key(&resource.id) {
                let parameters = resource_parameters(&resource.parameters, &resource.dynamic_parameters);
                let built = load_resource(&resource.id, &parameters, load, self.handlers.has_async())?;
                loaded.insert(resource.id.clone(), built);
            }
            Ok(loaded[&resource.id].clone())
        };
        let handlers = self.handlers_of(computation);
        Ok(Some(Arc::new(Program::new(computation, &self.linked.schemas, handlers, &mut resources)?)))
    }

    fn handlers_of(
        &self,
        computation: &Computation,
    ) -> impl Iterator<Item = (&'static Handler, &[Vec<String>])> {
        let all = self.handlers.0.iter().copied().zip(self.linked.names.iter().map(Vec::as_slice));
        all.filter(|(handler, _)| handler.info.computation == computation.id)
    }

    fn resource(&self, computation: &Computation, alias: &str) -> &Resource {
        let used = computation.resources.iter().find(|used| used.alias == alias);
        used.and_then(|used| self.spec.resource(&used.id)).expect("linking finds only declared resources")
    }

    /// Linking compares names and columns, which two types in different modules may share.
    fn check_states(&self, diagnostics: &mut Diagnostics) {
        for computation @ Computation { id, .. } in &self.spec.computations {
            let mut first_users = BTreeMap::new();
            for (handler, names) in self.handlers_of(computation) {
                for (hook, names) in handler.hooks.iter().zip(names) {
                    let (Hook::State(new), [state]) = (hook, &names[..]) else { continue };
                    let column = new(false);
                    let ty = (&*column as &dyn Any).type_id();
                    let user = format!("`{}` is {}", column.type_name(), needed_by(handler));
                    let (first_ty, first_user) =
                        first_users.entry(state).or_insert_with(|| (ty, user.clone()));
                    if *first_ty != ty {
                        let error = Diagnostic::error(format!(
                            "state `{state}` of `{id}` has more than one Rust type"
                        ));
                        let error = error.at(computation.locate(&[])).note(&*first_user).note(user);
                        diagnostics.push(error.help("use one type, or declare a state for each"));
                    }
                }
            }
        }
    }

    fn check_accumulators(&self, diagnostics: &mut Diagnostics) {
        for computation @ Computation { id, .. } in &self.spec.computations {
            let mut users = self.handlers_of(computation).filter_map(|(handler, _)| {
                let column = (handler.window_hook()?.new)(false);
                let user = format!("`{}` is {}", column.type_name(), needed_by(handler));
                Some(((&*column as &dyn Any).type_id(), user))
            });
            let Some((first_type, first_user)) = users.next() else { continue };
            if let Some((_, other_user)) = users.find(|(ty, _)| *ty != first_type) {
                let error =
                    Diagnostic::error(format!("the window of `{id}` has more than one accumulator type"));
                let help = "use one type; a struct can have a field for each stream";
                diagnostics.push(error.note(first_user).note(other_user).help(help));
            }
        }
    }

    fn check_resources(&self, severity: Severity, diagnostics: &mut Diagnostics) {
        let mut types = BTreeMap::new();
        for computation in &self.spec.computations {
            for (handler, names) in self.handlers_of(computation) {
                for (hook, names) in handler.hooks.iter().zip(names) {
                    let (Hook::Resource { check, type_name, .. }, [alias]) = (hook, &names[..]) else {
                        continue;
                    };
                    let resource = self.resource(computation, alias);
                    let (id, name) = (&resource.id, type_name());
                    let span = self.spec.locate(&["spec", "resources", id]);
                    let problem = match types.insert(id, name) {
                        None => {
                            let parameters =
                                resource_parameters(&resource.parameters, &resource.dynamic_parameters);
                            let Err(error) = check(&parameters) else { continue };
                            let what = format!("the parameters of the resource `{id}`");
                            unreadable(&what, id, &error, span, severity)
                        }
                        Some(other) if other == name => continue,
                        Some(other) => {
                            let message = format!("the resource `{id}` is both a `{other}` and a `{name}`");
                            Diagnostic::error(message).at(span).help("declare one resource for each type")
                        }
                    };
                    diagnostics.push(problem.note(needed_by(handler)));
                }
            }
        }
    }
}

fn check_parameters(spec: &Spec, handlers: &Handlers, severity: Severity, diagnostics: &mut Diagnostics) {
    let mut reported = Vec::new();
    for handler in &handlers.0 {
        let computation = spec.computation(handler.info.computation).filter(|it| it.has_handlers());
        let Some(computation @ Computation { id, .. }) = computation else { continue };
        for (param, hook) in handler.info.params.iter().zip(handler.hooks) {
            let Hook::Params { parse, .. } = hook else { continue };
            let (node, what, section) = match param.ty.kind {
                ParamKind::DynamicParams => {
                    (&computation.dynamic_parameters, "dynamic parameters", "dynamic_spec")
                }
                _ => (&computation.parameters, "parameters", "spec"),
            };
            let Err(error) = parse(node) else { continue };
            let span = spec.locate(&[section, "computations", id, "parameters"]);
            let span = if span == Span::default() { computation.locate(&[]) } else { span };
            let problem = unreadable(&format!("the {what} of `{id}`"), id, &error, span, severity);
            if !reported.contains(&problem) {
                reported.push(problem.clone());
                diagnostics.push(problem.note(needed_by(handler)));
            }
        }
    }
}

/// Points at the bad value or, if the fault is in the map as a whole, at `whole`.
fn unreadable(what: &str, id: &str, error: &yson::Error, whole: Span, severity: Severity) -> Diagnostic {
    let mut diagnostic = Diagnostic::from(error);
    diagnostic.severity = severity;
    if whole == Span::default() && diagnostic.help.is_none() {
        let missing =
            error.message().strip_prefix("the key `").and_then(|rest| rest.strip_suffix("` is missing"));
        diagnostic.help = Some(match missing.filter(|_| error.path().is_empty()) {
            Some(field) => format!("add `--set {id}.{field}=VALUE`, or give the field a `#[serde(default)]`"),
            None => format!("parameters are given as `--set {id}.KEY=VALUE`"),
        });
    }
    diagnostic.message = format!("cannot read {what}: {}", diagnostic.message);
    if diagnostic.span.is_none() || error.path().is_empty() { diagnostic.at(whole) } else { diagnostic }
}

fn needed_by(handler: &Handler) -> String {
    format!("needed by `{}` at {}:{}", handler.info.function, handler.info.file, handler.info.line)
}

/// The static parameters, with the dynamic ones laid over them.
pub(crate) fn resource_parameters(fixed: &Node, dynamic: &Node) -> Node {
    let mut parameters = fixed.clone();
    if let Some(map) = parameters.as_map_mut() {
        map.remove("companion_resource_class");
    }
    for entry in dynamic.entries() {
        *parameters.entry(&entry.name()) = entry.node.clone();
    }
    parameters
}

/// In a program that `has_async` handlers, a resource may need their runtime in order to be built.
pub(crate) fn load_resource(
    id: &str,
    parameters: &Node,
    load: LoadResource,
    has_async: bool,
) -> Result<Shared, Error> {
    let load = || panics::catch(|| load(parameters));
    let outcome = if has_async { in_runtime(load)? } else { load() };
    outcome
        .unwrap_or_else(|panic| Err(panic.into()))
        .map_err(|error| Error::Failed(format!("cannot load the resource `{id}`: {error:#}")))
}
