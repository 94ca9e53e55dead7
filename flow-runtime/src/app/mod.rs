//! A pipeline as a value, and its runs. It knows no command line: `cli` adds [`App::main`] to it.
//!
//! `options` say what a run is to do, `plan` makes the engine's job of them, and a `handle` holds the running engine.

mod channel;
mod error;
mod handle;
mod names;
pub(crate) mod options;
pub(crate) mod plan;
mod start;
mod wait;

use std::fmt;

use flow_core::spec::SpecSource;

pub use self::channel::{RowReceiver, RowSender};
pub use self::error::{ErrorKind, RunError};
pub use self::handle::RunHandle;
pub(crate) use self::names::{InputTarget, NameEntry, Names};
pub use self::options::RunOptions;
pub(crate) use self::start::read_spec;
use crate::connector::{BoxError, PartitionedSource, Schemes, Sink, Source};
use crate::operator::{Definition, Handlers};

/// A pipeline as a value: a spec and its handlers. [`main`](Self::main) gives it the command line, and
/// [`start`](Self::start) runs it inside your own program.
///
/// [`main!`](crate::main) makes one. Build it by hand to do something first, such as installing a `tracing`
/// subscriber of your own, or to choose the handlers.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     flow_runtime::App::from_code().main()
/// }
/// ```
#[derive(Clone)]
#[must_use = "an app does nothing until `main` or `start` is called"]
pub struct App {
    pub(crate) definition: Definition,
    pub(crate) schemes: Schemes,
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
        Self {
            definition: Definition::new(spec, Handlers::all()),
            schemes: Schemes::default(),
            package: None,
            pipelines: &[],
        }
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

    /// Lets `--input` and [`RunOptions::input`] take addresses that start with `SCHEME://`.
    ///
    /// `new` is given the whole address when a run opens it. The scheme takes the place of one that is built in.
    pub fn source_scheme<S: Source>(
        mut self,
        scheme: &str,
        new: impl Fn(&str) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.schemes.add_source(scheme, new);
        self
    }

    /// As [`source_scheme`](Self::source_scheme), for a source that has partitions.
    pub fn partitioned_source_scheme<S: PartitionedSource>(
        mut self,
        scheme: &str,
        new: impl Fn(&str) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.schemes.add_partitioned_source(scheme, new);
        self
    }

    /// As [`source_scheme`](Self::source_scheme), for `--output`, `--rejects` and their methods.
    pub fn sink_scheme<S: Sink>(
        mut self,
        scheme: &str,
        new: impl Fn(&str) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.schemes.add_sink(scheme, new);
        self
    }
}

impl fmt::Debug for App {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("App").field("definition", &self.definition).finish_non_exhaustive()
    }
}
