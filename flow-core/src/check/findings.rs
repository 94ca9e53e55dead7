//! Where the rules put what they find.

use super::EntryView;
use crate::const_text::ConstText;
use crate::schema::TypeInfo;
use crate::yson::Span;

/// Counts problems and words one of them. The compiler cannot allocate a list, so whoever wants them all runs
/// the rules once for each.
///
/// Texts are templates in which `$0` to `$9` stand for the arguments.
pub(super) struct Findings {
    wanted: usize,
    pub count: usize,
    pub span: Span,
    pub message: ConstText,
    pub help: ConstText,
}

/// For a problem that has no place in the spec.
pub(super) const NOWHERE: Span = Span { start: 0, end: 0 };

impl Findings {
    /// Words the problem that comes after `wanted` others.
    pub const fn new(wanted: usize) -> Self {
        Self { wanted, count: 0, span: NOWHERE, message: ConstText::new(), help: ConstText::new() }
    }

    /// Whether the latest problem is the one to word.
    pub const fn is_wording(&self) -> bool {
        self.count == self.wanted + 1
    }

    pub const fn add(&mut self, span: Span, template: &str, arguments: &[&str]) -> &mut Self {
        self.count += 1;
        if self.is_wording() {
            self.span = span;
            fill(&mut self.message, template, arguments);
        }
        self
    }

    /// Appends to the latest problem's fix.
    pub const fn help(&mut self, template: &str, arguments: &[&str]) -> &mut Self {
        if self.is_wording() {
            fill(&mut self.help, template, arguments);
        }
        self
    }

    /// Appends one name of `` `a`, `b` and `c` ``.
    pub const fn help_item(&mut self, name: &str, position: usize, count: usize) -> &mut Self {
        /// Longer lists would crowd out the rest of the text.
        const MOST_LISTED: usize = 24;
        match position {
            0 => self.help("`$0`", &[name]),
            MOST_LISTED => self.help(" and more", &[]),
            _ if position > MOST_LISTED => self,
            _ if position + 1 == count => self.help(" and `$0`", &[name]),
            _ => self.help(", `$0`", &[name]),
        }
    }

    pub const fn help_entries(&mut self, entries: &[EntryView<'_>]) -> &mut Self {
        let mut position = 0;
        while position < entries.len() {
            self.help_item(entries[position].name, position, entries.len());
            position += 1;
        }
        self
    }

    /// Appends the items of a YSON list, each with its semicolon.
    pub const fn help_yson_items(&mut self, mut names: &[&str]) -> &mut Self {
        while let [name, rest @ ..] = names {
            self.help(if rest.is_empty() { "\"$0\"" } else { "\"$0\"; " }, &[name]);
            names = rest;
        }
        self
    }
}

const fn fill(text: &mut ConstText, mut template: &str, arguments: &[&str]) {
    let mut at = 0;
    while at < template.len() {
        if template.as_bytes()[at] == b'$' {
            let argument = arguments[(template.as_bytes()[at + 1] - b'0') as usize];
            text.push(template.split_at(at).0).push(argument);
            (template, at) = (template.split_at(at + 2).1, 0);
        } else {
            at += 1;
        }
    }
    text.push(template);
}

pub(super) const fn type_name(ty: &TypeInfo<'_>) -> ConstText {
    let mut text = ConstText::new();
    ty.write_to(&mut text);
    text
}

/// The closest of the names that a misspelled one is offered.
pub(super) struct Nearest<'a> {
    name: &'a str,
    edits: usize,
    pub found: Option<&'a str>,
}

impl<'a> Nearest<'a> {
    pub const fn to(name: &'a str) -> Self {
        Self { name, edits: usize::MAX, found: None }
    }

    pub const fn offer(&mut self, known: &'a str) {
        if let Some(edits) = crate::names::near_miss(self.name, known)
            && edits < self.edits
        {
            (self.edits, self.found) = (edits, Some(known));
        }
    }
}
