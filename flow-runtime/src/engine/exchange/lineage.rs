//! The ids and locations of rows. They are worked out from a chunk's lineage only when someone asks.

use arrow::array::RecordBatch;
use flow_core::key::farm_fingerprint;

use super::chunk::{Chunk, Lineage, RecordLineage};
use crate::connector::input::{BadRow, Origin};
use crate::engine::store::QueuedTimer;
use crate::error::ErrorLocation;
use crate::operator::IdSuffix;
use crate::row::{AnyRow, describe_row};

impl Chunk {
    pub(crate) fn id(&self, row: usize) -> String {
        match &self.lineage {
            Lineage::Records(RecordLineage { stream, partition, before, origin, .. }) => {
                let offset = origin.offset(row).unwrap_or_else(|| before.0.wait() + before.1 + row as u64);
                format!("{partition:016x}-{stream}:{}:{}", lex(offset), lex(0))
            }
            Lineage::Same { parents, rows } => parents[rows[row].chunk as usize].id(rows[row].row as usize),
            Lineage::Copied { stream, parent, offset } => {
                format!("{}-{stream}:{}", parent.id(row + *offset as usize), lex(0))
            }
            Lineage::Swift { stream, parents, rows, suffixes } => {
                let (parent, number) = rows[row];
                let suffix = match suffixes.get(&(row as u32)) {
                    Some(IdSuffix::Text(text)) => text.clone(),
                    Some(IdSuffix::PayloadHash) => payload_hash(&self.batch, row),
                    None => lex(number.into()),
                };
                format!("{}-{stream}:{suffix}", parents[parent.chunk as usize].id(parent.row as usize))
            }
            Lineage::Transform { stream, spans, .. } => {
                let span = &spans[spans.partition_point(|span| span.first_row as usize <= row) - 1];
                sequenced_id(span.step, stream, (span.first_number + (row as u32 - span.first_row)).into())
            }
            Lineage::Stored { ids, .. } => ids.value(row).to_owned(),
        }
    }

    pub(crate) fn system_time(&self, row: usize) -> u64 {
        let (ancestor, row) = self.ancestor(row);
        match &ancestor.lineage {
            Lineage::Stored { system_times, .. } => system_times[row],
            Lineage::Records(RecordLineage { read_at: time, .. }) | Lineage::Transform { now: time, .. } => {
                *time
            }
            _ => unreachable!("the ancestor has no parent"),
        }
    }

    /// The origin of the row's record and its position there, unless a transform came between.
    fn record(&self, row: usize) -> Option<(&dyn Origin, usize)> {
        match self.ancestor(row) {
            (Self { lineage: Lineage::Records(records), .. }, row) => Some((&*records.origin, row)),
            _ => None,
        }
    }

    pub(crate) fn locate(&self, row: usize) -> Option<ErrorLocation> {
        self.record(row).map(|(origin, row)| origin.locate(row))
    }

    /// A row with the place and text of the record that it came from or, past a transform, with its id and values.
    pub(crate) fn reject(&self, row: usize, reason: String) -> BadRow {
        let raw = self.record(row).and_then(|(origin, row)| origin.raw(row));
        BadRow {
            before_row: row,
            location: self.locate(row).unwrap_or_else(|| format!("the message {}", self.id(row)).into()),
            reason,
            raw: raw.unwrap_or_else(|| describe_row(&self.batch, row).into_bytes()),
        }
    }

    fn ancestor(&self, row: usize) -> (&Self, usize) {
        let (parents, parent) = match &self.lineage {
            Lineage::Records(_) | Lineage::Transform { .. } | Lineage::Stored { .. } => return (self, row),
            Lineage::Copied { parent, offset, .. } => return parent.ancestor(row + *offset as usize),
            Lineage::Same { parents, rows } => (parents, rows[row]),
            Lineage::Swift { parents, rows, .. } => (parents, rows[row].0),
        };
        parents[parent.chunk as usize].ancestor(parent.row as usize)
    }
}

/// The id of a transform's output, and the start of a timer's.
fn sequenced_id(sequence: u64, stream: &str, number: u64) -> String {
    format!("{sequence:016x}-{stream}:{}", lex(number))
}

/// `equals` is how many timers of its key, trigger and `seq` fire before it in this step.
///
/// Its message and trigger tell most timers apart. Where they may not, the id goes on with what does: a stream fires
/// each trigger at most once in a step.
pub(crate) fn timer_id(
    stream: &str,
    trigger: u64,
    timer: QueuedTimer,
    step: u64,
    equals: usize,
    (keys, row): (&RecordBatch, usize),
) -> String {
    let mut id = sequenced_id(timer.seq, stream, trigger);
    if timer.flags() != 0 || equals > 0 {
        id += &format!(":{}:{}", lex(step), lex(equals as u64));
    }
    if timer.is_from_visit() {
        id += &format!(":{}", payload_hash(keys, row));
    }
    id
}

/// A visitor sweeps at most once in a step.
pub(crate) fn visit_id(stream: &str, step: u64, (keys, row): (&RecordBatch, usize)) -> String {
    format!("{step:016x}-{stream}:{}", payload_hash(keys, row))
}

/// A number in hexadecimal after its length, so that numbers sort as text.
fn lex(number: u64) -> String {
    let digits = format!("{number:x}");
    format!("{:x}{digits}", digits.len() - 1)
}

fn payload_hash(batch: &RecordBatch, row: usize) -> String {
    let mut bytes = AnyRow::first_of(&batch.slice(row, 1)).to_binary();
    let high = farm_fingerprint(&bytes);
    bytes.extend(high.to_le_bytes());
    format!("{high:016x}{:016x}", farm_fingerprint(&bytes))
}

#[cfg(test)]
mod tests {
    use super::lex;

    #[test]
    fn numbers_are_spelled_as_upstream_does() {
        assert_eq!([0, 15, 16, 256].map(lex), ["00", "0f", "110", "2100"]);
    }
}
