//! The `ttl` that handlers agree on, and the timer stream that expiry is built on.

use std::time::Duration;

use super::program::{BoundHandler, ProblemList, place, usages};
use super::{HandlerInfo, ParamKind};
use crate::spec::{Diagnostic, Diagnostics, Kind, Spec};
use crate::state::EXPIRY;
use crate::yson::{Node, duration};

/// A `ttl` is written on any of a state's parameters, and holds for them all.
pub(super) fn conflicts(id: &str, bindings: &[BoundHandler<'_>], report: &mut ProblemList) {
    let users = usages(bindings, &[ParamKind::State]);
    let written: Vec<_> = users.iter().filter_map(|it| Some((it.entry.name, it.param.ttl?, it))).collect();
    for &(state, ttl, usage) in &written {
        if written.iter().any(|&(name, other, _)| name == state && other != ttl) {
            let ttl = duration::format(Duration::from_secs(ttl));
            let error = Diagnostic::error(format!("state `{state}` of `{id}` has more than one `ttl`"))
                .note(format!("{} has `{ttl}`", place(usage.handler)))
                .help("write it once; it holds for every handler that takes the state");
            report.push(error);
        }
    }
}

/// The spec with a timer stream for each computation that has a `ttl`. Any handler may set its timers, and nothing
/// derives from them, so they hold no watermark back. It comes after all else that adds timer streams.
pub fn add_expiry(spec: Spec, handlers: &[HandlerInfo<'_>], diagnostics: &mut Diagnostics) -> Option<Spec> {
    let with_ttl = handlers.iter().filter(|it| it.params.iter().any(|param| param.ttl.is_some()));
    let ids: Vec<_> = with_ttl.map(|handler| handler.computation).collect();
    if ids.is_empty() {
        return Some(spec);
    }
    let mut document = spec.document.clone();
    for computation in &spec.computations {
        if !ids.contains(&&*computation.id) || computation.kind != Kind::Transform {
            continue;
        }
        let node = document.entry("spec").entry("computations").entry(&computation.id);
        let inputs = || computation.inputs.iter().map(String::as_str);
        let is_other = |id: &&str| *id != EXPIRY;
        for output in &computation.outputs {
            let parents = computation.dependencies.get(output).into_iter().flatten().map(String::as_str);
            *node.entry("streams_dependency").entry(output) = Node::list(parents.filter(is_other));
        }
        let timers = computation.timers.iter().map(|it| &*it.id).filter(is_other);
        let visitors = computation.visitors.iter().map(|it| &*it.id);
        *node.entry("streams_dependency").entry(EXPIRY) =
            Node::list(inputs().chain(timers).chain(visitors).chain([EXPIRY]));
        *node.entry("timer_streams").entry(EXPIRY) = Node::map([("streams", Node::list(inputs()))]);
        *node.entry("allow_timer_self_dependency") = true.into();
    }
    let (spec, found) = Spec::from_document(document);
    // The warnings are those that the spec had before.
    diagnostics.extend(found.errors().cloned());
    spec
}
