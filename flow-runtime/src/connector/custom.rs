//! A source or sink as a location: given as a value, or made from an address by its scheme.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use super::adapter;
use super::address::{advice_if_ambiguous, without_password};
use super::input::{InputConnector, InputContext};
use super::output::{OutputConnector, OutputContext};
use super::partitioned::PartitionedSource;
use super::retry::BoxError;
use super::sink::Sink;
use super::source::Source;
use crate::error::Error;
use crate::system::lock;

/// Each takes the address as it was given, and as it is shown.
type OpenInput =
    Arc<dyn Fn(&str, &str, &InputContext) -> Result<Box<dyn InputConnector>, Error> + Send + Sync>;
type OpenOutput =
    Arc<dyn Fn(&str, &str, OutputContext) -> Result<Box<dyn OutputConnector>, Error> + Send + Sync>;

#[derive(Clone, Default)]
struct Openers {
    input: Option<OpenInput>,
    output: Option<OpenOutput>,
}

/// The schemes that an app adds to those that are built in.
#[derive(Clone, Default)]
pub(crate) struct Schemes(BTreeMap<String, Openers>);

impl Schemes {
    /// `new` is given the whole address, `SCHEME://…`, when a run opens it.
    pub(crate) fn add_source<S: Source>(
        &mut self,
        scheme: &str,
        new: impl Fn(&str) -> Result<S, BoxError> + Send + Sync + 'static,
    ) {
        self.of(scheme).input = Some(Arc::new(move |address, shown, context| {
            adapter::open_source(shown, made(address, shown, &new)?, context)
        }));
    }

    pub(crate) fn add_partitioned_source<S: PartitionedSource>(
        &mut self,
        scheme: &str,
        new: impl Fn(&str) -> Result<S, BoxError> + Send + Sync + 'static,
    ) {
        self.of(scheme).input = Some(Arc::new(move |address, shown, context| {
            adapter::open_partitioned_source(shown, made(address, shown, &new)?, context)
        }));
    }

    pub(crate) fn add_sink<S: Sink>(
        &mut self,
        scheme: &str,
        new: impl Fn(&str) -> Result<S, BoxError> + Send + Sync + 'static,
    ) {
        self.of(scheme).output = Some(Arc::new(move |address, shown, context| {
            adapter::open_sink(shown, made(address, shown, &new)?, context)
        }));
    }

    fn of(&mut self, scheme: &str) -> &mut Openers {
        self.0.entry(scheme.to_owned()).or_default()
    }

    pub(super) fn find(&self, address: &str) -> Option<CustomLocation> {
        let openers = self.0.get(address.split_once("://")?.0)?.clone();
        Some(CustomLocation { address: address.to_owned(), shown: without_password(address), openers })
    }
}

fn made<S>(address: &str, shown: &str, new: impl Fn(&str) -> Result<S, BoxError>) -> Result<S, Error> {
    let made = adapter::guard(|| new(address));
    made.map_err(|reason| Error::Usage(format!("{shown}: {}", reason.replace(address, shown))))
}

/// A place that is reached through the public traits.
#[derive(Clone)]
pub(crate) struct CustomLocation {
    address: String,
    /// It is also the id under which checkpoints keep a source's position.
    shown: String,
    openers: Openers,
}

impl CustomLocation {
    /// `name` is what messages and checkpoints call it, so it must be the same in every run.
    pub(crate) fn source(name: &str, source: impl Source) -> Self {
        Self::of_value(name, |schemes| schemes.add_source("", once(source)))
    }

    pub(crate) fn partitioned_source(name: &str, source: impl PartitionedSource) -> Self {
        Self::of_value(name, |schemes| schemes.add_partitioned_source("", once(source)))
    }

    pub(crate) fn sink(name: &str, sink: impl Sink) -> Self {
        Self::of_value(name, |schemes| schemes.add_sink("", once(sink)))
    }

    fn of_value(name: &str, add: impl FnOnce(&mut Schemes)) -> Self {
        let mut schemes = Schemes::default();
        add(&mut schemes);
        Self { address: name.to_owned(), shown: name.to_owned(), openers: schemes.of("").clone() }
    }

    pub(crate) fn open_input(&self, context: &InputContext) -> Result<Box<dyn InputConnector>, Error> {
        let open = self.openers.input.as_ref();
        let open = open.ok_or_else(|| Error::Usage(format!("{self} can be written, but not read")))?;
        if let Some(advice) =
            advice_if_ambiguous(&self.address).filter(|_| context.durable && self.address != self.shown)
        {
            return Err(Error::Usage(format!(
                "{self}: checkpoints know a source by its address as it is shown here, which hides too much; {advice}"
            )));
        }
        open(&self.address, &self.shown, context)
    }

    pub(super) fn open_output(&self, context: OutputContext) -> Result<Box<dyn OutputConnector>, Error> {
        let open = self.openers.output.as_ref();
        let open = open.ok_or_else(|| Error::Usage(format!("{self} can be read, but not written")))?;
        open(&self.address, &self.shown, context)
    }
}

fn once<T: Send>(value: T) -> impl Fn(&str) -> Result<T, BoxError> + Send + Sync {
    let value = Mutex::new(Some(value));
    move |_| Ok(lock(&value).take().ok_or("it was given as a value, which can be opened only once")?)
}

impl fmt::Display for CustomLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.shown)
    }
}

impl fmt::Debug for CustomLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
