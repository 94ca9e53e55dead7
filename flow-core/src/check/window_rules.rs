//! The rules about one handler's window. They run in the compiler, and most also at start-up.

use super::findings::{Findings, NOWHERE};
use super::{HandlerInfo, ParamInfo, ParamKind};
use crate::window::WindowShape;

pub(super) const KINDS: &str = "add `tumbling = \"1m\"`, `sliding = \"1m\", every = \"10s\"` or `session = \"30m\"` to its \
                     `#[computation]`";

const fn takes(mut params: &[ParamInfo<'_>], kind: ParamKind) -> bool {
    while let [param, rest @ ..] = params {
        if param.ty.kind as u8 == kind as u8 {
            return true;
        }
        params = rest;
    }
    false
}

impl HandlerInfo<'_> {
    /// Whether it adds its rows to the computation's window.
    pub const fn feeds_window(&self) -> bool {
        takes(self.params, ParamKind::Window)
    }
}

/// A `Window` is that of one row, so it needs a `Message`.
pub(super) const fn placement(params: &[ParamInfo<'_>], position: usize, findings: &mut Findings) {
    let trigger = params[0].ty.kind;
    if !matches!(params[position].ty.kind, ParamKind::Window) {
        return;
    }
    if !matches!(trigger, ParamKind::Message) {
        let help = match trigger {
            ParamKind::Closed => "remove it: the `Closed` derefs to the window's accumulator",
            ParamKind::Late => "remove it: a late row has no window that is open",
            _ => "add rows to the window in a handler that takes a `Message`",
        };
        findings
            .add(NOWHERE, "`Window` needs a `Message`, and this handler takes a `$0`", &[trigger.name()])
            .help(help, &[]);
    } else if takes(params.split_at(position).0, ParamKind::Window) {
        findings
            .add(NOWHERE, "a computation has one window, and this handler takes it twice", &[])
            .help("make the two accumulators fields of one struct", &[]);
    }
}

/// A parameter of a handler whose computation is known to have no window.
pub(super) const fn undeclared(param: &ParamInfo<'_>, findings: &mut Findings) {
    if matches!(param.ty.kind, ParamKind::Window) {
        findings
            .add(NOWHERE, "this handler takes a `Window`, and its computation has no window", &[])
            .help(KINDS, &[])
            .help("; if a handler in another file has the window, repeat it here", &[]);
    }
}

/// A parameter that gives no way to merge, in a handler whose window needs one.
pub(super) const fn unmerged(param: &ParamInfo<'_>, findings: &mut Findings) {
    if matches!(param.ty.kind, ParamKind::Window | ParamKind::Closed) {
        findings
            .add(NOWHERE, "sliding and session windows merge accumulators, and this one is not `Merge`", &[])
            .help(
                "put `#[derive(Merge)]` on a struct of aggregates such as `Count`, or implement `Merge`",
                &[],
            );
    }
}

/// The handler that a window is written on.
pub(super) const fn declaration(params: &[ParamInfo<'_>], shape: &WindowShape<'_>, findings: &mut Findings) {
    if takes(params, ParamKind::Window) {
        exact_time(&params[0], shape, findings);
    } else if !takes(params, ParamKind::Closed) {
        findings
            .add(NOWHERE, "this handler has a window, and takes no `Window` to add its rows to", &[])
            .help("give it a parameter such as `mut count: Window<Count>`", &[]);
    }
}

/// A host knows a row's time only in whole seconds, so anything finer must be in the row.
pub(super) const fn exact_time(trigger: &ParamInfo<'_>, shape: &WindowShape<'_>, findings: &mut Findings) {
    let name = match trigger.ty.row {
        Some(row) if row.invalid || row.event_time.is_some() => return,
        Some(row) => row.type_name,
        None => "AnyRow",
    };
    if shape.splits_seconds() {
        findings
            .add(NOWHERE, "this window is finer than whole seconds, and `$0` has no exact time", &[name])
            .help("take a struct that has `#[flow(event_time)]` on a `Timestamp` field", &[]);
    }
}
