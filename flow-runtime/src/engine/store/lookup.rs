//! Tables that handlers look rows up in: loaded from an input, or kept up by the computation that writes them.

use std::sync::{Arc, PoisonError, RwLock};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes;
use flow_core::schema::{Absent, Schema, conform};
use flow_core::spec::Joiner;

use super::key_codec::{KeyCodec, Keys};
use super::key_table::KeyTable;
use crate::connector::input::Origin;
use crate::engine::batch::{interleave, rows_per_batch};
use crate::engine::job::Input;
use crate::engine::report::Monitor;
use crate::engine::table_input::read_table;
use crate::error::Error;
use crate::operator::JoinedRows;
use crate::size::batch_bytes;

/// One computation's use of a table.
#[derive(Clone)]
pub(crate) struct LookupJoin {
    pub declared: Joiner,
    pub codec: KeyCodec,
    pub table: Arc<LookupTable>,
}

pub(crate) struct LookupTable {
    /// The key and what handlers read; `None` if they take whatever there is.
    schema: Option<Schema>,
    rows: RwLock<LookupRows>,
}

#[derive(Default)]
struct LookupRows {
    keys: KeyTable,
    /// The batch and the row of it that each slot's key has.
    places: Vec<(u32, u32)>,
    batches: Vec<RecordBatch>,
    /// How many rows the batches have, with those that have been replaced or removed.
    stored: usize,
}

impl LookupJoin {
    /// Looks up the picked rows of a batch of `stream`.
    pub(crate) fn find(&self, stream: &str, batch: &RecordBatch, picks: &[u32]) -> Result<JoinedRows, Error> {
        let nothing =
            |rows| JoinedRows { batch: RecordBatch::new_empty(Arc::new(datatypes::Schema::empty())), rows };
        let provides = self.declared.looks_up(stream);
        let (Some(&first), Some(&last), true) = (picks.first(), picks.last(), provides) else {
            return Ok(nothing(Vec::new()));
        };
        if let Some(column) = self.codec.misfit(batch.schema_ref()) {
            return Err(Error::Failed(format!(
                "`{}` is looked up by `{column}`, which `{stream}` lacks or has with another type; list the \
                 streams that have it in `join_on.key_provider_streams`",
                self.declared.name
            )));
        }
        let keys = self.codec.encode(&batch.slice(first as usize, (last - first + 1) as usize));
        let picks: Vec<_> = picks.iter().map(|pick| pick - first).collect();
        let table = self.table.rows.read().unwrap_or_else(PoisonError::into_inner);
        let mut found = Vec::new();
        let rows = (table.keys.find(&keys, &picks).into_iter())
            .map(|slot| {
                found.push(slot?);
                Some(found.len() as u32 - 1)
            })
            .collect();
        Ok(if found.is_empty() { nothing(rows) } else { JoinedRows { batch: table.gather(&found)?, rows } })
    }

    /// Reads the whole input into the table.
    pub(crate) fn load(joins: &[&Self], input: Input, monitor: &Monitor) -> Result<(), Error> {
        let schemas: Option<Vec<_>> = joins.iter().map(|join| join.table.schema.as_ref()).collect();
        read_table(input, schemas.map(union), monitor, |batch, origin| {
            joins.iter().try_for_each(|join| join.add(batch, origin))
        })
    }

    fn add(&self, batch: &RecordBatch, origin: &dyn Origin) -> Result<(), Error> {
        let (batch, kept) = &without_empty_rows(batch);
        if kept.is_empty() {
            return Ok(());
        }
        let refusal = |row: usize, reason| Err(Error::Data { location: origin.locate(kept[row]), reason });
        let name = &self.declared.name;
        if let Some(column) = self.codec.misfit(batch.schema_ref()) {
            return refusal(
                0,
                format!("`{name}` is keyed by `{column}`, which is missing or has another type"),
            );
        }
        let keys = self.codec.encode(batch);
        let all: Vec<_> = (0..keys.len() as u32).collect();
        match self.table.put(&keys, &all, batch)? {
            None => Ok(()),
            Some(row) => refusal(row, self.codec.repeated_key(name, keys.get(row))),
        }
    }
}

/// Leaves out the rows that have neither a key nor a value, such as the empty rows of a spreadsheet. Also returns the
/// numbers that the others had.
fn without_empty_rows(batch: &RecordBatch) -> (RecordBatch, Vec<usize>) {
    let nulls: Option<Vec<_>> = batch.columns().iter().map(|column| column.logical_nulls()).collect();
    let filled = nulls.into_iter().flatten().map(NullBuffer::into_inner).reduce(|all, column| &all | &column);
    let Some(filled) = filled else { return (batch.clone(), (0..batch.num_rows()).collect()) };
    let kept = filled.set_indices().collect();
    (
        filter_record_batch(batch, &BooleanArray::new(filled, None)).expect("there is a flag for each row"),
        kept,
    )
}

impl LookupTable {
    pub(crate) fn new(key: &Schema, values: Option<&Schema>) -> Self {
        Self { schema: values.map(|values| union([key, values])), rows: RwLock::default() }
    }

    /// Follows a change of the state that it mirrors: the keys in `present` have `rows`, and the others none.
    pub(crate) fn mirror(&self, keys: &Keys, present: &[u32], rows: &RecordBatch) -> Result<(), Error> {
        self.put(keys, present, rows)?;
        let absent: Vec<_> =
            (0..keys.len() as u32).filter(|key| present.binary_search(key).is_err()).collect();
        let mut table = self.rows.write().unwrap_or_else(PoisonError::into_inner);
        let slots: Vec<_> = table.keys.find(keys, &absent).into_iter().flatten().collect();
        table.keys.remove(&slots, |_, _| {});
        table.compact()
    }

    /// Gives each picked key the next row. Returns the first row whose key had one already.
    fn put(&self, keys: &Keys, picks: &[u32], rows: &RecordBatch) -> Result<Option<usize>, Error> {
        const VACANT: (u32, u32) = (u32::MAX, 0);
        if picks.is_empty() {
            return Ok(None);
        }
        let rows = match &self.schema {
            Some(schema) => {
                // A writer may call the key's columns by other names.
                let present = schema.columns.iter().filter(|it| rows.column_by_name(&it.name).is_some());
                conform(rows, &Schema::new(present.cloned().collect()), Absent::Refuse).map_err(|error| {
                    Error::Failed(format!("a joined table cannot be read: {}", error.without_row()))
                })?
            }
            None => rows.clone(),
        };
        let table = &mut *self.rows.write().unwrap_or_else(PoisonError::into_inner);
        let (mut slots, mut repeated) = (Vec::new(), None);
        table.keys.resolve(keys, picks, &mut slots);
        table.places.resize(table.keys.slots(), VACANT);
        for (row, &slot) in slots.iter().enumerate() {
            let place = (table.batches.len() as u32, row as u32);
            if std::mem::replace(&mut table.places[slot as usize], place) != VACANT {
                repeated = repeated.or(Some(row));
            }
        }
        table.stored += rows.num_rows();
        table.batches.push(rows);
        Ok(repeated)
    }
}

impl LookupRows {
    fn gather(&self, slots: &[u32]) -> Result<RecordBatch, Error> {
        // Arrow's cost grows with the number of batches given, and a table may have thousands.
        let mut numbers = foldhash::HashMap::default();
        let mut batches = Vec::new();
        let mut place = |&slot: &u32| {
            let (batch, row) = self.places[slot as usize];
            let number = numbers.entry(batch).or_insert_with(|| {
                batches.push(&self.batches[batch as usize]);
                batches.len() - 1
            });
            (*number, row as usize)
        };
        let picks: Vec<_> = slots.iter().map(&mut place).collect();
        interleave(&batches, &picks)
    }

    fn compact(&mut self) -> Result<(), Error> {
        if self.stored <= 2 * self.keys.len() + 4096 {
            return Ok(());
        }
        let size = rows_per_batch(self.batches.iter().map(batch_bytes).sum(), self.stored);
        let live = self.keys.live_slots();
        self.batches = live.chunks(size).map(|slots| self.gather(slots)).collect::<Result<_, _>>()?;
        for (at, &slot) in live.iter().enumerate() {
            self.places[slot as usize] = ((at / size) as u32, (at % size) as u32);
        }
        self.stored = live.len();
        Ok(())
    }
}

fn union<'a>(schemas: impl IntoIterator<Item = &'a Schema>) -> Schema {
    let mut union = Schema::default();
    for column in schemas.into_iter().flat_map(|schema| &schema.columns) {
        if union.column(&column.name).is_none() {
            union.columns.push(column.clone());
        }
    }
    union
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array};

    use super::*;

    #[test]
    fn only_a_row_with_no_key_and_no_value_is_empty() {
        let batch = |keys: &[Option<i64>], values: &[Option<i64>]| {
            let column = |cells: &[Option<i64>]| Arc::new(Int64Array::from(cells.to_vec())) as ArrayRef;
            RecordBatch::try_from_iter([("key", column(keys)), ("value", column(values))]).unwrap()
        };
        let rows = batch(&[None, Some(1), None, None], &[None, None, None, Some(2)]);
        assert_eq!(without_empty_rows(&rows), (batch(&[Some(1), None], &[None, Some(2)]), vec![1, 3]));
        let rows = batch(&[Some(1), Some(2)], &[None, None]);
        assert_eq!(without_empty_rows(&rows), (rows.clone(), vec![0, 1]));
    }
}
