//! The rules about a window that need all handlers of its computation.

use super::program::{BoundHandler, ProblemList, place, problems, usages};
use super::window_rules::{KINDS, exact_time};
use super::{HandlerInfo, ParamKind, graph};
use crate::spec::{Computation, Diagnostic, EXTENSIONS, Kind, Spec};
use crate::window::WindowShape;

pub(super) fn check(computation: &Computation, bindings: &[BoundHandler<'_>], report: &mut ProblemList) {
    let id = &computation.id;
    let handlers = || bindings.iter().map(|binding| binding.handler);
    let called_by = |kind| handlers().filter(|it| it.params[0].ty.kind == kind).collect::<Vec<_>>();
    let (closers, feeders) =
        (called_by(ParamKind::Closed), handlers().filter(|it| it.feeds_window()).collect::<Vec<_>>());
    late_handlers(id, bindings, report);
    let in_spec = computation.locate(&["parameters", EXTENSIONS, "window"]);
    let Some((first, shape)) = handlers().find_map(|handler| Some((handler, handler.window?))) else {
        let users = [feeders, closers].concat();
        let error = Diagnostic::error(format!("`{id}` has no window"))
            .help(format!("on the handler that takes the `Window`, {KINDS}"));
        users.iter().for_each(|user| report.about(error.clone(), user, None));
        if let Some(written) =
            computation.window.as_ref().filter(|_| users.is_empty() && !bindings.is_empty())
        {
            let error = format!("the spec gives `{id}` the window `{written}`, and its handlers have none");
            let help = "remove `window` and every `open_windows` from the computation";
            report.push(Diagnostic::error(error).at(in_spec).help(help));
        }
        return;
    };

    let has = |handler: &HandlerInfo<'_>| handler.window.map(|it| format!("{} has `{it}`", place(handler)));
    if let Some(other) = handlers().find(|it| it.window.is_some_and(|other| other != shape)) {
        let error = Diagnostic::error(format!("the handlers of `{id}` have different windows"))
            .help("a computation has one window: write it once, or give one handler another id");
        report.push([first, other].into_iter().filter_map(has).fold(error, Diagnostic::note));
    } else if computation.kind == Kind::Transform && computation.window != Some(shape.to_string()) {
        report.about(window_mismatch(computation, &shape), first, None);
    }
    if feeders.is_empty() {
        let error = Diagnostic::error(format!("no handler of `{id}` adds rows to its window"));
        report.about(error.help("give a `Window` parameter to a `Message` handler"), first, None);
    }
    for feeder in feeders {
        let found = problems(|findings| exact_time(&feeder.params[0], &shape, findings));
        found.into_iter().for_each(|problem| report.about(problem, feeder, None));
    }
    if closers.is_empty() {
        let error = Diagnostic::error(format!("no handler of `{id}` reads its windows when they close"));
        let help = format!("put `#[computation(id = \"{id}\")]` on a function that takes a `Closed`");
        report.about(error.help(help), first, None);
    } else if closers.len() > 1 {
        let error = Diagnostic::error(format!("`{id}` has {} `Closed` handlers", closers.len()))
            .help("keep one, and call the other functions from it");
        closers.iter().for_each(|closer| report.about(error.clone(), closer, None));
    }
}

/// The error for a computation whose spec lacks the window of its code.
pub fn window_mismatch(computation: &Computation, shape: &WindowShape<'_>) -> Diagnostic {
    let id = &computation.id;
    match &computation.window {
        Some(written) => {
            Diagnostic::error(format!("`{id}` has the window `{shape}`, but in the spec it is `{written}`"))
                .at(computation.locate(&["parameters", EXTENSIONS, "window"]))
                .help(format!("make the two agree: in the spec, write `window = \"{shape}\"`"))
        }
        None => Diagnostic::error(format!("the spec of `{id}` lacks what its window needs"))
            .help("launch the pipeline with this program, or with the spec that its `spec` command prints"),
    }
}

fn late_handlers(id: &str, bindings: &[BoundHandler<'_>], report: &mut ProblemList) {
    let (readers, late) = (usages(bindings, &[ParamKind::Message]), usages(bindings, &[ParamKind::Late]));
    let is_ordered = bindings.iter().any(|binding| binding.handler.ordered.is_some());
    for usage in &late {
        let stream = usage.entry.name;
        let error = if !is_ordered
            && !readers.iter().any(|it| it.entry.name == stream && it.handler.feeds_window())
        {
            Diagnostic::error(format!("no handler of `{id}` adds the rows of `{stream}` to a window")).help(
                "a `Late` handler gets the rows that miss their windows, or their turn under `ordered`; \
                 elsewhere, ask `Message::is_late`",
            )
        } else if late.iter().filter(|other| other.entry.name == stream).count() > 1 {
            Diagnostic::error(format!("stream `{stream}` has several `Late` handlers in `{id}`"))
                .help("keep one, and call the other functions from it")
        } else {
            continue;
        };
        report.about(error, usage.handler, None);
    }
}

/// A queue's rows have the time at which they were written, so a source with no assigner is only suspect.
pub(super) fn warn_of_untimed_rows(spec: &Spec, bindings: &[BoundHandler<'_>], report: &mut ProblemList) {
    for reader in usages(bindings, &[ParamKind::Message]) {
        let (id, stream) = (reader.handler.computation, reader.entry.name);
        let (what, outcome) = match spec.computation(id) {
            _ if reader.handler.feeds_window() => ("windows", "fall into one window"),
            Some(computation) if computation.is_ordered() => ("ordered rows", "have one time"),
            _ => continue,
        };
        let is_timed = |stream: &str| spec.producer(stream).is_some_and(|it| it.assigner.is_some());
        let producers =
            graph::originals(spec, stream, is_timed).into_iter().filter_map(|it| spec.producer(it));
        for source in producers.filter(|it| it.passthrough && it.kind.is_source() && it.assigner.is_none()) {
            let warning = Diagnostic::warning(format!(
                "the {what} of `{id}` follow event time, and the spec gives `{stream}` none"
            ));
            let warning =
                warning.at(source.locate(&[])).note(format!("rows that are read from files all {outcome}"));
            let help = format!(
                "give `{}` `watermark_strategy = {{event_timestamp_assigner = {{column = …}}}}`",
                source.id
            );
            report.about(warning.help(help), reader.handler, None);
        }
    }
}
