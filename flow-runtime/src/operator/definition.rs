//! What a pipeline is made from: handlers, a spec file if there is one, and a run's settings.

use std::path::Path;

use flow_core::check;
use flow_core::spec::{Diagnostics, Spec, SpecSource};
use flow_core::yson::Node;

use super::pipeline::Pipeline;
use super::registry::Handlers;
use super::setting::{self, Assignment};
use crate::error::Error;

#[derive(Clone, Debug)]
pub(crate) struct Definition {
    /// With none, the spec comes from the handlers.
    pub file: Option<SpecSource>,
    /// A config with no spec of its own, whose keys replace those of the whole one.
    pub cluster_settings: Option<Node>,
    pub handlers: Handlers,
    pub settings: Vec<Assignment>,
    /// In a program that has several pipelines, the first argument, which chose this one.
    pub name: Option<&'static str>,
    /// Whether the spec is only to be printed, so that parameters may still lack their values.
    pub is_draft: bool,
}

impl Definition {
    pub(crate) fn new(file: Option<SpecSource>, handlers: Handlers) -> Self {
        Self { file, cluster_settings: None, handlers, settings: Vec::new(), name: None, is_draft: false }
    }

    /// What messages call the spec, and quote. A generated one has no text, so its problems name only handlers.
    pub(crate) fn source(&self) -> SpecSource {
        self.file.clone().unwrap_or_else(|| SpecSource::new("the code", []))
    }

    /// The spec alone, which is `None` if any of the problems is an error.
    pub(crate) fn spec(&self) -> (Option<Spec>, Diagnostics) {
        let (spec, mut diagnostics) = self.file.as_ref().map_or_else(|| self.generated_spec(), Spec::parse);
        let spec = spec.and_then(|spec| {
            let handlers = self.used_handlers(self.file.as_ref().map(|_| &spec));
            let infos: Vec<_> = handlers.0.iter().map(|handler| handler.info).collect();
            let spec = check::add_windows(spec, &infos, &mut diagnostics)?;
            let spec = check::add_order(spec, &infos, &mut diagnostics)?;
            check::add_expiry(spec, &infos, &mut diagnostics)
        });
        (spec, diagnostics)
    }

    fn generated_spec(&self) -> (Option<Spec>, Diagnostics) {
        let infos: Vec<_> = self.used_handlers(None).0.iter().map(|handler| handler.info).collect();
        match check::generate(&infos) {
            (Some(document), warnings) => {
                let (spec, mut diagnostics) = Spec::from_document(document);
                diagnostics.extend(warnings);
                (spec, diagnostics)
            }
            (None, diagnostics) => (None, diagnostics),
        }
    }

    /// An optional handler is left out if the file lacks its id or, with no file, if it names a file of its own.
    fn used_handlers(&self, file: Option<&Spec>) -> Handlers {
        let mut handlers = self.handlers.clone();
        handlers.0.retain(|handler| match file {
            _ if !handler.optional => true,
            Some(spec) => spec.computation(handler.info.computation).is_some(),
            None => handler.spec_file.is_none(),
        });
        handlers
    }

    /// Whether some handler is checked against a file of this name.
    pub(crate) fn names_file(&self, file: &Path) -> bool {
        let mut named = self.handlers.0.iter().filter_map(|handler| handler.spec_file);
        named.any(|named| Path::new(named).file_name() == file.file_name())
    }

    /// Finds every problem that can be found without running user code. The pipeline is `None` if any is an error.
    /// A setting that names nothing is a wrong call.
    pub(crate) fn link(&self) -> Result<(Option<Pipeline>, Diagnostics), Error> {
        let (spec, mut diagnostics) = self.spec();
        let spec = match &self.cluster_settings {
            Some(settings) => spec.and_then(|spec| spec.with_settings(settings, &mut diagnostics)),
            None => spec,
        };
        let Some(mut spec) = spec else { return Ok((None, diagnostics)) };
        let handlers = self.used_handlers(self.file.as_ref().map(|_| &spec));
        let infos: Vec<_> = handlers.0.iter().map(|handler| handler.info).collect();
        let (linked, more) = check::link(&spec, &infos);
        diagnostics.extend(more);
        match &linked {
            _ if self.settings.is_empty() => {}
            Some(linked) => spec = setting::apply(&self.settings, &spec, &handlers, linked)?,
            None => return Ok((None, diagnostics)),
        }
        let pipeline = Pipeline::new(self.source(), spec, linked, handlers, self.is_draft, &mut diagnostics);
        Ok((pipeline.map(|pipeline| Pipeline { name: self.name, ..pipeline }), diagnostics))
    }
}

#[cfg(test)]
impl Pipeline {
    pub(crate) fn check(source: SpecSource, handlers: Handlers) -> (Option<Self>, Diagnostics) {
        Definition::new(Some(source), handlers).link().expect("only a setting is a wrong call")
    }
}
