//! A pipeline as a value. It knows no command line: `cli` adds [`App::main`] to it.

use flow_core::spec::SpecSource;

use crate::operator::{Definition, Handlers};

/// A pipeline as a program: a spec, its handlers and the command line.
///
/// [`main!`](crate::main) makes one. Build it by hand to do something first, such as installing a `tracing`
/// subscriber of your own, or to choose the handlers.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     flow_runtime::App::from_code().main()
/// }
/// ```
#[derive(Debug)]
#[must_use = "an app does nothing until `main` is called"]
pub struct App {
    pub(crate) definition: Definition,
    /// The directory of the `Cargo.toml` beside which `main!` found no spec file.
    pub(crate) package: Option<&'static str>,
    /// If the program has several pipelines: the name of each, and the path of its module.
    pub(crate) pipelines: &'static [(&'static str, &'static str)],
}

impl App {
    /// An app with every handler that is linked into the program, and a spec file.
    ///
    /// `spec` is the YSON config to use when there is no `--config`, and messages call it `spec_name`.
    pub fn new(spec_name: &str, spec: impl Into<Vec<u8>>) -> Self {
        Self::of(Some(SpecSource::new(spec_name, spec)))
    }

    /// An app with every handler that is linked into the program, whose spec comes from those handlers.
    pub fn from_code() -> Self {
        Self::of(None)
    }

    fn of(spec: Option<SpecSource>) -> Self {
        Self { definition: Definition::new(spec, Handlers::all()), package: None, pipelines: &[] }
    }

    #[doc(hidden)]
    pub fn of_modules(pipelines: &'static [(&'static str, &'static str)]) -> Self {
        Self { pipelines, ..Self::from_code() }
    }

    #[doc(hidden)]
    pub fn built_in(self, package: &'static str) -> Self {
        Self { package: Some(package), ..self }
    }

    /// Uses only these handlers.
    pub fn handlers(mut self, handlers: Handlers) -> Self {
        self.definition.handlers = handlers;
        self
    }
}
