//! A config that has only a cluster's settings, and leaves the spec to the program.

use super::{Diagnostics, Spec, SpecSource};
use crate::yson::{self, Node, Value};

impl SpecSource {
    /// The config, if it has a `cluster_url` and no `spec`.
    pub fn cluster_settings(&self) -> Option<Node> {
        let mut config = yson::parse_document(&self.bytes).ok()?;
        config.forget_spans();
        (config.get("cluster_url").is_some() && config.get("spec").is_none()).then_some(config)
    }
}

impl Spec {
    /// This spec with the settings laid over its config, map by map. It is `None` if that brings an error.
    pub fn with_settings(&self, settings: &Node, diagnostics: &mut Diagnostics) -> Option<Spec> {
        let mut document = settings.clone();
        fill(&mut document, &self.document);
        let (spec, found) = Self::from_document(document);
        let new: Vec<_> =
            found.into_iter().filter(|it| diagnostics.iter().all(|known| known != it)).collect();
        diagnostics.extend(new);
        spec
    }
}

fn fill(node: &mut Node, defaults: &Node) {
    let (Value::Map(map), Some(defaults)) = (&mut node.value, defaults.as_map()) else { return };
    for default in &defaults.entries {
        match map.get_mut(&default.name()) {
            Some(node) => fill(node, &default.node),
            None => map.entries.push(default.clone()),
        }
    }
}
