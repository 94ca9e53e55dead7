//! The rules about `ttl` and collections that the compiler checks too.

use super::findings::{Findings, NOWHERE};
use super::{ComputationView, EntryView, ParamInfo, ParamKind};
use crate::spec::Kind;

/// What can be said of a parameter with no spec.
pub(super) const fn placement(trigger: &ParamInfo<'_>, param: &ParamInfo<'_>, findings: &mut Findings) {
    if param.ttl.is_some() && !matches!(param.ty.kind, ParamKind::State) {
        findings
            .add(NOWHERE, "`#[flow(ttl = …)]` has no meaning for `$0`", &[param.ty.name()])
            .help("put it on a `State`, a `MapState` or a `ListState`", &[]);
    } else if param.ttl.is_some() && matches!(trigger.ty.kind, ParamKind::Record) {
        findings
            .add(NOWHERE, "`ttl` follows the watermark, and a `Record` handler has none", &[])
            .help("emit rows to a `Message` handler, and keep the state there", &[]);
    } else if let [(_, name), ..] = param.overrides {
        external(param, name, findings);
    } else if let Some(row) = param.ty.row
        && let Some(name) = row.state
    {
        external(param, name, findings);
    }
}

/// What the spec adds to that.
pub(super) const fn declared(
    view: &ComputationView<'_>,
    param: &ParamInfo<'_>,
    state: &EntryView<'_>,
    findings: &mut Findings,
) {
    external(param, state.name, findings);
    if param.ttl.is_some() && !matches!(view.kind, Kind::Transform) {
        findings
            .add(view.class_span, "`$0` is a $1, which cannot have a `ttl`", &[view.id, view.kind.noun()])
            .help("emit rows to a transform, and keep the state there", &[]);
    }
}

/// An external state is a table of the user's, with one row for a key and no column for times.
const fn external(param: &ParamInfo<'_>, name: &str, findings: &mut Findings) {
    let what = match (param.ty.collection, param.ttl) {
        (Some(_), _) => "be a collection",
        (_, Some(_)) => "have a `ttl`",
        _ => return,
    };
    if matches!(name.as_bytes(), [b'/', ..]) {
        findings
            .add(NOWHERE, "`$0` is an external state, which cannot $1", &[name, what])
            .help("use an internal state: `#[flow(state = \"$0\")]`", &[name.split_at(1).1]);
    }
}
