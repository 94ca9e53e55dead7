//! The rules that span several values of a spec.

mod computation;
mod graph;
mod schemas;
mod state;

use std::collections::HashSet;

pub(crate) use schemas::check_schemas;

use super::{Computation, Diagnostic, Diagnostics, Spec};

/// Skips what involves an `unreadable` computation, since its first error would only echo.
pub(super) fn spec(spec: &Spec, unreadable: &HashSet<String>, diagnostics: &mut Diagnostics) {
    let mut all_sound = unreadable.is_empty();
    for computation in spec.computations.iter().filter(|computation| !unreadable.contains(&computation.id)) {
        let before = diagnostics.len();
        let mut rules = ComputationRules { spec, computation, diagnostics };
        rules.class();
        rules.local_streams();
        // What timers watch follows from the streams, and would repeat their faults.
        if !rules.diagnostics.failed_since(before) {
            rules.timers();
        }
        rules.key();
        rules.states();
        rules.resources();
        if diagnostics.failed_since(before) {
            all_sound = false;
        } else {
            check_schemas(computation, &|stream| spec.schema(stream), diagnostics);
        }
    }
    if unreadable.is_empty() {
        graph::producers(spec, diagnostics);
    }
    if all_sound {
        graph::stream_cycles(spec, diagnostics);
    }
    graph::resource_dependencies(spec, diagnostics);
    state::table_writers(spec, diagnostics);
}

/// The rules for one computation.
struct ComputationRules<'a> {
    spec: &'a Spec,
    computation: &'a Computation,
    diagnostics: &'a mut Diagnostics,
}

impl ComputationRules<'_> {
    /// Points the diagnostic at `path` within the computation.
    fn report(&mut self, path: &[&str], diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic.at(self.computation.locate(path)));
    }

    fn refuse(&mut self, path: &[&str], message: String, help: &str) {
        self.report(path, Diagnostic::error(message).help(help));
    }

    /// Reports `name`, which stands at `path`, unless it is among `known`, which are each a `what`.
    fn expect_among(&mut self, path: &[&str], name: &str, what: &str, known: &[&str]) {
        if !known.contains(&name) {
            let error = Diagnostic::error(format!("`{name}` is not {what} of `{}`", self.computation.id));
            self.report(&[path, &[name]].concat(), error.suggest(name, known.iter().copied()));
        }
    }
}
