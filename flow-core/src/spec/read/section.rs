//! Reading one map of the spec, with a diagnostic in place of each bad value.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use crate::names;
use crate::spec::{Diagnostic, Diagnostics};
use crate::yson::{self, Entry, Node, Span, Value};

/// A map of the spec, which reads as empty when it is absent. A key whose value is `#` is absent too.
#[derive(Clone, Copy)]
pub(in crate::spec) struct Section<'a> {
    pub node: Option<&'a Node>,
    /// Where to point when something is missing from it.
    pub span: Span,
    pub log: &'a RefCell<Diagnostics>,
}

impl<'a> Section<'a> {
    /// `name` is what the message calls `node` if it is not a map.
    pub fn new(node: Option<&'a Node>, name: &str, span: Span, log: &'a RefCell<Diagnostics>) -> Self {
        let section = Self { node: node.filter(|node| node.as_map().is_some()), span, log };
        if let Some(node) = node.filter(|node| !node.is_entity() && section.node.is_none()) {
            section.wrong(name, node, "a map");
        }
        section
    }

    pub fn report(self, diagnostic: Diagnostic) {
        self.log.borrow_mut().push(diagnostic);
    }

    pub fn wrong(self, name: &str, node: &Node, wanted: &str) {
        self.report(
            Diagnostic::error(format!("`{name}` must be {wanted}, not {}", node.describe())).at(node.span),
        );
    }

    /// Runs `read` and says whether it went without an error.
    pub fn attempt<T>(self, read: impl FnOnce() -> T) -> (T, bool) {
        let before = self.log.borrow().len();
        let value = read();
        (value, !self.log.borrow().failed_since(before))
    }

    /// Warns of each key that is not one of the words of `known`.
    pub fn knowing(self, known: &str) -> Self {
        let known: Vec<_> = known.split_whitespace().collect();
        for entry in self.entries().iter().filter(|entry| !known.contains(&&*entry.name())) {
            let message =
                format!("the unknown key `{}` is ignored here; a launch passes it on", entry.name());
            let mut warning = Diagnostic::warning(message).at(entry.key_span);
            let longer =
                || known.iter().copied().find(|known| entry.key.len() > 3 && known.contains(&*entry.name()));
            if let Some(near) = names::nearest(&entry.name(), &known).or_else(longer) {
                warning = warning.help(format!("did you mean `{near}`?"));
            }
            self.report(warning);
        }
        self
    }

    fn entries(self) -> &'a [Entry] {
        self.node.map_or(&[], Node::entries)
    }

    /// Each key, with what `read` makes of its value.
    pub fn each<T>(self, read: impl Fn(Self, &str) -> Option<T>) -> impl Iterator<Item = (String, T)> {
        self.entries()
            .iter()
            .filter_map(move |entry| Some((entry.name().into_owned(), read(self, &entry.name())?)))
    }

    pub fn get(self, key: &str) -> Option<&'a Node> {
        self.node?.get(key).filter(|node| !node.is_entity())
    }

    pub fn section(self, key: &str) -> Self {
        let span =
            self.node.and_then(|node| node.as_map()?.find(key)).map_or(self.span, |entry| entry.key_span);
        Self::new(self.get(key), key, span, self.log)
    }

    /// The maps inside this one, by name.
    pub fn members(self) -> Vec<(String, Self)> {
        let member = |entry: &'a Entry| {
            (entry.name().into_owned(), Self::new(Some(&entry.node), &entry.name(), entry.key_span, self.log))
        };
        let mut seen = HashSet::new();
        self.entries().iter().filter(|entry| seen.insert(&entry.key)).map(member).collect()
    }

    /// Like [`Self::members`], for names that must be ids.
    pub fn members_by_id(self) -> Vec<(String, Self)> {
        let members = self.members();
        members.iter().for_each(|(id, member)| self.check_id(id, member.span));
        members
    }

    fn check_id(self, id: &str, span: Span) {
        if id.is_empty()
            || !id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
        {
            let error = Diagnostic::error(format!("`{id}` cannot be an id")).at(span);
            self.report(error.help("use one or more ASCII letters, digits, `_` and `-`"));
        }
    }

    /// The free-form map under `parameters`.
    pub fn parameters(self) -> Node {
        let written = self.section("parameters").node.cloned();
        written.unwrap_or_else(|| Node { span: self.span, ..Node::empty_map() })
    }

    pub fn read<T>(self, key: &str, wanted: &str, convert: impl FnOnce(&'a Node) -> Option<T>) -> Option<T> {
        let node = self.get(key)?;
        let value = convert(node);
        if value.is_none() {
            self.wrong(key, node, wanted);
        }
        value
    }

    /// Like [`Self::get`], and reports `key` if it is absent.
    pub fn require(self, key: &str) -> Option<&'a Node> {
        let node = self.get(key);
        if node.is_none() {
            self.report(Diagnostic::error(format!("the key `{key}` is missing here")).at(self.span));
        }
        node
    }

    pub fn text(self, key: &str) -> Option<&'a str> {
        self.read(key, "a string", Node::as_str)
    }

    pub fn required_text(self, key: &str) -> String {
        self.require(key);
        self.text(key).unwrap_or_default().to_owned()
    }

    pub fn flag(self, key: &str) -> Option<bool> {
        self.read(key, "`%true` or `%false`", Node::as_bool)
    }

    pub fn number(self, key: &str, least: f64, most: f64) -> Option<f64> {
        let wanted = format!("a number from {least} to {most}");
        self.read(key, &wanted, |node| node.as_f64().filter(|number| (least..=most).contains(number)))
    }

    /// A count or a size in bytes, above zero.
    pub fn size(self, key: &str) -> Option<usize> {
        self.read(key, "a whole number above zero, such as 1000 or \"250K\"", |node| {
            node.as_u64().or_else(|| parse_size(node.as_str()?))?.try_into().ok().filter(|&size| size > 0)
        })
    }

    pub fn duration(self, key: &str) -> Option<Duration> {
        let wanted =
            "milliseconds or a string such as \"90s\" (one number and one of ns, us, ms, s, m, h, d, w)";
        self.read(key, wanted, |node| yson::from_node(node).ok().filter(|_| node.as_map().is_none()))
    }

    /// A map from stream ids to durations.
    pub fn delays(self, key: &str) -> Option<Vec<(String, Duration)>> {
        let delays = self.section(key);
        delays.node.map(|_| delays.each(Self::duration).collect())
    }

    pub fn choice<T: Copy>(self, key: &str, choices: &[(&str, T)]) -> Option<T> {
        let word = self.text(key)?;
        let found = choices.iter().find(|(name, _)| *name == word).map(|&(_, value)| value);
        if found.is_none() {
            let error = Diagnostic::error(format!("`{key}` cannot be `{word}`")).at(self.get(key)?.span);
            self.report(error.suggest(word, choices.iter().map(|&(name, _)| name)));
        }
        found
    }

    pub fn list(self, key: &str) -> Option<&'a [Node]> {
        self.read(key, "a list", Node::as_list)
    }

    /// A list of strings that is a set, so a repeat counts once.
    pub fn names(self, key: &str) -> Option<Vec<String>> {
        self.names_checked(key, |_, _| ())
    }

    /// Like [`Self::names`], for names that must be ids.
    pub fn ids(self, key: &str) -> Option<Vec<String>> {
        self.names_checked(key, |id, span| self.check_id(id, span))
    }

    fn names_checked(self, key: &str, check: impl Fn(&str, Span)) -> Option<Vec<String>> {
        let mut seen = HashSet::new();
        let name = |item: &'a Node| {
            match item.as_str() {
                Some(name) => check(name, item.span),
                None => self.wrong(key, item, "a list of strings"),
            }
            item.as_str().filter(|name| seen.insert(*name)).map(str::to_owned)
        };
        Some(self.list(key)?.iter().filter_map(name).collect())
    }

    /// Reports each key that a map repeats, at any depth.
    pub fn refuse_repeats(self, node: &Node) {
        match &node.value {
            Value::List(items) => items.iter().for_each(|item| self.refuse_repeats(item)),
            Value::Map(map) => {
                let mut seen = HashSet::new();
                for entry in &map.entries {
                    if !seen.insert(&entry.key) {
                        let error = Diagnostic::error(format!(
                            "the key `{}` is written twice in one map",
                            entry.name()
                        ));
                        self.report(error.at(entry.key_span).help("merge the two, or remove one"));
                    }
                    self.refuse_repeats(&entry.node);
                }
            }
            _ => {}
        }
    }
}

/// Reads each member of the map `key` together with its namesake in the dynamic spec.
pub(super) fn with_dynamic<'a, T>(
    parent: Section<'a>,
    dynamic_parent: Section<'a>,
    key: &str,
    mut read: impl FnMut(String, Section<'a>, Section<'a>) -> T,
) -> Vec<T> {
    let members = parent.section(key).members_by_id();
    let dynamic = dynamic_parent.section(key).members();
    for (id, section) in dynamic.iter().filter(|(id, _)| members.iter().all(|(known, _)| known != id)) {
        let warning =
            Diagnostic::warning(format!("these settings are ignored: the spec has no `{id}` in `{key}`"));
        parent.report(warning.at(section.span).suggest(id, members.iter().map(|(id, _)| id.as_str())));
    }
    let read = |(id, section): (String, Section<'a>)| {
        let namesake = dynamic.iter().find(|(other, _)| *other == id);
        read(id, section, namesake.map_or(Section { node: None, ..section }, |&(_, dynamic)| dynamic))
    };
    members.into_iter().map(read).collect()
}

fn parse_size(text: &str) -> Option<u64> {
    let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let (prefix, base) =
        suffix.strip_suffix('i').filter(|p| !p.is_empty()).map_or((suffix, 1000_u64), |p| (p, 1024));
    let power = (0..).zip(["", "K", "M", "G", "T"]).find(|&(_, name)| name == prefix)?.0;
    digits.parse::<u64>().ok()?.checked_mul(base.pow(power))
}
