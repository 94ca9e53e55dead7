//! The arguments of `--input` and `--output`.
//!
//! A `NAME=PLACE` is taken apart once the names are known, so that a mistake can list them.

use std::ffi::OsStr;

use crate::app::{NameEntry, Names};
use crate::connector::{Location, Schemes, Topic, without_password};
use crate::error::Error;

#[cfg(unix)]
fn name_and_place(argument: &OsStr) -> Option<(&str, &OsStr)> {
    use std::os::unix::ffi::OsStrExt;
    let bytes = argument.as_bytes();
    let sign = bytes.iter().position(|&byte| byte == b'=')?;
    Some((str::from_utf8(&bytes[..sign]).ok()?, OsStr::from_bytes(&bytes[sign + 1..])))
}

#[cfg(not(unix))]
fn name_and_place(argument: &OsStr) -> Option<(&str, &OsStr)> {
    argument.to_str()?.split_once('=').map(|(name, location)| (name, OsStr::new(location)))
}

impl<T> Names<T> {
    /// What an argument names, and its place.
    pub(super) fn resolve(
        &self,
        argument: &OsStr,
        schemes: &Schemes,
    ) -> Result<(&NameEntry<T>, Location), Error> {
        let (entry, location) = self.split(argument)?;
        Ok((entry, Location::parse_with(location, schemes)?))
    }

    /// What an argument names, and the text after its `=`.
    pub(super) fn split<'a>(&self, argument: &'a OsStr) -> Result<(&NameEntry<T>, &'a OsStr), Error> {
        let (flag, typed) = (self.setting, argument.to_string_lossy());
        // The messages below repeat the argument, and Kafka has more to say of a password in it.
        if let Some((_, address)) = typed.split_once("kafka://") {
            Topic::from_url(&format!("kafka://{address}"))?;
        }
        let typed = without_password(&typed);
        // An address with no name before it may have a `=` of its own.
        let named = name_and_place(argument).filter(|(name, _)| !name.is_empty() && !name.contains("://"));
        let Some((name, location)) = named else {
            let example = match (self.find(&typed), self.entries().next()) {
                (None, Some(first)) => format!("{}={}", first.name(), typed.trim_start_matches('=')),
                _ => format!("{typed}=rows.csv"),
            };
            let message = format!("{flag} takes NAME=PLACE, as in `{flag} {example}`");
            return Err(Error::Usage(self.with_choices(&message)));
        };
        Ok((self.named(name, &format!("{flag} {typed}"))?, location))
    }
}

#[cfg(test)]
mod tests {
    use flow_core::spec::{Spec, SpecSource};

    use super::*;
    use crate::app::InputTarget;
    use crate::engine::Content;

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

    fn resolve<T: Clone>(names: &Names<T>, argument: &str) -> Result<(T, String), String> {
        crate::cli::spell_settings_as_flags();
        let resolved =
            names.resolve(argument.as_ref(), &Schemes::default()).map_err(|error| error.to_string());
        resolved.map(|(entry, location)| (entry.target.clone(), location.to_string()))
    }

    #[test]
    fn a_source_goes_by_any_name_that_is_its_alone() {
        let inputs = Names::inputs(&spec());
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
        let inputs = Names::inputs(&spec());
        assert_eq!(
            inputs.expected().map(NameEntry::name).collect::<Vec<_>>(),
            ["left", "right", "/reference"]
        );
        assert_eq!(resolve(&inputs, "/reference=r.csv").unwrap().0, InputTarget::Table("//reference".into()));
        assert!(resolve(&inputs, "reference=r.csv").unwrap_err().contains("did you mean `/reference`?"));
    }

    #[test]
    fn a_state_whose_name_is_taken_goes_by_its_computation() {
        let outputs = Names::outputs(&spec());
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
        for argument in [
            "lfet=kafka://me:hunter2@host:1/hits",
            "kafka://host:1/hits?sasl.password=hunter2",
            "lfet=postgres://me:hunter2@host/db?table=t",
            "postgres://me:hunter2@host/db?table=t",
            "left=other://me:hunter2@host",
        ] {
            assert!(!resolve(&Names::inputs(&spec()), argument).unwrap_err().contains("hunter2"));
        }
    }

    #[test]
    fn half_an_argument_is_completed_in_the_message() {
        let inputs = Names::inputs(&spec());
        assert!(resolve(&inputs, "x.csv").unwrap_err().contains("`--input left=x.csv`"));
        assert!(resolve(&inputs, "right").unwrap_err().contains("`--input right=rows.csv`"));
    }
}
