//! A pipeline's spec: its typed model, and the rules that a cluster applies to it.
//!
//! [`Spec::parse`] works in stages. `legacy` rewrites the forms that only upstream's documentation uses, `read`
//! builds the model and notes each bad value, and `validate` checks what spans several values. Every stage
//! goes on after a problem, so that all are reported at once.

mod class;
mod cluster_form;
mod diagnostic;
mod embedded;
mod legacy;
mod mermaid;
mod model;
mod path;
mod read;
mod schema;
mod settings;
#[cfg(test)]
mod tests;
mod validate;

pub use class::{Kind, is_class};
pub use diagnostic::{Diagnostic, Diagnostics, Severity, SpecSource};
pub use legacy::MANAGER;
pub use model::{
    Assigner, Computation, Connector, EXTENSIONS, IdlePartitions, Joiner, Resource, ResourceRef, Sink, Spec,
    StateDecl, Stream, TimeType, TimerStream, Visitor,
};
pub use path::RichPath;
pub use schema::{key_schema_to_yson, schema_from_yson, schema_to_yson, type_to_yson};

pub(crate) use class::PASSTHROUGH_SOURCE;
pub(crate) use validate::check_schemas;

pub use crate::event_time::TimeFormat;
pub use crate::key::{Expression, KeyColumn, KeySchema};
use crate::yson::{self, Node, Span, Value};

/// The largest spec that is read, in bytes.
pub const MAX_SPEC_BYTES: usize = 16 << 20;

impl Spec {
    /// Reads and validates a pipeline config. The spec is `None` when the diagnostics have errors.
    pub fn parse(source: &SpecSource) -> (Option<Spec>, Diagnostics) {
        let error = if source.bytes.len() > MAX_SPEC_BYTES {
            let (name, limit) = (&source.name, MAX_SPEC_BYTES >> 20);
            Diagnostic::error(format!("`{name}` is larger than {limit} MiB, the limit for a spec"))
        } else {
            match yson::parse_document(&source.bytes) {
                Ok(document) => return Self::from_document(document),
                Err(error) => Diagnostic::from(&error),
            }
        };
        (None, Diagnostics::sorted([error]))
    }

    /// As [`parse`](Self::parse), for a document that was made or changed in memory.
    pub fn from_document(mut document: Node) -> (Option<Spec>, Diagnostics) {
        let mut diagnostics = Diagnostics::default();
        cluster_form::undo(&mut document);
        legacy::normalize(&mut document, &mut diagnostics);
        let (spec, unreadable) = read::spec(document, &mut diagnostics);
        validate::spec(&spec, &unreadable, &mut diagnostics);
        ((!diagnostics.has_errors()).then_some(spec), Diagnostics::sorted(diagnostics))
    }

    /// The spec of a valid spec's document after a change. Its warnings are left out, as they were there before.
    pub(crate) fn reread(document: Node, diagnostics: &mut Diagnostics) -> Option<Spec> {
        let (spec, found) = Self::from_document(document);
        diagnostics.extend(found.errors().cloned());
        spec
    }

    /// Where the deepest part of `path` that exists is written. A step is a key of a map, a string in a list,
    /// or a column's name in a schema.
    pub fn locate(&self, path: &[&str]) -> Span {
        locate(&self.document, Span::default(), path)
    }
}

impl Computation {
    /// Reads what a cluster's worker sends with a job. The cluster has validated it, so only values that cannot
    /// be read are errors.
    pub fn from_job(id: &str, spec: &Node, dynamic_spec: &Node) -> Result<Computation, Diagnostics> {
        read::job(id, spec, dynamic_spec)
    }

    /// Like [`Spec::locate`], within this computation. An empty path gives its id.
    pub fn locate(&self, path: &[&str]) -> Span {
        locate(&self.node, self.span, path)
    }
}

fn locate(node: &Node, fallback: Span, path: &[&str]) -> Span {
    let Some((&step, rest)) = path.split_first() else { return fallback };
    let found = match &node.value {
        Value::Map(map) => map.find(step).map(|entry| (&entry.node, entry.key_span)),
        Value::List(items) => items
            .iter()
            .find(|item| item.get("name").unwrap_or(item).as_str() == Some(step))
            .map(|item| (item, item.span)),
        _ => None,
    };
    // What `legacy` adds has no place in the text.
    found.map_or(fallback, |(node, span)| {
        locate(node, if span == Span::default() { fallback } else { span }, rest)
    })
}
