//! The names that `--input` and `--output` take.

use std::ffi::{OsStr, OsString};

use flow_core::names::{list, nearest};
use flow_core::order::WAITING_ROWS;
use flow_core::spec::{Computation, Spec};

use crate::connector::{Location, Topic};
use crate::engine::Content;
use crate::error::Error;
use crate::human;

/// A `NAME=PLACE` as it was typed. It is taken apart once the names are known, so that a mistake can list them.
#[derive(Clone)]
pub(super) struct NamedLocation(OsString);

impl From<OsString> for NamedLocation {
    fn from(argument: OsString) -> Self {
        Self(argument)
    }
}

impl NamedLocation {
    #[cfg(unix)]
    fn split(&self) -> Option<(&str, &OsStr)> {
        use std::os::unix::ffi::OsStrExt;
        let bytes = self.0.as_bytes();
        let sign = bytes.iter().position(|&byte| byte == b'=')?;
        Some((str::from_utf8(&bytes[..sign]).ok()?, OsStr::from_bytes(&bytes[sign + 1..])))
    }

    #[cfg(not(unix))]
    fn split(&self) -> Option<(&str, &OsStr)> {
        self.0.to_str()?.split_once('=').map(|(name, location)| (name, OsStr::new(location)))
    }
}

/// What an `--input` feeds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum InputTarget {
    /// A source, which is known by the id of its computation.
    Source(String),
    /// A joined table, which is known by its path.
    Table(String),
}

/// All that one flag can name.
pub(super) struct FlagNames<T> {
    flag: &'static str,
    entries: Vec<NameEntry<T>>,
}

pub(super) struct NameEntry<T> {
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

    pub(super) fn name(&self) -> &str {
        &self.names[0]
    }
}

impl FlagNames<InputTarget> {
    pub(super) fn inputs(spec: &Spec) -> Self {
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
            entries.push(NameEntry::new(
                table,
                format!("{id}:{}", joiner.name),
                names.collect(),
                what,
                writer.is_none(),
            ));
        }
        Self::new("--input", entries)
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

impl FlagNames<Content> {
    pub(super) fn outputs(spec: &Spec) -> Self {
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
        Self::new("--output", entries)
    }

    /// The states of a state directory, each after its computation.
    pub(super) fn states(flag: &'static str, states: &[(String, String)]) -> Self {
        Self::new(flag, states.iter().map(|(id, state)| state_entry(id, state, true)).collect())
    }
}

fn state_entry(id: &str, state: &str, expected: bool) -> NameEntry<Content> {
    let content = Content::State { computation: id.to_owned(), state: state.to_owned() };
    NameEntry::new(content, format!("{id}:{state}"), vec![state], format!("a state of `{id}`"), expected)
}

impl<T> FlagNames<T> {
    fn new(flag: &'static str, mut entries: Vec<NameEntry<T>>) -> Self {
        let all: Vec<_> = entries.iter().flat_map(|entry| entry.names.clone()).collect();
        for entry in &mut entries {
            let is_unique = |name: &String| all.iter().filter(|other| *other == name).count() == 1;
            (entry.names, entry.ambiguous) = entry.names.drain(..).partition(is_unique);
            if entry.names.is_empty() {
                entry.names.push(entry.qualified.clone());
            }
        }
        Self { flag, entries }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &NameEntry<T>> {
        self.entries.iter()
    }

    pub(super) fn expected(&self) -> impl Iterator<Item = &NameEntry<T>> {
        self.entries().filter(|entry| entry.expected)
    }

    /// One line for each thing that can be named.
    pub(super) fn table(&self) -> String {
        let row = |entry: &NameEntry<T>| match &entry.names[1..] {
            [] => [entry.name().to_owned(), entry.what.clone()],
            others => [entry.name().to_owned(), format!("{}; also called {}", entry.what, list(others))],
        };
        match self.entries.is_empty() {
            true => "  (none)".to_owned(),
            false => human::table(&self.entries().map(row).collect::<Vec<_>>(), &[]),
        }
    }

    /// What an argument names, and its place.
    pub(super) fn resolve(&self, argument: &NamedLocation) -> Result<(&NameEntry<T>, Location), Error> {
        let (entry, location) = self.split(argument)?;
        Ok((entry, Location::parse(location)?))
    }

    /// What an argument names, and the text after its `=`.
    pub(super) fn split<'a>(&self, argument: &'a NamedLocation) -> Result<(&NameEntry<T>, &'a OsStr), Error> {
        let (flag, typed) = (self.flag, argument.0.display());
        // The messages below repeat the argument, and an address that holds a password is refused without that.
        if let Some((_, address)) = typed.to_string().split_once("kafka://") {
            Topic::from_url(&format!("kafka://{address}"))?;
        }
        let Some((name, location)) = argument.split().filter(|(name, _)| !name.is_empty()) else {
            let typed = typed.to_string();
            let example = match (self.find(&typed), self.entries.first()) {
                (None, Some(first)) => format!("{}={}", first.name(), typed.trim_start_matches('=')),
                _ => format!("{typed}=rows.csv"),
            };
            return Err(self.mistake(&format!("{flag} takes NAME=PLACE, as in `{flag} {example}`")));
        };
        if let Some(entry) = self.find(name) {
            return Ok((entry, location));
        }
        let meanings = self.entries().filter(|entry| entry.ambiguous.iter().any(|shared| shared == name));
        let meanings: Vec<_> =
            meanings.map(|entry| format!("`{}` for {}", entry.name(), entry.what)).collect();
        if !meanings.is_empty() {
            let meanings = meanings.join(", or ");
            return Err(Error::Usage(format!("{flag} {typed}: `{name}` is ambiguous; write {meanings}")));
        }
        let known: Vec<_> = self.entries().flat_map(|entry| &entry.names).map(String::as_str).collect();
        let hint = nearest(name, &known).map_or_else(String::new, |near| format!("; did you mean `{near}`?"));
        Err(self.mistake(&format!("{flag} {typed}: there is no {} `{name}`{hint}", &flag[2..])))
    }

    fn find(&self, name: &str) -> Option<&NameEntry<T>> {
        self.entries().find(|entry| entry.qualified == name || entry.names.iter().any(|known| known == name))
    }

    /// A wrong call, with the names that would be right.
    pub(super) fn mistake(&self, message: &str) -> Error {
        Error::Usage(format!("{message}\n\nThe names for {} are:\n{}", self.flag, self.table()))
    }
}

#[cfg(test)]
mod tests {
    use flow_core::spec::SpecSource;

    use super::*;

    fn spec() -> Spec {
        let reader = |output: &str| {
            format!(
                "computation_class_name = TSwiftPassthroughOrderedSourceComputation; output_stream_ids = [{output}];
                 source_streams = {{queue = {{source_class_name = TQueueSource}}}}"
            )
        };
        let transform = |input: &str, rest: &str| {
            format!(
                "computation_class_name = TTransformCompanionComputation; input_stream_ids = [{input}];
                 group_by_schema = [{{name = hash; expression = \"farm_hash(id)\"; type = uint64; required = %true}};
                                    {{name = id; type = string}}];
                 required_resource_ids = {{CompanionManager = {{}}}}; {rest}"
            )
        };
        let (left, right) = (reader("left"), reader("right"));
        let first = transform(
            "left",
            "parameters = {internal_states = [seen; right]};
             external_state_managers = {\"/totals\" = {parameters = {path = \"//totals\"}}}",
        );
        let second = transform(
            "right",
            "output_stream_ids = [result]; parameters = {internal_states = [seen]};
             external_state_joiners = {\"/shared\" = {parameters = {path = \"//totals\"}};
                                       \"/reference\" = {parameters = {path = \"//reference\"}}}",
        );
        let text = format!(
            "{{spec = {{computations = {{a = {{{left}}}; b = {{{right}}}; first = {{{first}}}; second = {{{second}}}}};
                        resources = {{CompanionManager = {{resource_class_name = TCompanionManager}}}}}}}}"
        );
        let (spec, diagnostics) = Spec::parse(&SpecSource::new("test", text));
        spec.unwrap_or_else(|| panic!("{diagnostics}"))
    }

    fn resolve<T: Clone>(names: &FlagNames<T>, argument: &str) -> Result<(T, String), String> {
        let resolved = names.resolve(&NamedLocation(argument.into())).map_err(|error| error.to_string());
        resolved.map(|(entry, location)| (entry.target.clone(), location.to_string()))
    }

    #[test]
    fn a_source_goes_by_any_name_that_is_its_alone() {
        let inputs = FlagNames::inputs(&spec());
        for name in ["left", "a", "a:queue"] {
            let expected = (InputTarget::Source("a".into()), "day=1/x.csv".into());
            assert_eq!(resolve(&inputs, &format!("{name}=day=1/x.csv")), Ok(expected));
        }
        assert_eq!(
            resolve(&inputs, "queue=x.csv").unwrap_err(),
            "--input queue=x.csv: `queue` is ambiguous; write `left` for the source of `a`, \
             or `right` for the source of `b`"
        );
    }

    #[test]
    fn a_table_needs_an_input_unless_the_pipeline_writes_it() {
        let inputs = FlagNames::inputs(&spec());
        assert_eq!(
            inputs.expected().map(NameEntry::name).collect::<Vec<_>>(),
            ["left", "right", "/reference"]
        );
        assert_eq!(resolve(&inputs, "/reference=r.csv").unwrap().0, InputTarget::Table("//reference".into()));
        assert!(resolve(&inputs, "reference=r.csv").unwrap_err().contains("did you mean `/reference`?"));
    }

    #[test]
    fn a_state_whose_name_is_taken_goes_by_its_computation() {
        let outputs = FlagNames::outputs(&spec());
        let state = |id: &str, state: &str| Content::State { computation: id.into(), state: state.into() };
        assert_eq!(resolve(&outputs, "/totals=-").unwrap().0, state("first", "/totals"));
        assert!(
            resolve(&outputs, "seen=-")
                .unwrap_err()
                .contains("`first:seen` for a state of `first`, or `second:seen`")
        );
        assert_eq!(resolve(&outputs, "second:seen=-").unwrap().0, state("second", "seen"));
        assert_eq!(resolve(&outputs, "right=-").unwrap().0, Content::Stream("right".into()));
        assert_eq!(resolve(&outputs, "first:right=-").unwrap().0, state("first", "right"));
        assert_eq!(outputs.expected().map(NameEntry::name).collect::<Vec<_>>(), ["result"]);
    }

    #[test]
    fn a_mistyped_name_does_not_show_a_password() {
        for argument in ["lfet=kafka://me:hunter2@host:1/hits", "kafka://host:1/hits?sasl.password=hunter2"] {
            assert!(!resolve(&FlagNames::inputs(&spec()), argument).unwrap_err().contains("hunter2"));
        }
    }

    #[test]
    fn half_an_argument_is_completed_in_the_message() {
        let inputs = FlagNames::inputs(&spec());
        assert!(resolve(&inputs, "x.csv").unwrap_err().contains("`--input left=x.csv`"));
        assert!(resolve(&inputs, "right").unwrap_err().contains("`--input right=rows.csv`"));
    }
}
