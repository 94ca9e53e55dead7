//! What the rules about one computation share.

use crate::spec::{Computation, Diagnostic, Diagnostics, Spec};

/// The rules for one computation.
pub(super) struct ComputationRules<'a> {
    pub spec: &'a Spec,
    pub computation: &'a Computation,
    pub diagnostics: &'a mut Diagnostics,
}

impl ComputationRules<'_> {
    /// Points the diagnostic at `path` within the computation.
    pub(super) fn report(&mut self, path: &[&str], diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic.at(self.computation.locate(path)));
    }

    pub(super) fn refuse(&mut self, path: &[&str], message: String, help: &str) {
        self.report(path, Diagnostic::error(message).help(help));
    }

    /// Reports `name`, which stands at `path`, unless it is among `known`, which are each a `what`.
    pub(super) fn expect_among(&mut self, path: &[&str], name: &str, what: &str, known: &[&str]) {
        if !known.contains(&name) {
            let error = Diagnostic::error(format!("`{name}` is not {what} of `{}`", self.computation.id));
            self.report(&[path, &[name]].concat(), error.suggest(name, known.iter().copied()));
        }
    }
}
