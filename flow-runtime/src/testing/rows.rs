//! A test's values to batches, and back.

use std::any::Any;
use std::cell::OnceCell;

use arrow::array::RecordBatch;
use flow_core::batch::batch_of;
use flow_core::key::KeySchema;
use flow_core::row::{FlowRow, RowError};
use flow_core::schema::{Absent, Schema, conform};
use flow_core::time::UnixTime;

use super::PendingTimer;
use crate::row::Payload;

/// The rows in the columns of `schema` or, with none, in those of their type.
pub(super) fn to_batch<T: Payload>(
    rows: impl IntoIterator<Item = T>,
    schema: Option<&Schema>,
    absent: Absent,
) -> Result<RecordBatch, RowError> {
    let own = T::INFO.map(|row| row.schema());
    let Some(schema) = schema.or(own.as_ref()) else {
        return Err(RowError::new("nothing says what its columns are; use a struct in place of `AnyRow`"));
    };
    let mut builder = T::builder(schema);
    for (index, row) in rows.into_iter().enumerate() {
        T::append_self(&mut builder, &row).map_err(|error| error.at_row(index))?;
    }
    conform(&T::finish(&mut builder)?, schema, absent)
}

/// The columns of both, which have equally many rows. Of two with one name, the first is kept.
pub(super) fn beside(left: &RecordBatch, right: &RecordBatch) -> Result<RecordBatch, RowError> {
    let columns = |batch: &RecordBatch| {
        batch.schema_ref().fields().iter().cloned().zip(batch.columns().to_vec()).collect()
    };
    let (mut all, more): (Vec<_>, Vec<_>) = (columns(left), columns(right));
    all.extend(more.into_iter().filter(|(field, _)| left.column_by_name(field.name()).is_none()));
    let (fields, arrays): (Vec<_>, Vec<_>) = all.into_iter().unzip();
    batch_of(fields, arrays, left.num_rows()).map_err(RowError::new)
}

pub(super) fn owned<T: FlowRow + 'static>(batch: &RecordBatch, row: usize) -> Result<T, String> {
    let read = T::reader(&batch.slice(row, 1)).and_then(|reader| T::read_owned(&reader, 0));
    read.map_err(|error| format!("cannot read the state as `{}`: {}", T::INFO.type_name, error.without_row()))
}

/// Keeps what returned rows borrow from. It grows through a shared reference, so that a test can hold several
/// results at once.
#[derive(Default)]
pub(super) struct RowArena(OnceCell<Box<(Box<dyn Any>, RowArena)>>);

impl RowArena {
    pub fn read<'b, T: Payload>(
        &self,
        batches: impl IntoIterator<Item = &'b RecordBatch>,
    ) -> Result<Vec<T::Of<'_>>, String> {
        let name = T::INFO.map_or("AnyRow", |row| row.type_name);
        let unreadable =
            |error: RowError| format!("cannot read the rows as `{name}`: {}", error.without_row());
        let readers = batches.into_iter().map(|batch| Ok((T::reader(batch)?, batch.num_rows())));
        let readers: &Vec<_> = self.keep(readers.collect::<Result<_, _>>().map_err(unreadable)?);
        let rows = readers.iter().flat_map(|(reader, rows)| (0..*rows).map(move |row| T::read(reader, row)));
        rows.collect::<Result<_, _>>().map_err(unreadable)
    }

    pub fn keys<'b, K: Payload>(
        &self,
        key: &KeySchema,
        batches: impl IntoIterator<Item = &'b RecordBatch>,
    ) -> Result<Vec<K::Of<'_>>, String> {
        let is_positional = K::INFO.is_some_and(|row| row.positional);
        let batches =
            batches.into_iter().map(|keys| if is_positional { key.to_positions(keys) } else { keys.clone() });
        self.read::<K>(&batches.collect::<Vec<_>>())
    }

    /// `keys` has the key's plain columns, and `times` the trigger and the event time of each key.
    pub fn timers<K: Payload>(
        &self,
        stream: &str,
        key: &KeySchema,
        keys: &RecordBatch,
        times: impl IntoIterator<Item = (u64, u64)>,
    ) -> Result<Vec<PendingTimer<K::Of<'_>>>, String> {
        let timer = |(key, (trigger, event_time))| PendingTimer {
            stream: stream.to_owned(),
            key,
            trigger: UnixTime::from_secs(trigger),
            event_time: UnixTime::from_secs(event_time),
        };
        Ok(self.keys::<K>(key, [&key.complete(keys)?])?.into_iter().zip(times).map(timer).collect())
    }

    fn keep<T: 'static>(&self, value: T) -> &T {
        let mut last = self;
        while let Some(taken) = last.0.get() {
            last = &taken.1;
        }
        let kept = last.0.get_or_init(|| Box::new((Box::new(value), Self::default())));
        kept.0.downcast_ref().expect("the place was empty")
    }
}

/// Link by link, as a long chain would overflow the stack.
impl Drop for RowArena {
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut link) = next {
            next = link.1.0.take();
        }
    }
}
