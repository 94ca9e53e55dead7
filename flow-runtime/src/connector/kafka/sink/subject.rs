//! An output's Avro schema, and the id that the registry gives it.

use std::sync::{Arc, OnceLock};

use flow_core::schema::Schema;

use crate::connector::kafka::client::OutageStatus;
use crate::connector::kafka::frame;
use crate::connector::kafka::registry::{Registry, RegistryError, retry};
use crate::connector::kafka::topic::Topic;
use crate::error::Error;
use crate::format::avro::AvroEncoder;

pub(super) struct Subject {
    pub encoder: AvroEncoder,
    name: String,
    registry: Registry,
    outage: Arc<OutageStatus>,
    id: OnceLock<Result<u32, String>>,
}

impl Subject {
    /// This finds a wrong address or login at once. Registering waits for the first row, so that a run which is
    /// refused leaves no trace.
    pub(super) fn new(topic: &Topic, schema: &Schema, outage: &Arc<OutageStatus>) -> Result<Self, Error> {
        let encoder = AvroEncoder::new(schema).map_err(|reason| topic.usage_error(reason))?;
        let name = topic.text("subject").map_or_else(|| format!("{}-value", topic.name), str::to_owned);
        let registry = Registry::new(topic)?;
        let id = match registry.look_up(&name, encoder.schema()) {
            Ok(id) => OnceLock::from(Ok(id)),
            Err(RegistryError::NotFound(_) | RegistryError::Down(_)) => OnceLock::new(),
            Err(refusal) => return Err(topic.failure(refusal)),
        };
        Ok(Self { encoder, name, registry, outage: outage.clone(), id })
    }

    /// What each value starts with. The first call waits until the registry has the schema.
    pub(super) fn frame(&self) -> Result<[u8; 5], String> {
        let (name, schema) = (&self.name, self.encoder.schema());
        let register = || match self.registry.look_up(name, schema) {
            Err(RegistryError::NotFound(_)) => self.registry.register(name, schema),
            outcome => outcome,
        };
        let id =
            self.id.get_or_init(|| retry(&self.outage, || true, register).map_err(|error| error.to_string()));
        id.clone().map(frame::of)
    }
}
