//! The rules about the handler that `ordered` is written on. They run in the compiler, and again at start-up.

use super::findings::{Findings, NOWHERE};
use super::{ComputationView, ParamInfo, ParamKind};
use crate::spec::Kind;

pub(super) const NO_BATCHES: &str =
    "take a `Message`, since other streams' rows and timers come between a stream's rows";

/// `needs_key` says that nothing but the attribute can give the computation a key.
pub(super) const fn declaration(
    view: Option<&ComputationView<'_>>,
    trigger: &ParamInfo<'_>,
    needs_key: bool,
    findings: &mut Findings,
) {
    match (trigger.ty.kind, view) {
        (ParamKind::Record, _) => findings
            .add(NOWHERE, "a source reads records as they come, so it cannot be `ordered`", &[])
            .help("write `ordered` on a handler that takes a `Message` of what this one emits", &[]),
        (_, Some(view)) if !matches!(view.kind, Kind::Transform) => findings
            .add(view.class_span, "only a transform can be `ordered`, and `$0` is none", &[view.id])
            .help("make it one: `computation_class_name = \"$0\"`", &[Kind::Transform.companion_class()]),
        (ParamKind::Batch, _) => {
            findings.add(NOWHERE, "a `Batch` handler cannot be `ordered`", &[]).help(NO_BATCHES, &[])
        }
        (ParamKind::Message, _) if needs_key && trigger.key.is_none() => findings
            .add(NOWHERE, "`ordered` puts each key's rows in order, and this handler has no key", &[])
            .help("add `key = FIELD`, or `key = ()` for one order of all rows", &[]),
        _ => findings,
    };
}

/// One of the streams in `ordered = […]`.
pub(super) const fn listed(view: &ComputationView<'_>, stream: &str, findings: &mut Findings) {
    if view.inputs.named(stream).is_none() {
        findings
            .add(view.inputs.span, "`ordered` lists `$0`, which `$1` does not read", &[stream, view.id])
            .help("its input streams are ", &[])
            .help_entries(view.inputs.entries);
    }
}
