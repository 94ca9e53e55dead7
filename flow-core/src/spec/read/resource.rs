//! Reading a resource, and the references to one.

use super::section::Section;
use crate::spec::{Diagnostic, Resource, ResourceRef};

const DYNAMIC_KEYS: &str = "parameters file_providers file_provider_discover_period
    file_provider_update_retry_period file_snapshot_min_creation_period file_snapshot_catalog_max_entries
    file_snapshot_rollout_warning_period";

pub(super) fn read(id: String, section: Section<'_>, dynamic: Section<'_>) -> Resource {
    section.knowing("resource_class_name parameters dependencies file_providers required_capabilities preload_required always_on");
    if section.flag("preload_required") == Some(true) && section.flag("always_on") == Some(true) {
        let error = Diagnostic::error(format!("resource `{id}` has both `preload_required` and `always_on`"));
        section.report(error.at(section.span).help("keep one of them"));
    }
    Resource {
        id,
        class: section.required_text("resource_class_name"),
        parameters: section.parameters(),
        dynamic_parameters: dynamic.knowing(DYNAMIC_KEYS).parameters(),
        dependencies: resource_refs(section.section("dependencies")),
    }
}

pub(super) fn resource_refs(section: Section<'_>) -> Vec<ResourceRef> {
    let reference = |(id, section): (String, Section<'_>)| {
        section.knowing("alias worker controller");
        section.flag("worker");
        section.flag("controller");
        ResourceRef { alias: section.text("alias").unwrap_or(&id).to_owned(), id }
    };
    section.members_by_id().into_iter().map(reference).collect()
}
