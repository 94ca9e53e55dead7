//! Joined tables: the rows that the worker looked up for a request, and which input each belongs to.

use std::ops::Range;

use arrow::array::RecordBatch;
use flow_core::batch::batch_of;
use flow_core::row::RowError;
use flow_core::schema::{Absent, Schema, conform};
use flow_core::spec::Joiner;
use foldhash::HashMap;

use crate::companion::columns::{WireRowDecoder, table_schema};
use crate::companion::inputs::InputGroup;
use crate::companion::job::JobBinding;
use crate::companion::wire::Malformed;
use crate::companion::wire::batch::BatchRequest;
use crate::companion::wire::row::{self, WireValue, is_absent};
use crate::operator::JoinedRows;

/// There is one table for each of the program's joiners, in their order.
pub(in crate::companion) struct JoinedTables<'a>(Vec<JoinedTable<'a>>);

/// For each table and each input of a group, this is the row of the table that the input matches.
type JoinedMatches = Vec<Vec<Option<u32>>>;

struct JoinedTable<'a> {
    joiner: &'a Joiner,
    rows: RecordBatch,
    index: JoinedIndex<'a>,
}

enum JoinedIndex<'a> {
    /// The table has the computation's key.
    ByKey(HashMap<&'a [u8], u32>),
    /// The table has a key of its own. Only its plain columns are compared with the input, so its computed ones
    /// can use functions that only a cluster has.
    ByColumns(Schema, HashMap<Vec<WireValue<'a>>, u32>),
}

impl<'a> JoinedTables<'a> {
    pub fn new(binding: &'a JobBinding, request: &BatchRequest<'a>) -> Result<Self, String> {
        let lookups = binding.program.joiners.iter().map(|used| {
            let joiner = &binding.program.computation.joiners[used.declared];
            let sent = request.joined_states.iter().filter(|state| state.name == joiner.name);
            let items = sent.clone().flat_map(|state| &state.items);
            let is_rows = sent.clone().all(|state| state.format == 0);
            let (keys, values): (Vec<_>, Vec<_>) = items
                .filter(|item| !(is_rows && is_absent(item.value)))
                .map(|item| (item.key, item.value))
                .unzip();
            let rows = match sent.clone().next().filter(|_| !keys.is_empty()) {
                Some(state) => {
                    let key =
                        joiner.key_override.as_ref().map_or_else(|| binding.key.clone(), |key| key.schema());
                    let (name, halves) =
                        (&joiner.name, [(&key, &keys[..]), (&table_schema(state)?, &values)]);
                    decode(halves, used.schema.as_ref()).map_err(|error| {
                        format!("cannot read a row of the joined table `{name}`: {}", error.without_row())
                    })?
                }
                None => RecordBatch::new_empty(Schema::default().to_arrow()),
            };
            Ok(JoinedTable { joiner, rows, index: JoinedIndex::new(joiner, &keys)? })
        });
        lookups.collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, stream: &str, group: &InputGroup<'a>) -> Result<JoinedMatches, String> {
        self.0.iter().map(|lookup| lookup.matches(stream, group)).collect()
    }

    /// The joined rows for a call that takes one input, which has waited in its key's state. The worker has looked up
    /// only the key of the timer that ends the wait.
    pub fn of_waiting(&self, key: &[u8]) -> Result<Vec<JoinedRows>, String> {
        let joined = |table: &JoinedTable<'_>| match &table.index {
            JoinedIndex::ByKey(index) => {
                Ok(JoinedRows { batch: table.rows.clone(), rows: vec![index.get(key).copied()] })
            }
            JoinedIndex::ByColumns(..) => Err(format!("`{}` has a key of its own", table.joiner.name)),
        };
        self.0.iter().map(joined).collect()
    }

    /// The joined rows for a call that takes these inputs of a group.
    pub fn joined(&self, found: &JoinedMatches, inputs: Range<usize>) -> Vec<JoinedRows> {
        let joined = |(lookup, rows): (&JoinedTable<'_>, &Vec<_>)| JoinedRows {
            batch: lookup.rows.clone(),
            rows: rows[inputs.clone()].to_vec(),
        };
        self.0.iter().zip(found).map(joined).collect()
    }
}

impl<'a> JoinedTable<'a> {
    fn matches(&self, stream: &str, group: &InputGroup<'a>) -> Result<Vec<Option<u32>>, String> {
        let name = &self.joiner.name;
        if !self.joiner.looks_up(stream) {
            return Ok(vec![None; group.rows.len()]);
        }
        let (plain, index) = match &self.index {
            JoinedIndex::ByKey(index) => {
                return Ok(group.headers.iter().map(|it| index.get(it.key).copied()).collect());
            }
            JoinedIndex::ByColumns(plain, index) => (plain, index),
        };
        let positions = positions(&group.input.schema, plain).map_err(|column| {
            format!(
                "`{name}` is looked up by `{column}`, which `{stream}` lacks; list the streams that have it in \
                 `join_on.key_provider_streams`"
            )
        })?;
        let find = |row: &&'a [u8]| Ok(index.get(&pick(row, &group.input.schema, &positions)?).copied());
        group.rows.iter().map(find).collect()
    }
}

impl<'a> JoinedIndex<'a> {
    fn new(joiner: &Joiner, keys: &[&'a [u8]]) -> Result<Self, String> {
        let Some(key) = &joiner.key_override else {
            return Ok(Self::ByKey(keys.iter().copied().zip(0..).collect()));
        };
        let (whole, plain) = (key.schema(), key.plain());
        let positions = positions(&whole, &plain)?;
        let index = keys.iter().zip(0..).map(|(key, row)| Ok((pick(key, &whole, &positions)?, row)));
        let index = index.collect::<Result<_, Malformed>>()?;
        Ok(Self::ByColumns(plain, index))
    }
}

/// Where each column of `part` stands in `whole`, or the name of one that is not there.
fn positions<'a>(whole: &Schema, part: &'a Schema) -> Result<Vec<usize>, &'a str> {
    part.columns.iter().map(|column| whole.position(&column.name).ok_or(column.name.as_str())).collect()
}

fn pick<'a>(row: &'a [u8], schema: &Schema, positions: &[usize]) -> Result<Vec<WireValue<'a>>, Malformed> {
    let values = row::values(row, schema.columns.len())?;
    Ok(positions.iter().map(|&position| values[position]).collect())
}

/// Decodes keys and values side by side, as in the table, so that a `Lookup` can read the columns of both.
fn decode(halves: [(&Schema, &[&[u8]]); 2], reader: Option<&Schema>) -> Result<RecordBatch, RowError> {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (schema, rows) in halves {
        let half = WireRowDecoder::new(schema, reader).decode(rows)?;
        fields.extend(half.schema_ref().fields().iter().cloned());
        arrays.extend_from_slice(half.columns());
    }
    let rows = batch_of(fields, arrays, halves[0].1.len()).map_err(RowError::new)?;
    // Each call binds to the rows anew, which is cheap only if they need no converting.
    reader.map_or_else(|| Ok(rows.clone()), |reader| conform(&rows, reader, Absent::Refuse))
}
