//! What can be wrong between the handlers of a program that has no spec file. Each message names the handlers.

use std::collections::BTreeSet;

use super::outline::{Declaration, Outline, READERS, declared};
use crate::check::program::{ProblemList, UNLINKED, check_key, place, problems};
use crate::check::{HandlerInfo, ParamKind, attributes, rules};
use crate::names::{list, nearest};
use crate::schema::FieldInfo;
use crate::spec::Diagnostic;
use crate::yson::duration;

/// Each stage runs only if those before it found nothing, since it relies on what they check.
pub(super) fn find<'a>(outline: &Outline<'a>, handlers: &'a [HandlerInfo<'a>], found: &mut ProblemList) {
    if handlers.is_empty() {
        let error = Diagnostic::error("the program has neither handlers nor a spec file").note(UNLINKED);
        found.push(error.help("put `#[computation(id = \"…\")]` on a function that takes a `Message`"));
    }
    handlers.iter().for_each(|handler| alone(outline, handlers, handler, found));
    if found.has_errors() {
        return;
    }
    for id in outline.computations() {
        keys(outline, id, found);
        clocks(outline, id, found);
        if outline.is_source(id) {
            bounds(&format!("`{id}`"), &outline.entering(id), found);
        }
    }
    let users = outline.all(&[ParamKind::Message, ParamKind::Batch, ParamKind::Output]);
    for stream in users.iter().map(|it| &it.name).collect::<BTreeSet<_>>() {
        producers(outline, stream, found);
        event_times(outline, stream, found);
        idle_bounds(outline, stream, found);
    }
    if !found.has_errors() {
        cycles(outline, found);
    }
    if !found.has_errors() {
        timers_have_time(outline, found);
    }
}

/// `` `Hit` in `on_hit` (src/main.rs:7) ``.
fn described(declaration: &Declaration<'_>) -> String {
    format!("`{}` in {}", declaration.type_name(), place(declaration.handler))
}

/// The compiler has applied most of these rules already, unless the handler has `spec = false`.
fn alone<'a>(
    outline: &Outline<'a>,
    all: &[HandlerInfo<'_>],
    handler: &'a HandlerInfo<'a>,
    found: &mut ProblemList,
) {
    let (id, trigger) = (handler.computation, &handler.params[0]);
    let timer_handlers =
        || all.iter().filter(|it| it.params[0].ty.kind == ParamKind::Timer).map(|it| it.computation);
    let fires = |id: &str| timer_handlers().any(|other| other == id);
    // A timer handler with a misspelt id is reported, and is likely the one that is missing.
    let has_stray_timer = timer_handlers().any(|other| outline.of(other, &[ParamKind::Timers]).is_empty());
    let others: Vec<_> = outline.computations().into_iter().filter(|other| *other != id).collect();
    let timers = outline.names(id, &[ParamKind::Timers]);
    check_key(None, handler, found);
    for (position, param) in handler.params.iter().enumerate() {
        let mut errors = problems(|findings| {
            rules::check(None, handler.params, position, findings);
            attributes::keyed(trigger, param, findings);
        });
        let is_untyped = param.ty.row.is_none();
        let word = param.ty.kind.override_key().map_or("", |key| key.word());
        match param.ty.kind {
            ParamKind::Message | ParamKind::Batch
                if is_untyped && param.key.is_some_and(|key| !key.is_empty()) =>
            {
                let error = Diagnostic::error("`AnyRow` does not say what types the key's fields have");
                errors.push(error.help("take a struct that derives `FlowRow`, or write a spec file"));
            }
            ParamKind::Message
            | ParamKind::Batch
            | ParamKind::Late
            | ParamKind::Output
            | ParamKind::Lookup
                if declared(handler, param).is_empty() =>
            {
                let error = Diagnostic::error(format!("`AnyRow` names no {word}"));
                errors.push(error.help(format!("put `#[flow({word} = \"…\")]` on the parameter")));
            }
            ParamKind::Timers if !fires(id) && !has_stray_timer => {
                let message = format!("`{id}` sets timers, and none of its handlers takes a `Timer`");
                let help = format!("put `#[computation(id = \"{id}\")]` on a function that takes one");
                errors.push(Diagnostic::error(message).help(help));
            }
            ParamKind::Timer if timers.is_empty() => {
                let help = match nearest(id, &others) {
                    Some(near) => format!("did you mean `id = \"{near}\"`?"),
                    None => "give a `Timers` parameter to a handler with the same id".to_owned(),
                };
                errors.push(Diagnostic::error(format!("no handler of `{id}` sets timers")).help(help));
            }
            ParamKind::Timer => {
                if let Some(name) = declared(handler, param).iter().find(|it| !timers.contains(it.as_str())) {
                    let error = Diagnostic::error(format!("no handler of `{id}` sets timers in `{name}`"));
                    errors.push(error.suggest(name, timers.iter().copied()));
                }
            }
            _ => {}
        }
        errors.into_iter().for_each(|error| found.about(error, handler, Some(param)));
    }
    if outline.of(id, READERS).is_empty() && !outline.is_source(id) && !found.has_errors() {
        let error = Diagnostic::error(format!("no handler of `{id}` reads a stream"));
        found.about(error.help("give it a `Message` handler").suggest(id, others), handler, None);
    }
}

/// The handlers of one computation agree on the number and the types of the key's fields.
fn keys(outline: &Outline<'_>, id: &str, found: &mut ProblemList) {
    let readers = outline.of(id, READERS);
    let types = |reader: &Declaration<'_>| {
        Some(
            reader.key()?.iter().map(|field| field.to_column().ty.required().to_string()).collect::<Vec<_>>(),
        )
    };
    let note = |reader: &Declaration<'_>| match reader.key().zip(types(reader)) {
        Some((key, types)) => {
            let fields: Vec<_> =
                key.iter().zip(types).map(|(field, ty)| format!("{}: {ty}", field.field)).collect();
            format!("{} is grouped by ({})", described(reader), fields.join(", "))
        }
        None => format!("{} has no `key`", described(reader)),
    };
    if let Some(other) = readers.iter().find(|reader| types(reader) != types(readers[0])) {
        let help = match (types(readers[0]), types(other)) {
            (Some(one), Some(other)) if one.len() == other.len() => {
                "give the fields the same types, position by position; their names may differ"
            }
            (Some(_), Some(_)) => "list as many fields in each `key`, or give one handler another id",
            _ => "give both a `key`, or give the one without it another id",
        };
        let error = Diagnostic::error(format!("the handlers of `{id}` have different keys"));
        found.push(error.note(note(readers[0])).note(note(other)).help(help));
    }
    let others = outline.of(id, &[ParamKind::Visit]);
    if let (Some(visit), Some(reader)) = (others.first(), readers.first().filter(|it| it.param.key.is_none()))
    {
        let error = Diagnostic::error(format!("`{id}` has no key, so it has no keys to visit"));
        found.about(
            error.note(note(reader)).help("give its `Message` handlers a `key`"),
            visit.handler,
            None,
        );
    }
}

/// A timer stream follows either the clock or event time.
fn clocks(outline: &Outline<'_>, id: &str, found: &mut ProblemList) {
    for pair in outline.of(id, &[ParamKind::Timers]).windows(2) {
        if pair[0].name == pair[1].name && pair[0].param.wall_clock != pair[1].param.wall_clock {
            let (with, without) =
                if pair[0].param.wall_clock { (pair[0], pair[1]) } else { (pair[1], pair[0]) };
            let error = Diagnostic::error(format!("timer stream `{}` of `{id}` has two clocks", with.name))
                .note(format!("{} has `wall_clock`", place(with.handler)))
                .note(format!("{} follows event time", place(without.handler)));
            found.push(error.help(
                "put `#[flow(wall_clock)]` on both, or name another stream with `#[flow(timer = \"…\")]`",
            ));
        }
    }
}

fn producers(outline: &Outline<'_>, stream: &str, found: &mut ProblemList) {
    let writers = outline.named(stream, &[ParamKind::Output]);
    if let Some(other) = writers.iter().find(|it| it.handler.computation != writers[0].handler.computation) {
        let (one, two) = (writers[0].handler.computation, other.handler.computation);
        let error = Diagnostic::error(format!("both `{one}` and `{two}` emit the stream `{stream}`"));
        found.push(error.note(described(writers[0])).note(described(other)).help(
            "give the handlers one id, or name another stream with `#[flow(stream = \"…\")]` on an `Output`; a `Message` \
             can list several",
        ));
    }
}

/// All who say where a stream's event time is say the same, and a reader has it only from those who write it.
fn event_times(outline: &Outline<'_>, stream: &str, found: &mut ProblemList) {
    let (readers, writers) = (outline.named(stream, READERS), outline.named(stream, &[ParamKind::Output]));
    let time = |it: &Declaration<'_>| it.event_time().map(|time| (time.column.to_owned(), time.format));
    let note = |it: &Declaration<'_>| match time(it) {
        Some((column, format)) => format!("{} has it in `{column}`, as {}", described(it), format.name()),
        None => format!("{} has no `#[flow(event_time)]`", described(it)),
    };
    let Some(first) = readers.iter().find(|reader| reader.event_time().is_some()) else { return };
    let mut others = readers.iter().filter(|reader| reader.event_time().is_some()).chain(&writers);
    if let Some(other) = others.find(|other| time(other) != time(first)) {
        let error =
            Diagnostic::error(format!("the types of stream `{stream}` disagree about its event time"));
        found.push(
            error.note(note(first)).note(note(other)).help("mark the same field in both, with the same unit"),
        );
    } else if writers.is_empty() {
        bounds(&format!("input `{stream}`"), &readers, found);
    }
}

/// A bound counts only where rows enter the pipeline, so one on a type that never does has no effect.
fn idle_bounds(outline: &Outline<'_>, stream: &str, found: &mut ProblemList) {
    let read = outline.inputs().into_iter().flat_map(|input| outline.named(input, READERS));
    let sources = outline.computations().into_iter().filter(|id| outline.is_source(id));
    let entering: Vec<_> = read.chain(sources.flat_map(|id| outline.entering(id))).collect();
    // A bound that comes with a flattened type was written for that type.
    let has_bound = |it: &&Declaration<'_>| {
        let time = it.event_time().filter(|time| time.out_of_order.is_some());
        let mut fields = it.param.ty.row.into_iter().flat_map(|row| row.fields);
        time.is_some_and(|time| {
            fields.any(|it| matches!(it, FieldInfo::Column(own) if own.name == time.column))
        })
    };
    let is_idle = |it: &&Declaration<'_>| entering.iter().all(|other| other.type_name() != it.type_name());
    if let Some(idle) =
        outline.named(stream, &[ParamKind::Output]).into_iter().filter(has_bound).find(is_idle)
    {
        let types: BTreeSet<_> = entering.iter().map(|it| it.type_name()).collect();
        let warning =
            Diagnostic::warning(format!("the `out_of_order` of `{}` has no effect", idle.type_name())).note(
                format!(
                    "{} is emitted inside the pipeline, and its watermark follows the inputs'",
                    described(idle)
                ),
            );
        found.push(
            warning.help(format!("put it on the type of an input; the pipeline reads {}", list(types))),
        );
    }
}

fn bounds(what: &str, entering: &[&Declaration<'_>], found: &mut ProblemList) {
    let given: Vec<_> = entering.iter().filter_map(|it| Some((it, it.event_time()?.out_of_order?))).collect();
    if let Some(other) = given.iter().find(|(_, bound)| *bound != given[0].1) {
        let error = [&given[0], other].into_iter().fold(
            Diagnostic::error(format!("{what} has two bounds, and only one watermark")),
            |error, (it, bound)| {
                error.note(format!("{} has `out_of_order = \"{}\"`", described(it), duration::format(*bound)))
            },
        );
        found.push(error.help("make them equal, or remove one"));
    }
}

/// A stream, or a timer stream together with its computation.
type Flow<'a> = (Option<&'a str>, String);

fn flow<'a>(it: &Declaration<'a>) -> Flow<'a> {
    ((it.param.ty.kind == ParamKind::Timers).then_some(it.handler.computation), it.name.clone())
}

/// The rows or timers that a handler causes, and the parameters that make them.
fn effects<'o, 'a>(outline: &'o Outline<'a>, cause: &Flow<'_>) -> Vec<(Flow<'a>, &'o Declaration<'a>)> {
    let is_caused = |it: &&Declaration<'a>| {
        let is_called = match it.handler.params[0].ty.kind {
            ParamKind::Timer => cause.0 == Some(it.handler.computation),
            ParamKind::Closed | ParamKind::Late => cause.0.is_none(),
            kind => cause.0.is_none() && READERS.contains(&kind),
        };
        is_called && outline.callers(it.handler).contains(&cause.1)
    };
    let effects = outline.all(&[ParamKind::Output, ParamKind::Timers]).into_iter().filter(is_caused);
    effects.map(|it| (flow(it), it)).collect()
}

/// Follows what `start` causes, breadth first. Each flow that is reached
/// comes with the parameters on the way to it.
fn paths<'o, 'a>(outline: &'o Outline<'a>, start: &Flow<'a>) -> Vec<(Flow<'a>, Vec<&'o Declaration<'a>>)> {
    let mut reached: Vec<(Flow<'a>, Vec<_>)> = Vec::new();
    let (mut current, mut next) = (Some((start.clone(), Vec::new())), 0);
    while let Some((cause, path)) = current {
        for (effect, param) in effects(outline, &cause) {
            // A timer may set another of its own stream.
            let is_repeat = effect == cause && cause.0.is_some();
            if !is_repeat && reached.iter().all(|(known, _)| *known != effect) {
                reached.push((effect, [&path[..], &[param]].concat()));
            }
        }
        (current, next) = (reached.get(next).cloned(), next + 1);
    }
    reached
}

/// A watermark follows those of its parents, so no stream can be its own ancestor.
fn cycles(outline: &Outline<'_>, found: &mut ProblemList) {
    let starts = [outline.all(READERS), outline.all(&[ParamKind::Timers])].concat();
    for start in starts.into_iter().map(flow) {
        let Some((_, path)) = paths(outline, &start).into_iter().find(|(flow, _)| *flow == start) else {
            continue;
        };
        let mut names = vec![format!("`{}`", start.1)];
        names.extend(path.iter().map(|step| format!("`{}`", step.name)));
        let mut error = Diagnostic::error(format!("these handlers make a cycle: {}", names.join(" -> ")));
        for (step, from) in path.iter().zip(&names) {
            let verb = if step.param.ty.kind == ParamKind::Timers { "sets timers in" } else { "emits" };
            error = error.note(format!("{} takes {from} and {verb} `{}`", place(step.handler), step.name));
        }
        return found.push(error.help(match &path[..] {
            [only] => format!(
                "to pass rows on with the same type, name another stream: `#[flow(stream = \"{}_out\")] {}: Output<{}>`",
                only.name, only.param.name, only.type_name()
            ),
            _ if start.0.is_some() => "use one timer stream, or name each handler's with `#[flow(timer = \"…\")]`".to_owned(),
            _ => "name another stream with `#[flow(stream = \"…\")]` on one `Output`. Rows may come back to a computation \
                  only if their handler there emits nothing that leads to them again; to repeat work, keep it in a \
                  `State` and set a timer"
                .to_owned(),
        }));
    }
}

/// Without an event time, an input's rows all have the time of the first start, and hold every watermark there.
fn timers_have_time(outline: &Outline<'_>, found: &mut ProblemList) {
    let is_untimed = |it: &Declaration<'_>| it.event_time().is_none();
    let mut entrances: Vec<(&str, &Declaration<'_>)> = Vec::new();
    for stream in outline.inputs() {
        let readers = outline.named(stream, READERS);
        entrances.extend(readers.iter().all(|it| is_untimed(it)).then(|| (stream, readers[0])));
    }
    for record in outline.all(&[ParamKind::Record]).into_iter().filter(|it| is_untimed(it)) {
        let outputs = outline.of(record.handler.computation, &[ParamKind::Output]).into_iter();
        entrances.extend(outputs.filter(|it| is_untimed(it)).map(|output| (output.name.as_str(), output)));
    }
    for (stream, entrance) in entrances {
        // A later row may have a time of its own, but its stream's watermark still comes from the input.
        let reached = paths(outline, &(None, stream.to_owned())).into_iter();
        let streams =
            reached.filter(|(flow, _)| flow.0.is_none()).map(|(flow, _)| flow.1).chain([stream.to_owned()]);
        let readers = streams.flat_map(|stream| outline.named(&stream, READERS));
        let mut setters = readers.flat_map(|reader| {
            let id = reader.handler.computation;
            let ordering = outline
                .of(id, &[ParamKind::Message, ParamKind::Late, ParamKind::Closed])
                .into_iter()
                .filter(|it| it.handler.ordered.is_some());
            outline.of(id, &[ParamKind::Timers, ParamKind::Window]).into_iter().chain(ordering)
        });
        if let Some(setter) = setters.find(|setter| !setter.param.wall_clock) {
            let (id, kind) = (setter.handler.computation, setter.param.ty.kind);
            let (what, verb) = match kind {
                ParamKind::Window => ("windows", "fills"),
                ParamKind::Timers => ("timers", "sets"),
                _ => ("ordered rows", "orders"),
            };
            let error =
                Diagnostic::error(format!("the {what} of `{id}` follow event time, and `{stream}` has none"))
                    .note(format!("{} {verb} them", place(setter.handler)))
                    .note(format!("`{stream}` enters the pipeline as {}", described(entrance)));
            let name = entrance.type_name();
            let finds_the_time = entrance.param.key.is_none()
                && entrance.param.ty.kind == ParamKind::Message
                && outline
                    .of(entrance.handler.computation, &[ParamKind::Output])
                    .iter()
                    .any(|it| !is_untimed(it));
            found.push(error.help(if finds_the_time {
                format!("take a `Record<{name}>`, so that the watermark follows the times of the rows that it emits")
            } else if kind != ParamKind::Timers {
                format!("put `#[flow(event_time)]` on the field of `{name}` that says when a row happened")
            } else {
                format!(
                    "put `#[flow(event_time)]` on the field of `{name}` that says when a row happened; for timers that \
                     follow the clock, put `#[flow(wall_clock)]` on `{}`",
                    setter.param.name
                )
            }));
        }
    }
}
