//! The rules about `async` handlers. Their calls overlap, so nothing may pass from one to the next.

use super::findings::{Findings, NOWHERE};
use super::program::{BoundHandler, ProblemList};
use super::{ParamInfo, ParamKind};
use crate::spec::Diagnostic;

/// Whether an `async` handler can have this parameter. Only the compiler applies it, since it needs no spec.
pub(super) const fn parameter(param: &ParamInfo<'_>, findings: &mut Findings) {
    let name = param.ty.name();
    match param.ty.kind {
        ParamKind::State | ParamKind::Timers | ParamKind::Window => findings
            .add(NOWHERE, "an `async` handler cannot take `$0`, since its calls overlap", &[name])
            .help("emit a row from here, and take `$0` in a plain `fn` of another computation", &[name]),
        ParamKind::Batch => findings
            .add(NOWHERE, "a `Batch` handler cannot be `async`", &[])
            .help("take a `Message`, and say with `concurrency` how many calls may overlap", &[]),
        ParamKind::Timer | ParamKind::Visit | ParamKind::Closed | ParamKind::Late => findings
            .add(NOWHERE, "a `$0` handler cannot be `async`", &[name])
            .help("emit a row from a plain `fn`, and take that `Message` in an `async fn` of another computation", &[]),
        _ => findings,
    };
}

/// The handlers of one computation are all `async` or all plain, and share one `concurrency`.
pub(super) fn check(id: &str, bindings: &[BoundHandler<'_>], report: &mut ProblemList) {
    let handlers = || bindings.iter().map(|binding| binding.handler);
    let given: Vec<_> = handlers().filter_map(|handler| handler.calls?.concurrency).collect();
    let error = if handlers().any(|it| it.calls.is_some()) && handlers().any(|it| it.calls.is_none()) {
        Diagnostic::error(format!("`{id}` has both `async` and plain handlers"))
            .help("make them all `async`, or give the `async` ones a computation of their own")
    } else if given.windows(2).any(|pair| pair[0] != pair[1]) {
        Diagnostic::error(format!("the handlers of `{id}` disagree about `concurrency`"))
            .help("it bounds the calls of the whole computation, so write it on one handler")
    } else {
        return;
    };
    handlers().for_each(|handler| report.about(error.clone(), handler, None));
}
