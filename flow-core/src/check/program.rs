//! The rules that need every handler of a computation, or of the program.

use std::collections::BTreeSet;

use super::build_view::ViewArena;
use super::findings::Findings;
use super::pick::Picks;
use super::{
    ComputationView, EntryView, HandlerInfo, OverrideKey, ParamInfo, ParamKind, ParamNames, attributes,
    columns, rules,
};
use crate::names::list;
use crate::schema::{Access, RowInfo};
use crate::spec::{Diagnostic, Diagnostics, Spec};

pub(super) const UNLINKED: &str =
    "handlers in a library crate are linked only if the program names it: add `use the_crate as _;`";

/// Gathers problems. One that several handlers share is reported once, with a note for each.
#[derive(Default)]
pub(super) struct ProblemList(Vec<Diagnostic>);

impl ProblemList {
    pub fn push(&mut self, problem: Diagnostic) {
        let is_same =
            |known: &&mut Diagnostic| (&known.message, known.span) == (&problem.message, problem.span);
        match self.0.iter_mut().find(is_same) {
            Some(known) => {
                let notes: Vec<_> =
                    problem.notes.into_iter().filter(|note| !known.notes.contains(note)).collect();
                known.notes.extend(notes);
            }
            None => self.0.push(problem),
        }
    }

    /// Adds a problem of a handler, or of one of its parameters.
    pub fn about(&mut self, problem: Diagnostic, handler: &HandlerInfo<'_>, param: Option<&ParamInfo<'_>>) {
        self.push(problem.note(match param {
            Some(param) => format!("parameter `{}` of {}", param.name, place(handler)),
            None => format!("handler {}", place(handler)),
        }));
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(|problem| problem.severity == crate::spec::Severity::Error)
    }

    pub fn finish(self) -> Diagnostics {
        Diagnostics::sorted(self.0)
    }
}

pub(super) fn place(handler: &HandlerInfo<'_>) -> String {
    format!("`{}` ({}:{})", handler.function, handler.file, handler.line)
}

/// Everything that a `const` rule finds.
pub(super) fn problems(rule: impl Fn(&mut Findings)) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    loop {
        let mut findings = Findings::new(problems.len());
        rule(&mut findings);
        if findings.count == problems.len() {
            return problems;
        }
        problems.push(
            Diagnostic::error(findings.message.as_str()).at(findings.span).help(findings.help.as_str()),
        );
    }
}

/// Applies the rules about a handler's `key`.
pub(super) fn check_key<'a>(
    view: Option<&ComputationView<'a>>,
    handler: &'a HandlerInfo<'a>,
    report: &mut ProblemList,
) {
    let trigger = &handler.params[0];
    let found = problems(|findings| {
        trigger.key.into_iter().flatten().for_each(|field| attributes::key_field(trigger, field, findings));
        attributes::key(view, trigger, findings);
    });
    found.into_iter().for_each(|problem| report.about(problem, handler, None));
}

/// A handler, with what each parameter stands for.
pub(super) struct BoundHandler<'a> {
    pub handler: &'a HandlerInfo<'a>,
    params: Vec<BoundParam<'a>>,
}

struct BoundParam<'a> {
    entries: Vec<&'a EntryView<'a>>,
    /// Whether it broke no rule. The later rules leave the others out, or one mistake would give two errors.
    is_sound: bool,
}

/// One thing that a sound parameter stands for.
#[derive(Clone, Copy)]
pub(super) struct Usage<'a> {
    pub handler: &'a HandlerInfo<'a>,
    pub param: &'a ParamInfo<'a>,
    pub entry: &'a EntryView<'a>,
}

impl<'a> BoundHandler<'a> {
    /// Applies the rules about each parameter.
    pub fn check(view: &ComputationView<'a>, handler: &'a HandlerInfo<'a>, report: &mut ProblemList) -> Self {
        check_key(Some(view), handler, report);
        let params = handler.params.iter().enumerate().map(|(position, param)| {
            let found = problems(|findings| rules::check(Some(view), handler.params, position, findings));
            let is_sound = found.is_empty();
            found.into_iter().for_each(|problem| report.about(problem, handler, Some(param)));
            BoundParam { entries: Picks::new(view, param).collect(), is_sound }
        });
        Self { handler, params: params.collect() }
    }

    pub fn names(&self) -> ParamNames {
        self.params
            .iter()
            .map(|param| param.entries.iter().map(|entry| entry.name.to_owned()).collect())
            .collect()
    }

    /// A `Late` handler only stands in for the one that serves its stream.
    fn serves(&self, stream: &str) -> bool {
        self.handler.params[0].ty.kind != ParamKind::Late
            && self.params[0].entries.iter().any(|entry| entry.name == stream)
    }
}

/// What the sound parameters of these kinds stand for.
pub(super) fn usages<'a>(bindings: &[BoundHandler<'a>], kinds: &[ParamKind]) -> Vec<Usage<'a>> {
    let mut usages = Vec::new();
    for BoundHandler { handler, params } in bindings {
        for (param, bound) in handler.params.iter().zip(params) {
            if bound.is_sound && kinds.contains(&param.ty.kind) {
                usages.extend(bound.entries.iter().map(|entry| Usage { handler, param, entry }));
            }
        }
    }
    usages
}

/// The parameters that read and write the streams between computations.
pub(super) struct StreamUsers<'a> {
    pub spec: &'a Spec,
    pub readers: Vec<Usage<'a>>,
    pub writers: Vec<Usage<'a>>,
}

impl<'a> StreamUsers<'a> {
    pub fn readers(&self, stream: &str) -> impl Iterator<Item = &Usage<'a>> {
        self.readers.iter().filter(move |usage| usage.entry.name == stream)
    }

    pub fn writers(&self, stream: &str) -> impl Iterator<Item = &Usage<'a>> {
        self.writers.iter().filter(move |usage| usage.entry.name == stream)
    }
}

/// A stream has one handler, and a state one type.
pub(super) fn conflicts(view: &ComputationView<'_>, bindings: &[BoundHandler<'_>], report: &mut ProblemList) {
    for stream in [view.inputs, view.timers, view.visitors].iter().flat_map(|section| section.entries) {
        let rivals: Vec<_> =
            bindings.iter().filter(|it| it.params[0].is_sound && it.serves(stream.name)).collect();
        if let [first, _, ..] = rivals[..] {
            let serves_several = rivals.iter().any(|rival| rival.params[0].entries.len() > 1);
            let help = match first.handler.params[0].ty.kind.override_key().map(OverrideKey::word) {
                Some(key) if serves_several => format!(
                    "say which stream each is for, with `#[flow({key} = \"…\")]` on its first parameter"
                ),
                _ => "keep one, and call the other functions from it".to_owned(),
            };
            let message = format!("stream `{}` has {} handlers in `{}`", stream.name, rivals.len(), view.id);
            let error = Diagnostic::error(message).at(stream.span).help(help);
            rivals.iter().for_each(|rival| report.about(error.clone(), rival.handler, None));
        }
    }

    let users = usages(bindings, &[ParamKind::State]);
    ttl_conflicts(view.id, &users, report);
    let identity = |usage: &Usage<'_>| usage.param.ty.row.map(|row| (row.type_name.to_owned(), row.schema()));
    for state in view.states.entries {
        let users: Vec<_> = users.iter().filter(|usage| usage.entry.name == state.name).collect();
        if users.windows(2).any(|pair| identity(pair[0]) != identity(pair[1])) {
            let message = format!("state `{}` of `{}` has more than one Rust type", state.name, view.id);
            let help = "use one type, or declare a state for each";
            let error = Diagnostic::error(message).at(view.states.span).help(help);
            report.push(users.iter().fold(error, |error, usage| error.note(describe(usage))));
        }
    }
}

/// `` `Hit` in `on_hit` (src/main.rs:7) ``.
pub(super) fn describe(usage: &Usage<'_>) -> String {
    format!("`{}` in {}", usage.param.ty.row.map_or("AnyRow", |row| row.type_name), place(usage.handler))
}

/// Whatever can call the computation has a handler.
pub(super) fn coverage(
    view: &ComputationView<'_>,
    bindings: &[BoundHandler<'_>],
    program: &[HandlerInfo<'_>],
    report: &mut ProblemList,
) {
    let id = view.id;
    if bindings.is_empty() {
        let known: BTreeSet<_> = program.iter().map(|handler| handler.computation).collect();
        let mut error = Diagnostic::error(format!("computation `{id}` has no handler")).at(view.class_span);
        if !known.is_empty() {
            error = error.note(format!("the program has handlers for {}", list(known)));
        }
        return report
            .push(error.note(UNLINKED).help(format!("put `#[computation(id = \"{id}\")]` on a function")));
    }
    // A handler whose stream is wrong has been reported, and is likely the one that is missing.
    if bindings.iter().any(|it| {
        !it.params[0].is_sound && it.params[0].entries.len() < it.handler.params[0].overrides.len().max(1)
    }) {
        return;
    }

    let setters = usages(bindings, &[ParamKind::Timers]);
    let timers =
        view.timers.entries.iter().filter(|timer| setters.iter().any(|it| it.entry.name == timer.name));
    let input = if view.kind.is_source() { ("source", "Record") } else { ("input stream", "Message") };
    let callers = (view.inputs.entries.iter().map(|stream| (stream, input)))
        .chain(timers.map(|stream| (stream, ("timer stream", "Timer"))))
        .chain(view.visitors.entries.iter().map(|stream| (stream, ("key visitor", "Visit"))));
    for (stream, (noun, trigger)) in callers {
        if !bindings.iter().any(|binding| binding.serves(stream.name)) {
            let error = Diagnostic::error(format!("{noun} `{}` of `{id}` has no handler", stream.name))
                .at(stream.span)
                .note(UNLINKED)
                .help(format!(
                    "put `#[computation(id = \"{id}\")]` on a function that takes a `{trigger}` of it"
                ));
            report.push(error);
        }
    }
}

/// A `Lookup` can read the table that another computation's state writes.
pub(super) fn shared_tables(
    spec: &Spec,
    bindings: &[BoundHandler<'_>],
    arena: &ViewArena,
    report: &mut ProblemList,
) {
    let computation = |usage: &Usage<'_>| spec.computation(usage.handler.computation);
    let states = usages(bindings, &[ParamKind::State]);
    for lookup in usages(bindings, &[ParamKind::Lookup]) {
        let (Some(row), Some(reader)) = (lookup.param.ty.row, computation(&lookup)) else { continue };
        let path =
            reader.joiners.iter().find(|joiner| joiner.name == lookup.entry.name).map(|joiner| &joiner.path);
        let writer = states.iter().find_map(|state| {
            let owner = computation(state)?;
            let declared = owner.states.iter().find(|declared| declared.name == state.entry.name)?;
            (declared.path.as_ref()? == path?).then_some((state, owner, state.param.ty.row?))
        });
        let Some((state, owner, written)) = writer else { continue };
        let columns = [owner.key.schema().columns, written.schema().columns].concat();
        let table =
            arena.table(&format!("table `{}`", lookup.entry.name), columns.iter(), |_| lookup.entry.span);
        let row = RowInfo { exact: false, ..*row };
        for problem in problems(|findings| columns::check_table(&row, &table, Access::Read, findings)) {
            let origin = format!(
                "the table is state `{}` of `{}`, which is {}",
                state.entry.name,
                owner.id,
                describe(state)
            );
            report.about(problem.note(origin), lookup.handler, Some(lookup.param));
        }
    }
}

/// A `ttl` is written on any of a state's parameters, and holds for them all.
fn ttl_conflicts(id: &str, users: &[Usage<'_>], report: &mut ProblemList) {
    let written: Vec<_> = users.iter().filter_map(|it| Some((it.entry.name, it.param.ttl?, it))).collect();
    for &(state, ttl, usage) in &written {
        if written.iter().any(|&(name, other, _)| name == state && other != ttl) {
            let ttl = crate::yson::duration::format(std::time::Duration::from_secs(ttl));
            let error = Diagnostic::error(format!("state `{state}` of `{id}` has more than one `ttl`"))
                .note(format!("{} has `{ttl}`", place(usage.handler)))
                .help("write it once; it holds for every handler that takes the state");
            report.push(error);
        }
    }
}
