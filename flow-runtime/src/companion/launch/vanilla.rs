//! The edits that ship this program with a vanilla operation, as the companion of its workers.

use std::path::Path;

use flow_core::spec::{Diagnostic, Resource, Spec};
use flow_core::yson::Node;

pub(super) const MANAGER_CLASS: &str = "NYT::NFlow::NCompanion::TCompanionManager";
/// What the program is called in a job's directory.
const FILE_NAME: &str = "rust_companion";
/// The worker takes two ports for itself, and gives the third to its companion.
const PORTS: i64 = 3;

pub(super) fn is_enabled(spec: &Spec) -> bool {
    spec.document.at(&["vanilla", "enable"]).and_then(Node::as_bool) == Some(true)
}

/// The program that a manager's spec names, unless it leaves that to the launcher.
pub(super) fn named_executable(manager: &Resource) -> Option<&str> {
    let executable = manager.parameters.at(&["entrypoint", "executable"])?.as_str()?;
    (!executable.trim().is_empty() && executable.strip_prefix("./") != Some(FILE_NAME)).then_some(executable)
}

pub(super) fn edit(spec: &Spec, document: &mut Node, program: &Path) -> Result<(), Box<Diagnostic>> {
    if !is_enabled(spec) {
        return Ok(());
    }
    let managers = spec.resources.iter().filter(|resource| resource.class == MANAGER_CLASS);
    for manager in managers.filter(|manager| named_executable(manager).is_none()) {
        *node_at(
            spec,
            document,
            &["spec", "resources", &manager.id, "parameters", "entrypoint", "executable"],
        )? = format!("./{FILE_NAME}").into();
        *node_at(spec, document, &["vanilla", "worker", "local_files", FILE_NAME])? =
            program.as_os_str().as_encoded_bytes().into();
    }
    let ports = node_at(spec, document, &["vanilla", "worker", "port_count"])?;
    if ports.is_entity() || ports.as_i64().is_some_and(|ports| ports < PORTS) {
        *ports = PORTS.into();
    }
    Ok(())
}

/// Finds the node at `path`. It makes the maps that are missing on the way, and overwrites nothing else.
fn node_at<'a>(spec: &Spec, document: &'a mut Node, path: &[&str]) -> Result<&'a mut Node, Box<Diagnostic>> {
    path.iter().enumerate().try_fold(document, |node, (depth, key)| {
        if node.is_entity() || node.as_map().is_some() {
            return Ok(node.entry(key));
        }
        let message = format!("`{}` must be a map, not {}", path[..depth].join("."), node.describe());
        Err(Box::new(Diagnostic::error(message).at(spec.locate(&path[..depth]))))
    })
}
