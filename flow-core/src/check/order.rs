//! Writing into a spec what `ordered` needs, and the rules about it that need all handlers of a computation.

use super::program::{BoundHandler, ProblemList, place, problems};
use super::window_spec::{add_state, descendants, ending_in};
use super::{ComputationView, HandlerInfo, ParamKind, order_rules};
use crate::order::WAITING_ROWS;
use crate::spec::{Computation, Diagnostic, Diagnostics, Kind, Spec, TimeType};
use crate::yson::Node;

/// The spec with a state and a timer stream for each ordered computation. One that has them already stays as it is.
pub fn add_order(spec: Spec, handlers: &[HandlerInfo<'_>], diagnostics: &mut Diagnostics) -> Option<Spec> {
    if handlers.iter().all(|handler| handler.ordered.is_none()) {
        return Some(spec);
    }
    let mut document = spec.document.clone();
    for computation in &spec.computations {
        let declaring = handlers.iter().find(|it| it.computation == computation.id && it.ordered.is_some());
        // Linking reports the computations that are left out here.
        let is_fit = computation.has_handlers() && computation.kind == Kind::Transform && !computation.is_map;
        let Some(handler) = declaring.filter(|_| is_fit) else { continue };
        if let Some(obstacle) = obstacle(&spec, computation) {
            diagnostics.push(obstacle.note(format!("{} has `ordered`", place(handler))));
            return None;
        }
        write(computation, document.entry("spec").entry("computations").entry(&computation.id));
    }
    Spec::reread(document, diagnostics)
}

fn obstacle(spec: &Spec, computation: &Computation) -> Option<Diagnostic> {
    let id = &computation.id;
    if let Some(input) = descendants(spec, computation).into_iter().find(|it| computation.inputs.contains(it))
    {
        let error = format!("`{id}` is ordered, and its input `{input}` comes from its own output");
        let help = "its rows would wait for a watermark that they hold back; order them in a computation before the cycle";
        return Some(
            Diagnostic::error(error).at(computation.locate(&["input_stream_ids", input])).help(help),
        );
    }
    let mut timers = computation.timers.iter().filter(|timer| timer.time_type == TimeType::Event);
    let delayed = timers.find(|timer| timer.watches.iter().any(|(_, delay)| !delay.is_zero()))?;
    let error = format!("`{id}` is ordered, so the timers of `{}` cannot wait behind its rows", delayed.id);
    let span = computation.locate(&["timer_streams", &delayed.id, "streams_with_delays"]);
    let help = "remove `streams_with_delays`, and add the delay to the trigger";
    Some(Diagnostic::error(error).at(span).help(help))
}

fn write(computation: &Computation, node: &mut Node) {
    add_state(WAITING_ROWS, computation, node);
    let inputs = || computation.inputs.iter().map(String::as_str);

    // Timers take their place among the rows of all inputs, so they wait for all, whatever they watched before.
    let event_timers = computation.timers.iter().filter(|timer| timer.time_type == TimeType::Event);
    for id in event_timers.map(|timer| timer.id.as_str()).chain([WAITING_ROWS]) {
        let timer = node.entry("timer_streams").entry(id);
        *timer.entry("streams") = Node::list(inputs());
        timer.as_map_mut().and_then(|keys| keys.remove("streams_with_delays"));
    }
    // Whatever a handler does, it does when its row's wait is over, and it may then set a timer that has to wait too.
    for produced in computation.dependencies.keys() {
        *node.entry("streams_dependency").entry(produced) =
            ending_in(WAITING_ROWS, computation.parents(produced));
    }
    *node.entry("streams_dependency").entry(WAITING_ROWS) = ending_in(WAITING_ROWS, inputs());
    *node.entry("allow_timer_self_dependency") = true.into();
}

pub(super) fn check(
    computation: &Computation,
    view: &ComputationView<'_>,
    bindings: &[BoundHandler<'_>],
    report: &mut ProblemList,
) {
    let (id, handlers) = (&computation.id, || bindings.iter().map(|binding| binding.handler));
    let declaring = || handlers().filter_map(|handler| Some((handler, handler.ordered?)));
    let Some((first, _)) = declaring().next() else {
        if computation.is_ordered() && !bindings.is_empty() {
            let error = format!("the spec makes `{id}` ordered, and none of its handlers has `ordered`");
            let span = computation.locate(&["timer_streams", WAITING_ROWS]);
            let help = format!("remove every `{WAITING_ROWS}` from the computation");
            report.push(Diagnostic::error(error).at(span).help(help));
        }
        return;
    };
    for (handler, streams) in declaring() {
        let found = problems(|findings| {
            order_rules::declaration(Some(view), &handler.params[0], computation.is_map, findings);
            streams.iter().for_each(|stream| order_rules::listed(view, stream, findings));
        });
        found.into_iter().for_each(|problem| report.about(problem, handler, None));
    }
    let lists: Vec<_> = declaring().filter(|(_, streams)| !streams.is_empty()).collect();
    if lists.windows(2).any(|pair| pair[0].1 != pair[1].1) {
        let error = Diagnostic::error(format!("the handlers of `{id}` give its streams different orders"));
        let has =
            |(handler, streams): (_, &[&str])| format!("{} has `[{}]`", place(handler), streams.join(", "));
        report.push(lists.into_iter().map(has).fold(error.help("write the list once"), Diagnostic::note));
    }
    for batch in handlers().filter(|it| it.params[0].ty.kind == ParamKind::Batch && it.ordered.is_none()) {
        let error = Diagnostic::error(format!("`{id}` is ordered, so it cannot have a `Batch` handler"));
        let error = error.note(format!("{} has `ordered`", place(first))).help(order_rules::NO_BATCHES);
        report.about(error, batch, None);
    }
    if !computation.is_ordered() && !report.has_errors() {
        let error = Diagnostic::error(format!("the spec of `{id}` lacks what `ordered` needs"));
        let help = "launch the pipeline with this program, or with the spec that its `spec` command prints";
        report.about(error.help(help), first, None);
    }
}
