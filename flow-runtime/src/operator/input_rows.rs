//! A batch that handlers read, with what has been worked out about it once.

use std::any::Any;
use std::sync::OnceLock;

use arrow::array::RecordBatch;
use flow_core::event_time::EventTimeInfo;
use flow_core::key::KeySchema;
use flow_core::time::Timestamp;

use super::failure::Failure;
use crate::row::Payload;

/// A batch, and the typed reader that its handler made of it.
pub(crate) struct InputRows {
    pub batch: RecordBatch,
    reader: OnceLock<Result<Box<dyn Any + Send + Sync>, Failure>>,
    exact_times: OnceLock<Result<Vec<Timestamp>, Failure>>,
    /// The same batch for a `Late` handler, which may read it as another type.
    late: OnceLock<Box<Self>>,
}

impl InputRows {
    pub(crate) fn new(batch: RecordBatch) -> Self {
        Self { batch, reader: OnceLock::new(), exact_times: OnceLock::new(), late: OnceLock::new() }
    }

    pub(super) fn exact_times(&self, field: EventTimeInfo<'_>) -> Result<&[Timestamp], Failure> {
        self.exact_times.get_or_init(|| Ok(field.read(&self.batch)?)).as_deref().map_err(Failure::clone)
    }

    pub(crate) fn for_late_handler(&self) -> &Self {
        self.late.get_or_init(|| Box::new(Self::new(self.batch.clone())))
    }

    pub(super) fn reader<T: Payload>(&self, key: &KeySchema) -> Result<&T::Reader, Failure> {
        let make = || match T::INFO {
            Some(row) if row.positional => T::reader(&key.to_positions(&self.batch)),
            _ => T::reader(&self.batch),
        };
        match self.reader.get_or_init(|| Ok(Box::new(make()?))) {
            Ok(reader) => Ok(reader.downcast_ref().expect("a stream has one handler in a computation")),
            Err(failure) => Err(failure.clone()),
        }
    }
}
