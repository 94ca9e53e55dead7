//! The edits that ship this program with a vanilla operation, as the companion of its workers.

use std::path::Path;

use flow_core::spec::{Diagnostic, Spec};
use flow_core::yson::{Entry, Node};

use super::complete::MANAGER_CLASS;

/// What the program is called in a job's directory.
const FILE_NAME: &str = "rust_companion";
/// The worker takes two ports for itself, and gives its companion one for calls and one for metrics.
const PORTS: i64 = 4;

pub(super) fn is_enabled(config: &Node) -> bool {
    config.at(&["vanilla", "enable"]).and_then(Node::as_bool) == Some(true)
}

/// Whether a manager's `executable` is the one that a launch uploads.
pub(super) fn is_shipped(executable: &str) -> bool {
    executable.strip_prefix("./") == Some(FILE_NAME)
}

/// Each companion manager's id, with the program that it starts.
pub(super) fn executables(config: &Node) -> Vec<(String, Option<&str>)> {
    let resources = config.at(&["spec", "resources"]).into_iter().flat_map(Node::entries);
    let is_manager =
        |it: &&Entry| it.node.get("resource_class_name").and_then(Node::as_str) == Some(MANAGER_CLASS);
    let managers = resources.filter(is_manager).map(|manager| {
        let executable = manager.node.at(&["parameters", "entrypoint", "executable"]).and_then(Node::as_str);
        (manager.name().into_owned(), executable.filter(|it| !it.trim().is_empty()))
    });
    managers.collect()
}

pub(super) fn edit(spec: &Spec, config: &mut Node, program: &Path) -> Result<(), Box<Diagnostic>> {
    if config.at(&["vanilla"]).is_none() {
        return Ok(());
    }
    // `flow_server` requires a count of the workers, and of the controllers if they are mentioned, enabled or not.
    let controller = config.at(&["vanilla", "controller"]).map(|_| "controller");
    for task in controller.into_iter().chain(["worker"]) {
        let count = node_at(spec, config, &["vanilla", task, "count"])?;
        if count.is_entity() {
            *count = 1_i64.into();
        }
    }
    if !is_enabled(config) {
        return Ok(());
    }
    let unnamed = executables(config).into_iter().filter(|(_, executable)| executable.is_none_or(is_shipped));
    for id in unnamed.map(|(id, _)| id).collect::<Vec<_>>() {
        *node_at(spec, config, &["spec", "resources", &id, "parameters", "entrypoint", "executable"])? =
            format!("./{FILE_NAME}").into();
        *node_at(spec, config, &["vanilla", "worker", "local_files", FILE_NAME])? =
            program.as_os_str().as_encoded_bytes().into();
    }
    // Zero asks for fixed ports, which include the companion's.
    let ports = node_at(spec, config, &["vanilla", "worker", "port_count"])?;
    if ports.is_entity() || ports.as_i64().is_some_and(|ports| ports != 0 && ports < PORTS) {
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
