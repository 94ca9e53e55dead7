//! The names that a run's inputs and outputs go by.

use flow_core::names::{list, nearest};
use flow_core::order::WAITING_ROWS;
use flow_core::spec::{Computation, Spec};

use crate::connector::without_password;
use crate::engine::Content;
use crate::error::Error;
use crate::human;
use crate::setting::Setting;

/// What an input feeds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum InputTarget {
    /// A source, which is known by the id of its computation.
    Source(String),
    /// A joined table, which is known by its path.
    Table(String),
}

/// All that one setting can name.
pub(crate) struct Names<T> {
    pub setting: Setting,
    entries: Vec<NameEntry<T>>,
}

pub(crate) struct NameEntry<T> {
    pub target: T,
    /// The names that mean it alone, best first. Never empty.
    names: Vec<String>,
    /// Those that it shares with another entry.
    ambiguous: Vec<String>,
    /// `COMPUTATION:NAME`, which always works.
    qualified: String,
    what: String,
    /// Whether a run usually names it: an input that is needed, or a stream that leaves the pipeline.
    expected: bool,
}

impl<T> NameEntry<T> {
    fn new(target: T, qualified: String, names: Vec<&str>, what: String, expected: bool) -> Self {
        let first_of_its_spelling = |&(index, name): &(usize, &&str)| !names[..index].contains(name);
        let names =
            names.iter().enumerate().filter(first_of_its_spelling).map(|(_, name)| (*name).to_owned());
        Self { target, names: names.collect(), ambiguous: Vec::new(), qualified, what, expected }
    }

    pub(crate) fn name(&self) -> &str {
        &self.names[0]
    }
}

impl Names<InputTarget> {
    pub(crate) fn inputs(spec: &Spec) -> Self {
        let mut entries: Vec<_> = spec.computations.iter().filter_map(source_entry).collect();
        let joiners =
            || spec.computations.iter().flat_map(|it| it.joiners.iter().map(move |joiner| (it, joiner)));
        for (Computation { id, .. }, joiner) in joiners() {
            let table = InputTarget::Table(joiner.path.clone());
            if entries.iter().any(|entry| entry.target == table) {
                continue;
            }
            let writes =
                |it: &&Computation| it.states.iter().any(|state| state.path.as_ref() == Some(&joiner.path));
            let writer = spec.computations.iter().find(writes);
            let what = match writer {
                Some(writer) => format!("a table that `{}` writes; it needs no input", writer.id),
                None => format!("a table that `{id}` looks rows up in"),
            };
            let names =
                joiners().filter(|(_, other)| other.path == joiner.path).map(|(_, other)| &*other.name);
            let qualified = format!("{id}:{}", joiner.name);
            entries.push(NameEntry::new(table, qualified, names.collect(), what, writer.is_none()));
        }
        Self::new(Setting::Input, entries)
    }
}

fn source_entry(computation @ Computation { id, .. }: &Computation) -> Option<NameEntry<InputTarget>> {
    let source = computation.sources.first()?;
    let only_output = (computation.outputs.len() == 1).then(|| computation.outputs[0].as_str());
    // A handler's records are not the rows that it emits, so the output is the best name only for a passthrough.
    let names = [only_output.filter(|_| computation.passthrough), Some(&source.id), Some(id), only_output];
    let (names, what) = (names.into_iter().flatten().collect(), format!("the source of `{id}`"));
    Some(NameEntry::new(InputTarget::Source(id.clone()), format!("{id}:{}", source.id), names, what, true))
}

impl Names<Content> {
    pub(crate) fn outputs(spec: &Spec) -> Self {
        let mut entries = Vec::new();
        for computation @ Computation { id, .. } in &spec.computations {
            for stream in &computation.outputs {
                let leaves = computation.sinks.iter().any(|sink| sink.inputs.contains(stream))
                    || spec.consumers(stream).next().is_none();
                let (content, what) = (Content::Stream(stream.clone()), format!("a stream from `{id}`"));
                entries.push(NameEntry::new(content, stream.clone(), vec![stream], what, leaves));
            }
        }
        let only_states = !entries.iter().any(|entry| entry.expected);
        for computation in &spec.computations {
            // Embedded, waiting rows are in no state, so that table would always be empty.
            for state in computation.states.iter().filter(|state| state.name != WAITING_ROWS) {
                entries.push(state_entry(&computation.id, &state.name, only_states));
            }
        }
        entries.sort_by_key(|entry| !entry.expected);
        Self::new(Setting::Output, entries)
    }

    /// The states of a state directory, each after its computation.
    pub(crate) fn states(setting: Setting, states: &[(String, String)]) -> Self {
        Self::new(setting, states.iter().map(|(id, state)| state_entry(id, state, true)).collect())
    }
}

fn state_entry(id: &str, state: &str, expected: bool) -> NameEntry<Content> {
    let content = Content::State { computation: id.to_owned(), state: state.to_owned() };
    NameEntry::new(content, format!("{id}:{state}"), vec![state], format!("a state of `{id}`"), expected)
}

impl<T> Names<T> {
    fn new(setting: Setting, mut entries: Vec<NameEntry<T>>) -> Self {
        let all: Vec<_> = entries.iter().flat_map(|entry| entry.names.clone()).collect();
        for entry in &mut entries {
            let is_unique = |name: &String| all.iter().filter(|other| *other == name).count() == 1;
            (entry.names, entry.ambiguous) = entry.names.drain(..).partition(is_unique);
            if entry.names.is_empty() {
                entry.names.push(entry.qualified.clone());
            }
        }
        Self { setting, entries }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &NameEntry<T>> {
        self.entries.iter()
    }

    pub(crate) fn expected(&self) -> impl Iterator<Item = &NameEntry<T>> {
        self.entries().filter(|entry| entry.expected)
    }

    /// One line for each thing that can be named.
    pub(crate) fn table(&self) -> String {
        let row = |entry: &NameEntry<T>| match &entry.names[1..] {
            [] => [entry.name().to_owned(), entry.what.clone()],
            others => [entry.name().to_owned(), format!("{}; also called {}", entry.what, list(others))],
        };
        match self.entries.is_empty() {
            true => "  (none)".to_owned(),
            false => human::table(&self.entries().map(row).collect::<Vec<_>>(), &[]),
        }
    }

    /// What a name means. A refusal starts with `call`, the words in which the user has given the name.
    pub(crate) fn named(&self, name: &str, call: &str) -> Result<&NameEntry<T>, Error> {
        if let Some(entry) = self.find(name) {
            return Ok(entry);
        }
        // An address may have been given in place of the name.
        let (name, call) = (&without_password(name), without_password(call));
        let meanings = self.entries().filter(|entry| entry.ambiguous.iter().any(|shared| shared == name));
        let meanings: Vec<_> =
            meanings.map(|entry| format!("`{}` for {}", entry.name(), entry.what)).collect();
        if !meanings.is_empty() {
            let meanings = meanings.join(", or ");
            return Err(Error::name(name, format!("{call}: `{name}` is ambiguous; write {meanings}")));
        }
        let known: Vec<_> = self.entries().flat_map(|entry| &entry.names).map(String::as_str).collect();
        let hint = nearest(name, &known).map_or_else(String::new, |near| format!("; did you mean `{near}`?"));
        let noun = if matches!(self.setting, Setting::Input) { "input" } else { "output" };
        Err(Error::name(name, self.with_choices(&format!("{call}: there is no {noun} `{name}`{hint}"))))
    }

    pub(crate) fn find(&self, name: &str) -> Option<&NameEntry<T>> {
        self.entries().find(|entry| entry.qualified == name || entry.names.iter().any(|known| known == name))
    }

    /// The message, and then the names that would be right.
    pub(crate) fn with_choices(&self, message: &str) -> String {
        format!("{message}\n\nThe names for {} are:\n{}", self.setting, self.table())
    }
}
