//! Which stream, state, timer stream or resource a parameter stands for.

use super::findings::{Findings, Nearest};
use super::{ComputationView, EntryView, ParamInfo, ParamKind, SectionView};
use crate::const_text::same;

/// The entries that a parameter stands for, in the spec's order.
pub(super) struct Picks<'a> {
    param: &'a ParamInfo<'a>,
    /// The name that the parameter's type gives.
    implied: Option<&'a str>,
    /// Whether there is just one entry to choose from.
    sole: bool,
    rest: &'a [EntryView<'a>],
}

impl<'a> Picks<'a> {
    pub const fn new(view: &ComputationView<'a>, param: &'a ParamInfo<'a>) -> Self {
        let rest = match section(view, param.ty.kind) {
            Some(section) => section.entries,
            None => &[],
        };
        Self { param, implied: implied_name(view, param), sole: rest.len() == 1, rest }
    }

    pub const fn next_entry(&mut self) -> Option<&'a EntryView<'a>> {
        while let [entry, rest @ ..] = self.rest {
            self.rest = rest;
            if self.includes(entry) {
                return Some(entry);
            }
        }
        None
    }

    const fn includes(&self, entry: &EntryView<'_>) -> bool {
        let mut overrides = self.param.overrides;
        while let [(_, name), rest @ ..] = overrides {
            if same(name, entry.name) {
                return true;
            }
            overrides = rest;
        }
        match (self.implied, self.param.ty.resource_class, entry.class) {
            _ if !self.param.overrides.is_empty() => false,
            (Some(name), ..) => same(name, entry.name),
            (_, Some(class), Some(declared)) => same(class, declared),
            _ => self.param.ty.kind.is_trigger() || self.sole || has_default_name(self.param, entry.name),
        }
    }
}

/// What a timer stream is called when its `Timers` does not say.
const DEFAULT_TIMER: &str = "timer";

/// The name that a parameter declares when neither it nor its type gives one. A joined table has a `/` before it.
pub(super) const fn default_name<'a>(param: &ParamInfo<'a>) -> Option<&'a str> {
    match (param.ty.kind, param.ty.row) {
        (ParamKind::State | ParamKind::Lookup, Some(row)) => Some(row.snake_name),
        (ParamKind::Timers, _) => Some(DEFAULT_TIMER),
        (ParamKind::Resource, _) => Some(param.argument),
        _ => None,
    }
}

const fn has_default_name(param: &ParamInfo<'_>, mut name: &str) -> bool {
    if matches!((param.ty.kind, name.as_bytes()), (ParamKind::Lookup, [b'/', ..])) {
        name = name.split_at(1).1;
    }
    matches!(default_name(param), Some(default) if same(default, name))
}

impl<'a> Iterator for Picks<'a> {
    type Item = &'a EntryView<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_entry()
    }
}

const fn section<'a>(view: &ComputationView<'a>, kind: ParamKind) -> Option<SectionView<'a>> {
    Some(match kind {
        ParamKind::Message | ParamKind::Record | ParamKind::Batch | ParamKind::Late => view.inputs,
        ParamKind::Timer | ParamKind::Timers => view.timers,
        ParamKind::Visit => view.visitors,
        ParamKind::State => view.states,
        ParamKind::Lookup => view.joiners,
        ParamKind::Output => view.outputs,
        ParamKind::Resource => view.resources,
        ParamKind::Params | ParamKind::DynamicParams | ParamKind::Epoch => return None,
        // A computation has one window, so there is nothing to choose.
        ParamKind::Window | ParamKind::Closed => return None,
    })
}

const fn implied_name<'a>(view: &ComputationView<'_>, param: &ParamInfo<'a>) -> Option<&'a str> {
    match (param.ty.kind, param.ty.row) {
        (ParamKind::Batch, _) if view.kind.is_source() => None,
        (ParamKind::Message | ParamKind::Batch | ParamKind::Late | ParamKind::Output, Some(row)) => {
            Some(row.stream)
        }
        (ParamKind::State | ParamKind::Lookup, Some(row)) => row.state,
        _ => None,
    }
}

/// How messages speak of a section.
struct SectionWords {
    article: &'static str,
    noun: &'static str,
    /// How to declare one that is called `$0`.
    declare: &'static str,
    /// A name for it, when the code has none.
    example: &'static str,
}

const fn words(kind: ParamKind, name: Option<&str>) -> SectionWords {
    let is_external = matches!(name, Some(name) if matches!(name.as_bytes(), [b'/', ..]));
    let (article, noun, example, declare) = match kind {
        ParamKind::Timer | ParamKind::Timers => {
            ("a", "timer stream", "timer", "add `timer_streams = {\"$0\" = {}}`")
        }
        ParamKind::Visit => ("a", "key visitor", "sweep", "add `key_visitor_streams = {\"$0\" = {}}`"),
        ParamKind::State if is_external => (
            "a",
            "state",
            "/state",
            "add `external_state_managers = {\"$0\" = {parameters = {path = \"//path/to/table\"}}}`",
        ),
        ParamKind::State => ("a", "state", "state", "add `parameters = {internal_states = [\"$0\"]}`"),
        ParamKind::Lookup => (
            "a",
            "joined table",
            "/table",
            "add `external_state_joiners = {\"$0\" = {parameters = {path = \"//path/to/table\"}}}`",
        ),
        ParamKind::Output => ("an", "output", "rows", "add \"$0\" to `output_stream_ids`"),
        ParamKind::Resource => (
            "a",
            "resource",
            "resource",
            "add `\"$0\" = {}`, a `TCompanionResource`, to `required_resource_ids`",
        ),
        _ => ("an", "input", "rows", "add \"$0\" to `input_stream_ids`"),
    };
    SectionWords { article, noun, declare, example }
}

/// Reports each name that the computation lacks, or that there is nothing or too much to choose from.
pub(super) const fn check<'a>(view: &ComputationView<'a>, param: &'a ParamInfo<'a>, findings: &mut Findings) {
    let Some(section) = section(view, param.ty.kind) else { return };
    let mut overrides = param.overrides;
    while let [(_, name), rest @ ..] = overrides {
        match (section.named(name), param.ty.resource_class) {
            (None, _) => unknown(view, param, &section, name, findings),
            (Some(&EntryView { class: Some(declared), span, .. }), Some(class)) if !same(class, declared) => {
                findings
                    .add(
                        span,
                        "resource `$0` has the class `$1`, and this type is `$2`",
                        &[name, declared, class],
                    )
                    .help("make its `companion_resource_class` and `FlowResource::CLASS` agree", &[]);
            }
            _ => {}
        }
        overrides = rest;
    }
    if !param.overrides.is_empty() {
        return;
    }
    let mut picks = Picks::new(view, param);
    let (first, second) = (picks.next_entry(), picks.next_entry());
    match (picks.implied, first) {
        (Some(name), None) => unknown(view, param, &section, name, findings),
        (None, None) => unnamed(view.id, param, &section, findings),
        _ if second.is_some() && !param.ty.kind.is_trigger() => ambiguous(view.id, param, &section, findings),
        _ => {}
    }
}

const fn unknown<'a>(
    view: &ComputationView<'a>,
    param: &ParamInfo<'a>,
    section: &SectionView<'a>,
    name: &'a str,
    findings: &mut Findings,
) {
    let kind = param.ty.kind;
    let SectionWords { article, noun, declare, .. } = words(kind, Some(name));
    let key = override_word(kind);
    // The struct that gives the name, unless the parameter does.
    let named_by = match param.ty.row {
        Some(row) if param.overrides.is_empty() => Some(row.type_name),
        _ => None,
    };
    match named_by {
        Some(ty) => findings.add(
            section.span,
            "`$0` stands for $1 `$2`, which is not $3 $4 of `$5`",
            &[ty, key, name, article, noun, view.id],
        ),
        None => findings.add(section.span, "`$0` is not $1 $2 of `$3`", &[name, article, noun, view.id]),
    };
    if let Some(help) = mixed_up(view, kind, name) {
        findings.help(help, &[name]);
        return;
    }

    let mut nearest = Nearest::to(name);
    let mut entries = section.entries;
    while let [entry, rest @ ..] = entries {
        nearest.offer(entry.name);
        entries = rest;
    }
    match (nearest.found, named_by, section.entries) {
        (Some(near), None, _) => findings.help("did you mean `$0`?", &[near]),
        (Some(near), Some(ty), _) => {
            findings.help("did you mean `$0`? Then put `#[flow($1 = \"$0\")]` on `$2`", &[near, key, ty])
        }
        (None, _, []) => findings.help("it has none; in the spec, ", &[]).help(declare, &[name]),
        (None, Some(ty), [only]) => findings
            .help("its only $0 is `$1`: put `#[flow($2 = \"$1\")]` on `$3`", &[noun, only.name, key, ty])
            .help(", or in the spec ", &[])
            .help(declare, &[name]),
        (None, _, entries) => findings
            .help("it has ", &[])
            .help_entries(entries)
            .help(": name one with `#[flow($0 = \"…\")]`, or in the spec ", &[key])
            .help(declare, &[name]),
    };
}

/// The fix for a name that is right, in a parameter of the wrong kind.
const fn mixed_up(view: &ComputationView<'_>, kind: ParamKind, name: &str) -> Option<&'static str> {
    let (other, help) = match kind {
        ParamKind::State => (view.joiners, "`$0` is a joined table, which is read-only: use `Lookup`"),
        ParamKind::Lookup => (view.states, "`$0` is a state of its own: use `State`"),
        ParamKind::Output => (view.inputs, "`$0` is one of its inputs; emit the type of one of its outputs"),
        ParamKind::Message | ParamKind::Batch => {
            (view.outputs, "`$0` is one of its outputs, which only another computation can read")
        }
        _ => return None,
    };
    if other.named(name).is_some() { Some(help) } else { None }
}

/// The code names nothing, and the spec leaves no obvious choice.
const fn unnamed(id: &str, param: &ParamInfo<'_>, section: &SectionView<'_>, findings: &mut Findings) {
    let kind = param.ty.kind;
    let SectionWords { article, noun, declare, example } = words(kind, None);
    if let Some(class) = param.ty.resource_class {
        findings.add(section.span, "`$0` has no resource of the class `$1`", &[id, class]).help(
            "declare a `TCompanionResource` with `parameters = {companion_resource_class = \"$0\"}` in \
             `resources`, and list it in `required_resource_ids`",
            &[class],
        );
    } else if section.entries.is_empty() {
        findings
            .add(section.span, "`$0` needs $1 $2, and `$3` has none", &[kind.name(), article, noun, id])
            .help("in the spec, ", &[])
            .help(declare, &[example]);
    } else {
        ambiguous(id, param, section, findings);
    }
}

const fn ambiguous(id: &str, param: &ParamInfo<'_>, section: &SectionView<'_>, findings: &mut Findings) {
    let kind = param.ty.kind;
    findings
        .add(
            section.span,
            "`$0` has several $1s, and `$2` does not say which it means",
            &[id, words(kind, None).noun, param.name],
        )
        .help("put `#[flow($0 = \"…\")]` on the parameter; the choices are ", &[override_word(kind)])
        .help_entries(section.entries);
}

const fn override_word(kind: ParamKind) -> &'static str {
    match kind.override_key() {
        Some(key) => key.word(),
        None => "stream",
    }
}
