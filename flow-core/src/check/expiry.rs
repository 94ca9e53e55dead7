//! The timer stream that expiry is built on.

use super::HandlerInfo;
use crate::spec::{Diagnostics, Kind, Spec};
use crate::state::EXPIRY;
use crate::yson::Node;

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
            *node.entry("streams_dependency").entry(output) =
                Node::list(computation.parents(output).filter(is_other));
        }
        let timers = computation.timers.iter().map(|it| &*it.id).filter(is_other);
        let visitors = computation.visitors.iter().map(|it| &*it.id);
        *node.entry("streams_dependency").entry(EXPIRY) =
            Node::list(inputs().chain(timers).chain(visitors).chain([EXPIRY]));
        *node.entry("timer_streams").entry(EXPIRY) = Node::map([("streams", Node::list(inputs()))]);
        *node.entry("allow_timer_self_dependency") = true.into();
    }
    Spec::reread(document, diagnostics)
}
