//! Rules about states, joiners and visitors.

use std::cell::RefCell;
use std::collections::HashMap;

use super::rules::ComputationRules;
use crate::spec::read::{Section, join_on};
use crate::spec::{Diagnostic, Diagnostics, KeySchema, RichPath, Spec};

impl ComputationRules<'_> {
    pub(super) fn states(&mut self) {
        let computation = self.computation;
        for state in &computation.states {
            let name = state.name.as_str();
            let Some(path) = &state.path else {
                if name.is_empty() || name.starts_with('/') {
                    let message = format!("`{name}` cannot name an internal state");
                    let help = "give it a name such as `count`";
                    self.refuse(&["parameters", "internal_states", name], message, help);
                }
                continue;
            };
            self.external_name("external_state_managers", name);
            if path.is_empty() {
                let help = "add `parameters = {path = \"//path/to/table\"}`; the embedded engine needs no such table";
                self.refuse(&["external_state_managers", name], format!("state `{name}` has no table"), help);
            }
        }
        for joiner in &computation.joiners {
            let path = ["external_state_joiners", &joiner.name];
            self.joiner(path, joiner.key_override.as_ref(), joiner.key_provider_streams.as_deref());
            if computation.states.iter().any(|state| state.name == joiner.name) {
                self.refuse(
                    &path,
                    format!("`{}` names both a state and a joiner", joiner.name),
                    "rename one",
                );
            }
        }
        self.state_joiners();

        let states = computation.states.iter().map(|state| state.name.as_str());
        let known: Vec<_> =
            states.chain(computation.joiners.iter().map(|joiner| joiner.name.as_str())).collect();
        for visitor in &computation.visitors {
            for name in visitor.names.iter().flatten() {
                let key = if name.starts_with('/') { "external_names" } else { "names" };
                self.expect_among(&["key_visitor_streams", &visitor.id, key], name, "a state", &known);
            }
        }
    }

    fn external_name(&mut self, section: &str, name: &str) {
        if !name.starts_with('/') || name.ends_with('/') || name.contains("//") {
            let parts: Vec<_> = name.split('/').filter(|part| !part.is_empty()).collect();
            let corrected = if parts.is_empty() { "name".to_owned() } else { parts.join("/") };
            let help = format!("start it with `/` and leave no part empty, as in \"/{corrected}\"");
            self.refuse(&[section, name], format!("`{name}` cannot be a name in `{section}`"), &help);
        }
    }

    fn joiner(&mut self, [section, name]: [&str; 2], key: Option<&KeySchema>, providers: Option<&[String]>) {
        let computation = self.computation;
        self.external_name(section, name);
        match key {
            Some(key) => self.key_columns(&[section, name, "join_on", "key_schema_override"], key),
            None if computation.kind.is_source() => {
                let message =
                    format!("`{}` reads a source, so it has no key to look up in `{name}`", computation.id);
                let help = "add `join_on = {key_schema_override = […]}`; a cluster also needs it to be a transform source";
                self.refuse(&[section, name], message, help);
            }
            None => {}
        }
        let read = computation.local_streams().filter(|&(section, _)| section != "output_stream_ids");
        let read: Vec<_> = read.map(|(_, id)| id).collect();
        for stream in providers.unwrap_or_default() {
            self.expect_among(
                &[section, name, "join_on", "key_provider_streams"],
                stream,
                "a stream read",
                &read,
            );
        }
    }

    /// These are no part of the model, since only C++ code can use them.
    fn state_joiners(&mut self) {
        let (spec, computation) = (self.spec, self.computation);
        let log = RefCell::default();
        let joiners =
            Section::new(Some(&computation.node), "", computation.span, &log).section("state_joiners");
        for (name, section) in joiners.members() {
            section.knowing("computation_id state_name join_on auto_preload").required_text("state_name");
            let (key, providers) = join_on(section);
            self.joiner(["state_joiners", &name], key.as_ref(), providers.as_deref());
            let id = section.required_text("computation_id");
            let types = |key: &KeySchema| {
                key.columns.iter().map(|key| key.column.ty.required().clone()).collect::<Vec<_>>()
            };
            let path = ["state_joiners", &name, "computation_id"];
            match spec.computation(&id) {
                Some(target) if types(&target.key) != types(key.as_ref().unwrap_or(&computation.key)) => {
                    let message = format!("the key of `{name}` has other types than the key of `{id}`");
                    self.refuse(
                        &path,
                        message,
                        "give it a `join_on.key_schema_override` with the same column types",
                    );
                }
                None if !id.is_empty() => {
                    let known = spec.computations.iter().map(|known| known.id.as_str());
                    self.report(
                        &path,
                        Diagnostic::error(format!("there is no computation `{id}`")).suggest(&id, known),
                    );
                }
                _ => {}
            }
        }
        self.diagnostics.extend(log.take());
    }
}

/// A table that holds a state has no other writer.
pub(super) fn table_writers(spec: &Spec, diagnostics: &mut Diagnostics) {
    let mut managers = HashMap::new();
    let mut taken = |path: &str, owner: &str, span| {
        let error = Diagnostic::error(format!("the table `{path}` already holds {owner}")).at(span);
        diagnostics.push(
            error.help("a state's table has one writer; others read it through `external_state_joiners`"),
        );
    };
    for computation in &spec.computations {
        for state in &computation.states {
            let Some(path) = state.path.as_deref().filter(|path| !path.is_empty()) else { continue };
            if let Some(owner) =
                managers.insert(path, format!("state `{}` of `{}`", state.name, computation.id))
            {
                taken(
                    path,
                    &owner,
                    computation.locate(&["external_state_managers", &state.name, "parameters", "path"]),
                );
            }
        }
    }
    for computation in &spec.computations {
        for sink in &computation.sinks {
            for key in ["path", "table_path", "queue_path"] {
                let path = sink.parameters.get(key).and_then(RichPath::of).map(|it| it.path);
                if let Some((path, owner)) = path.and_then(|path| managers.get_key_value(path)) {
                    taken(path, owner, computation.locate(&["sinks", &sink.id, "parameters", key]));
                }
            }
        }
    }
}
