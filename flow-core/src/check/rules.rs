//! The rules about one parameter. They run in the compiler and at start-up.

use super::findings::{Findings, NOWHERE};
use super::pick::{self, Picks};
use super::{
    ComputationView, EntryView, ParamInfo, ParamKind, attributes, columns, expiry_rules, window_rules,
};
use crate::const_text::same;
use crate::schema::Access;
use crate::spec::Kind;

/// Checks the parameter at `position`; without a view, only what needs no spec. Each stage runs only if those
/// before it found nothing, since it would echo their findings.
pub(super) const fn check<'a>(
    view: Option<&ComputationView<'a>>,
    params: &'a [ParamInfo<'a>],
    position: usize,
    findings: &mut Findings,
) {
    let (trigger, param) = (&params[0], &params[position]);
    if matches!(param.ty.row, Some(row) if row.invalid) {
        return;
    }
    overrides(param, findings);
    window_rules::placement(params, position, findings);
    expiry_rules::placement(trigger, param, findings);
    per_row(trigger, param, findings);
    owned_state(param, findings);
    named_columns(param, findings);
    let Some(view) = view else { return };
    if findings.count == 0 {
        class(view, trigger, param, findings);
    }
    if findings.count == 0 {
        pick::check(view, param, findings);
    }
    if findings.count > 0 {
        return;
    }
    let mut picks = Picks::new(view, param);
    while let Some(entry) = picks.next_entry() {
        named_once(view, params.split_at(position).0, param, entry, findings);
        dependency(view, trigger, param, entry, findings);
        attributes::wall_clock(param, entry, findings);
        expiry_rules::declared(view, param, entry, findings);
        row(view, param, entry, findings);
    }
    if let (ParamKind::Timer | ParamKind::Visit | ParamKind::Closed, Some(row)) =
        (param.ty.kind, param.ty.row)
    {
        if row.positional {
            attributes::positional_key(row, &view.plain_key, findings);
        } else {
            columns::check_key(row, &view.key, findings);
        }
    }
}

const fn overrides(param: &ParamInfo<'_>, findings: &mut Findings) {
    let kind = param.ty.kind;
    if param.wall_clock && !matches!(kind, ParamKind::Timers) {
        findings
            .add(NOWHERE, "`#[flow(wall_clock)]` has no meaning for `$0`", &[param.ty.name()])
            .help("put it on `Timers`", &[]);
    }
    let mut overrides = param.overrides;
    while let [(key, _), rest @ ..] = overrides {
        if !matches!(kind.override_key(), Some(taken) if taken as u8 == *key as u8) {
            findings.add(
                NOWHERE,
                "`#[flow($0 = …)]` has no meaning for `$1`",
                &[key.word(), param.ty.name()],
            );
            match kind.override_key() {
                Some(taken) => findings.help("write `#[flow($0 = …)]`, or remove it", &[taken.word()]),
                None => findings.help("remove it", &[]),
            };
            return;
        }
        overrides = rest;
    }
    if let [(key, _), _, ..] = param.overrides
        && !kind.is_trigger()
    {
        findings
            .add(NOWHERE, "`$0` takes only one `$1`", &[kind.name(), key.word()])
            .help("give the handler a parameter for each", &[]);
    }
}

const fn per_row(trigger: &ParamInfo<'_>, param: &ParamInfo<'_>, findings: &mut Findings) {
    let name = param.ty.name();
    let is_keyed = matches!(param.ty.kind, ParamKind::State | ParamKind::Lookup | ParamKind::Timers);
    let arguments = if matches!(param.ty.kind, ParamKind::Timers | ParamKind::Epoch) { "" } else { "<…>" };
    match (matches!(trigger.ty.kind, ParamKind::Batch), param.ty.per_row) {
        (true, false) if is_keyed => {
            findings.add(NOWHERE, "`$0` belongs to one key, and a `Batch` mixes keys", &[name]).help(
                "take `PerRow<$0$1>`, and call `$2.of(message)` for each message",
                &[name, arguments, param.name],
            );
        }
        (false, true) => {
            findings
                .add(
                    NOWHERE,
                    "`PerRow` needs a `Batch`, and this handler takes a `$0`",
                    &[trigger.ty.kind.name()],
                )
                .help("take `$0$1` itself", &[name, arguments]);
        }
        _ => {}
    }
}

const fn owned_state(param: &ParamInfo<'_>, findings: &mut Findings) {
    if let (ParamKind::State, Some(row)) = (param.ty.kind, param.ty.row)
        && row.borrows
    {
        findings
            .add(
                NOWHERE,
                "`$0` borrows, and a state outlives the rows that it was made from",
                &[row.type_name],
            )
            .help("remove its lifetime: use `String` for `&str`, and `Vec<u8>` for `&[u8]`", &[]);
    }
}

const fn named_columns(param: &ParamInfo<'_>, findings: &mut Findings) {
    if matches!(param.ty.row, Some(row) if row.positional)
        && !matches!(param.ty.kind, ParamKind::Timer | ParamKind::Visit | ParamKind::Closed)
    {
        findings
            .add(
                NOWHERE,
                "`$0` needs a row type, and a scalar or a tuple can only be a key",
                &[param.ty.kind.name()],
            )
            .help("use a struct with named fields and `#[derive(FlowRow)]`", &[]);
    }
}

/// What the computation's class forbids.
const fn class(
    view: &ComputationView<'_>,
    trigger: &ParamInfo<'_>,
    param: &ParamInfo<'_>,
    findings: &mut Findings,
) {
    let is_source = view.kind.is_source();
    let is_keyed_call = matches!(trigger.ty.kind, ParamKind::Timer | ParamKind::Visit);
    let (reason, help) = match param.ty.kind {
        ParamKind::Message if is_source => ("has no input streams", "take a `Record` of its source"),
        ParamKind::Record if !is_source => ("has no source", "take a `Message` of one of its input streams"),
        ParamKind::Timer | ParamKind::Timers if is_source => {
            ("cannot have timers", "emit rows to a transform, and set the timers there")
        }
        ParamKind::Window | ParamKind::Closed | ParamKind::Late if !matches!(view.kind, Kind::Transform) => {
            ("cannot have windows", "emit rows to a transform, and give that the window")
        }
        ParamKind::Visit if is_source => ("has no keys to visit", "visit keys in a transform"),
        ParamKind::Output if is_keyed_call && matches!(view.kind, Kind::SwiftMap) => {
            findings
                .add(
                    view.class_span,
                    "`$0` is a Swift map, which cannot emit from a `$1` handler",
                    &[view.id, trigger.ty.kind.name()],
                )
                .help(
                    "make it a transform: `computation_class_name = \"$0\"`",
                    &[Kind::Transform.companion_class()],
                );
            return;
        }
        ParamKind::Output
            if matches!(trigger.ty.kind, ParamKind::Batch) && !param.ty.per_row && !view.merges =>
        {
            (
                "gives each row one parent, not a whole `Batch`",
                if is_source {
                    "take `PerRow<Output<…>>`"
                } else {
                    "take `PerRow<Output<…>>`, or add `allow_batching_with_relaxed_guarantees = %true` to its `parameters`"
                },
            )
        }
        _ => return,
    };
    findings
        .add(view.class_span, "`$0` is a $1, which $2", &[view.id, view.kind.noun(), reason])
        .help(help, &[]);
}

/// Two parameters for one state or output would be two mutable borrows of it.
const fn named_once<'a>(
    view: &ComputationView<'a>,
    mut earlier: &'a [ParamInfo<'a>],
    param: &ParamInfo<'_>,
    entry: &EntryView<'_>,
    findings: &mut Findings,
) {
    let (noun, key) = match param.ty.kind {
        ParamKind::State => ("state", "state"),
        ParamKind::Output => ("output", "stream"),
        _ => return,
    };
    while let [other, rest @ ..] = earlier {
        if other.ty.kind as u8 == param.ty.kind as u8
            && matches!(Picks::new(view, other).next_entry(), Some(taken) if same(taken.name, entry.name))
        {
            findings
                .add(
                    NOWHERE,
                    "`$0` and `$1` both stand for $2 `$3`",
                    &[other.name, param.name, noun, entry.name],
                )
                .help("remove one, or name another $0 with `#[flow($1 = \"…\")]`", &[noun, key]);
            return;
        }
        earlier = rest;
    }
}

/// A handler of several streams may emit for only some of them, so one allowed parent is enough here. The
/// runtime refuses each row that has none.
const fn dependency<'a>(
    view: &ComputationView<'a>,
    trigger: &'a ParamInfo<'a>,
    param: &ParamInfo<'_>,
    produced: &EntryView<'a>,
    findings: &mut Findings,
) {
    let (verb, noun) = match param.ty.kind {
        ParamKind::Output => ("emit to", "stream"),
        ParamKind::Timers => ("set timers in", "timer stream"),
        _ => return,
    };
    let mut causes = Picks::new(view, trigger);
    let mut barred = None;
    while let Some(cause) = causes.next_entry() {
        if contains(produced.parents, cause.name) {
            return;
        }
        if barred.is_none() || same(cause.name, produced.name) {
            barred = Some(cause.name);
        }
    }
    let Some(cause) = barred else { return };
    let is_self = same(cause, produced.name);
    if is_self {
        let template = "a timer handler sets timers, but timer stream `$0` of `$1` does not depend on itself";
        findings.add(produced.span, template, &[cause, view.id]);
    } else {
        let template = "a handler of `$0` cannot $1 $2 `$3`, which does not depend on it";
        findings.add(view.dependencies_span, template, &[cause, verb, noun, produced.name]);
    }
    let separator = if produced.parents.is_empty() { "" } else { "; " };
    findings
        .help("in the spec, give `$0`:\n    streams_dependency = {\"$1\" = [", &[view.id, produced.name])
        .help_yson_items(produced.parents)
        .help("$0\"$1\"]};", &[separator, cause]);
    if is_self {
        findings.help("\n    allow_timer_self_dependency = %true;", &[]);
    }
    if is_self && !produced.watches.is_empty() {
        findings
            .help("\n    timer_streams = {\"$0\" = {streams = [", &[produced.name])
            .help_yson_items(produced.watches)
            .help("]}};", &[]);
    }
}

const fn contains(mut names: &[&str], name: &str) -> bool {
    while let [first, rest @ ..] = names {
        if same(first, name) {
            return true;
        }
        names = rest;
    }
    false
}

const fn row<'a>(
    view: &ComputationView<'a>,
    param: &ParamInfo<'a>,
    entry: &EntryView<'a>,
    findings: &mut Findings,
) {
    let before = findings.count;
    if let Some(row) = param.ty.row {
        attributes::event_time(row, entry, findings);
    }
    match (param.ty.kind, param.ty.row) {
        _ if findings.count > before => {}
        (ParamKind::Message | ParamKind::Record | ParamKind::Batch | ParamKind::Late, Some(row)) => {
            columns::check_stream(row, entry, Access::Read, findings);
        }
        (ParamKind::Output, Some(row)) => columns::check_stream(row, entry, Access::Write, findings),
        (ParamKind::Output, None) if entry.schema.is_none() => {
            findings
                .add(entry.span, "`Output<AnyRow>` needs a schema, and the spec has none for stream `$0`", &[entry.name])
                .help(
                    "add `streams = {\"$0\" = {schema = […]}}` to `spec`, or emit a struct that derives `FlowRow`",
                    &[entry.name],
                );
        }
        _ if param.ty.collection.is_some() => {}
        (ParamKind::State, Some(row)) if matches!(entry.name.as_bytes(), [b'/', ..]) => {
            columns::check_external_state(row, entry.name, &view.key, findings);
        }
        _ => {}
    }
}
