//! Writing into a spec what windows need: a state that holds them, and a timer stream that closes them.

use super::build_view::implied_watches;
use super::pick::Picks;
use super::{ComputationView, HandlerInfo, ParamInfo, ParamKind};
use crate::spec::{Computation, Diagnostic, Diagnostics, EXTENSIONS, Kind, Spec};
use crate::window::OPEN_WINDOWS;
use crate::yson::Node;

/// The spec with the windows of these handlers. One that has them already stays as it is. What is wrong with a window
/// is left for [`link`](super::link) to find.
pub fn add_windows(spec: Spec, handlers: &[HandlerInfo<'_>], diagnostics: &mut Diagnostics) -> Option<Spec> {
    if handlers.iter().all(|handler| handler.window.is_none()) {
        return Some(spec);
    }
    let mut document = spec.document.clone();
    for computation in spec.computations.iter().filter(|it| it.has_handlers() && it.kind == Kind::Transform) {
        let own: Vec<_> = handlers.iter().filter(|handler| handler.computation == computation.id).collect();
        let Some(shape) = own.iter().find_map(|handler| handler.window) else { continue };
        let node = document.entry("spec").entry("computations").entry(&computation.id);
        if computation.window.is_none() {
            let states = computation.states.iter().map(|state| state.name.as_str());
            if states.chain(computation.local_streams().map(|(_, id)| id)).any(|name| name == OPEN_WINDOWS) {
                let message =
                    format!("`{}` keeps its windows under the name `{OPEN_WINDOWS}`", computation.id);
                let help = "give its state or stream of that name another";
                diagnostics.push(Diagnostic::error(message).at(computation.locate(&[])).help(help));
                return None;
            }
            *node.entry("parameters").entry(EXTENSIONS).entry("window") = shape.to_string().into();
        }
        write(&spec, computation, &own, node);
    }
    Spec::reread(document, diagnostics)
}

fn write(spec: &Spec, computation: &Computation, handlers: &[&HandlerInfo<'_>], node: &mut Node) {
    let names = |params: Vec<&ParamInfo<'_>>| -> Vec<String> {
        ComputationView::with(spec, computation, |view| {
            params.iter().flat_map(|param| Picks::new(view, param)).map(|it| it.name.to_owned()).collect()
        })
    };
    add_state(OPEN_WINDOWS, computation, node);

    // A timer that waited for a stream which descends from it would wait for ever.
    let fed = names(handlers.iter().filter(|it| it.feeds_window()).map(|it| &it.params[0]).collect());
    let descendants = descendants(spec, computation);
    let inputs =
        computation.inputs.iter().filter(|input| fed.contains(input) || !descendants.contains(input));
    let watched = inputs.map(String::as_str);
    *node.entry("timer_streams").entry(OPEN_WINDOWS) = Node::map([("streams", Node::list(watched.clone()))]);
    // A key has one timer, for its earliest window, and closing that window sets the next.
    *node.entry("streams_dependency").entry(OPEN_WINDOWS) = ending_in(OPEN_WINDOWS, watched);
    *node.entry("allow_timer_self_dependency") = true.into();

    let closers = handlers.iter().filter(|handler| handler.params[0].ty.kind == ParamKind::Closed);
    let is_effect = |param: &&ParamInfo<'_>| matches!(param.ty.kind, ParamKind::Output | ParamKind::Timers);
    for produced in names(closers.flat_map(|closer| closer.params).filter(is_effect).collect()) {
        *node.entry("streams_dependency").entry(&produced) =
            ending_in(OPEN_WINDOWS, computation.parents(&produced));
        // By default a timer stream watches all that it depends on, and it should go on watching what it did.
        let timer = computation.timers.iter().find(|timer| timer.id == produced);
        if let Some(watches) = timer.and_then(|timer| implied_watches(computation, timer)) {
            *node.entry("timer_streams").entry(&produced).entry("streams") = Node::list(watches);
        }
    }
}

/// Makes `name` the last of the internal states in a computation's node.
pub(super) fn add_state(name: &str, computation: &Computation, node: &mut Node) {
    let internal = computation.states.iter().filter(|state| state.path.is_none());
    *node.entry("parameters").entry("internal_states") = ending_in(name, internal.map(|state| &*state.name));
}

/// The names, with `last` once, at the end.
pub(super) fn ending_in<'a>(last: &'a str, names: impl Iterator<Item = &'a str>) -> Node {
    Node::list(names.filter(|name| *name != last).chain([last]))
}

/// The outputs of a computation, and those of every computation that they reach.
pub(super) fn descendants<'a>(spec: &'a Spec, computation: &'a Computation) -> Vec<&'a String> {
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(&computation.outputs));
    while let Some(stream) = pending.pop() {
        if !found.contains(&stream) {
            found.push(stream);
            pending.extend(spec.consumers(stream).flat_map(|consumer| &consumer.outputs));
        }
    }
    found
}
