//! The rules as the compiler runs them.

use super::findings::Findings;
use super::{ComputationView, ParamInfo, async_rules, attributes, order_rules, rules, window_rules};
use crate::const_text::ConstText;
use crate::window::WindowShape;
use crate::yson::Span;

/// A spec's file, for citing its lines in a compile error.
#[derive(Clone, Copy, Debug)]
pub struct SpecText<'a> {
    /// What the source code calls it.
    pub name: &'a str,
    /// Its contents.
    pub bytes: &'a [u8],
}

impl SpecText<'_> {
    /// Appends a problem: its message, the spec's line, and the fix.
    pub const fn write_problem(&self, text: &mut ConstText, message: &str, span: Span, help: &str) {
        text.push(message);
        if span.end > 0 && span.start <= self.bytes.len() {
            self.cite(text.push("\nspec: "), span.start);
        }
        if !help.is_empty() {
            text.push("\nhelp: ").push(help);
        }
    }

    /// Appends `name:line:column` and what is written there.
    const fn cite(&self, text: &mut ConstText, offset: usize) {
        const MOST_QUOTED: usize = 100;
        let (mut line, mut column, mut line_start, mut at) = (1, 1, 0, 0);
        while at < offset {
            match self.bytes[at] {
                b'\n' => (line, column, line_start) = (line + 1, 1, at + 1),
                // Binary YSON has no lines.
                ..=8 => {
                    text.push(self.name).push(", byte ").push_number(offset);
                    return;
                }
                0x80..0xc0 => {}
                _ => column += 1,
            }
            at += 1;
        }
        text.push(self.name).push(":").push_number(line).push(":").push_number(column);

        while at < self.bytes.len() && self.bytes[at] != b'\n' {
            at += 1;
        }
        let start = if at - line_start > MOST_QUOTED { offset } else { line_start };
        if let Ok(quote) = str::from_utf8(self.bytes.split_at(at).0.split_at(start).1.trim_ascii())
            && !quote.is_empty()
        {
            let (shown, cut) = quote.split_at(quote.floor_char_boundary(MOST_QUOTED));
            text.push(": ").push(shown).push(if cut.is_empty() { "" } else { "…" });
        }
    }
}

/// What one assertion beside a handler is about. Each has a word of the source to underline.
#[derive(Clone, Copy, Debug)]
pub enum Assertion {
    /// The parameter at this position.
    Param(usize),
    /// The same, in a program that has no spec file.
    ParamWithoutFile(usize),
    /// The same, in an `async` handler, and whether the program has no spec file.
    AsyncParam(usize, bool),
    /// The field at this position of `key = …`.
    KeyField(usize),
    /// `key = …` as a whole.
    Key,
    /// The window that is written on the handler.
    Window(&'static WindowShape<'static>),
    /// The parameter at this position, where the computation is known to have no window.
    WithoutWindow(usize),
    /// The parameter at this position beside a window that merges, and whether it has an accumulator that can.
    Merging(usize, bool),
    /// `ordered`, and whether the program has no spec file.
    Ordered(bool),
    /// A stream in `ordered = […]`.
    OrderedStream(&'static str),
}

const fn check<'a>(
    view: Option<&ComputationView<'a>>,
    params: &'a [ParamInfo<'a>],
    subject: Assertion,
    findings: &mut Findings,
) {
    let trigger = &params[0];
    match (subject, trigger.key) {
        (Assertion::Param(position) | Assertion::ParamWithoutFile(position), _) => {
            rules::check(view, params, position, findings);
            match (view, subject) {
                _ if findings.count > 0 => {}
                (Some(view), _) => attributes::bound(view, &params[position], findings),
                (None, Assertion::ParamWithoutFile(_)) => {
                    attributes::keyed(trigger, &params[position], findings)
                }
                (None, _) => {}
            }
        }
        (Assertion::AsyncParam(position, has_no_file), _) => {
            async_rules::parameter(&params[position], findings);
            let plain =
                if has_no_file { Assertion::ParamWithoutFile(position) } else { Assertion::Param(position) };
            if findings.count == 0 {
                check(view, params, plain, findings);
            }
        }
        (Assertion::Window(shape), _) => window_rules::declaration(params, shape, findings),
        (Assertion::WithoutWindow(position), _) => window_rules::undeclared(&params[position], findings),
        (Assertion::Merging(position, false), _) => window_rules::unmerged(&params[position], findings),
        (Assertion::Merging(_, true), _) => {}
        (Assertion::Ordered(has_no_file), _) => {
            order_rules::declaration(view, trigger, has_no_file, findings)
        }
        (Assertion::OrderedStream(stream), _) => {
            if let Some(view) = view {
                order_rules::listed(view, stream, findings);
            }
        }
        (Assertion::KeyField(position), Some(fields)) => {
            attributes::key_field(trigger, fields[position], findings)
        }
        (Assertion::KeyField(_) | Assertion::Key, _) => attributes::key(view, trigger, findings),
    }
}

/// Fails to compile, with every problem of the subject, if it has any. Without a view, it checks only what needs no
/// spec.
///
/// # Panics
///
/// That is how it reports. It is meant to be called in a constant.
#[track_caller]
pub const fn assert_param<'a>(
    spec: SpecText<'_>,
    view: Option<&ComputationView<'a>>,
    params: &'a [ParamInfo<'a>],
    subject: Assertion,
) {
    const MOST_SHOWN: usize = 8;
    let mut text = ConstText::new();
    let mut shown = 0;
    loop {
        let mut findings = Findings::new(shown);
        check(view, params, subject, &mut findings);
        if findings.count == 0 {
            return;
        }
        spec.write_problem(&mut text, findings.message.as_str(), findings.span, findings.help.as_str());
        shown += 1;
        if shown == MOST_SHOWN && shown < findings.count {
            text.push("\n\nand ").push_number(findings.count - shown).push(" more");
        }
        if shown == MOST_SHOWN || shown == findings.count {
            panic!("{}", text.as_str());
        }
        text.push("\n\n");
    }
}
