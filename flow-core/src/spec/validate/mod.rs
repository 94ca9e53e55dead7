//! The rules that span several values of a spec.

mod computation;
mod graph;
mod rules;
mod schemas;
mod state;

use std::collections::HashSet;

pub(crate) use schemas::check_schemas;

use self::rules::ComputationRules;
use super::{Diagnostics, Spec};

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
