//! What a source computation makes of some records.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take_record_batch;
use flow_core::row::RowError;
use flow_core::schema::{Absent, conform};

use super::load::Loader;
use super::rejects::reject_of;
use crate::connector::source::Reject;
use crate::engine::assigner::{Assigned, assign};
use crate::engine::chunk::{Chunk, Run};
use crate::engine::lineage::{Lineage, RowRef};
use crate::engine::shard::Shard;
use crate::error::Error;
use crate::handler::collector::{Emitted, Mark};
use crate::handler::describe_row;
use crate::handler::param::Hook;
use crate::operator::Entry;

pub(super) struct Produce {
    pub records: Arc<Chunk>,
    /// By record: the latest event time that it gave, distributed or not; 0 if it gave no row.
    pub latest: ScalarBuffer<u64>,
    /// The record of each row that was not distributed, ascending.
    withheld: Vec<u32>,
    /// The records that are bad or that the handler rejected, each with the reason.
    bad: BTreeMap<u32, String>,
    parts: Vec<Part>,
    /// Rows of parts, in the order in which they were emitted.
    spans: Vec<(usize, Range<u32>)>,
}

struct Part {
    stream: usize,
    chunk: Arc<Chunk>,
    /// The record of each row, unless rows and records are one to one.
    causes: Option<Vec<u32>>,
}

/// Rows that were emitted to one output, before the bad and the withheld are taken out.
struct Draft {
    stream: usize,
    emitted: Emitted,
    event_times: ScalarBuffer<u64>,
}

impl Produce {
    /// `shard` is `None` for a passthrough.
    pub(super) fn new(
        loader: &Loader,
        records: &Arc<Chunk>,
        shard: Option<&mut Shard>,
        partition: &str,
    ) -> Result<Self, Error> {
        let mut produce = Self {
            records: records.clone(),
            latest: Vec::new().into(),
            withheld: Vec::new(),
            bad: BTreeMap::new(),
            parts: Vec::new(),
            spans: Vec::new(),
        };
        match shard {
            _ if records.len() == 0 => {}
            Some(shard) => produce.handle(loader, shard, partition)?,
            None => produce.pass_through(loader)?,
        }
        Ok(produce)
    }

    fn pass_through(&mut self, loader: &Loader) -> Result<(), Error> {
        let (records, mut drafts) = (self.records.clone(), Vec::new());
        for &number in &loader.node().outputs {
            let stream = &loader.plan.streams[number];
            let batch = match &stream.schema {
                Some(schema) => {
                    conform(&records.batch, schema, Absent::Null).map_err(|error| Error::Data {
                        location: records.locate(error.row().unwrap_or(0)).unwrap_or_default(),
                        reason: error.without_row().to_string(),
                    })?
                }
                None => records.batch.clone(),
            };
            let Assigned { event_times, bad } =
                assess(loader, number, &batch, || records.event_times.clone())?;
            if bad.is_empty() && loader.node().outputs.len() == 1 {
                let lineage =
                    Lineage::Copied { stream: stream.id.clone(), parent: records.clone(), offset: 0 };
                let chunk = Chunk::new(batch, event_times.clone(), lineage)
                    .routed(&loader.plan, &stream.consumers)?;
                self.latest = event_times;
                self.parts.push(Part { stream: number, chunk, causes: None });
                self.spans.push((0, 0..records.len()));
                return Ok(());
            }
            self.bad.extend(bad);
            let mark = |row| Mark { event_time: 0, cause: row, order: row, whole: false, distribute: true };
            let emitted =
                Emitted { batch, marks: (0..records.len()).map(mark).collect(), suffixes: Vec::new() };
            drafts.push(Draft { stream: number, emitted, event_times });
        }
        self.assemble(loader, drafts)
    }

    fn handle(&mut self, loader: &Loader, shard: &mut Shard, partition: &str) -> Result<(), Error> {
        let node = loader.node();
        if loader.keep_going {
            shard.operator.keep_rejected();
            let entries = node.program.iter().flat_map(|program| &program.entries);
            self.bad.extend(entries.flat_map(|entry| misfits(entry, &self.records.batch)));
        }
        let good: Vec<_> = (0..self.records.len()).filter(|record| !self.bad.contains_key(record)).collect();
        let records = if self.bad.is_empty() {
            self.records.clone()
        } else {
            let rows = good.iter().map(|&row| RowRef { chunk: 0, row }).collect();
            Arc::new(Chunk::gather(vec![self.records.clone()], rows)?)
        };
        let mut drafts = Vec::new();
        for (&stream, batches) in
            node.outputs.iter().zip(shard.handle_records(&records, partition, loader.clock.now())?)
        {
            for mut emitted in batches {
                emitted.marks.iter_mut().for_each(|mark| mark.cause = good[mark.cause as usize]);
                let inherited = || emitted.marks.iter().map(|mark| u64::from(mark.event_time)).collect();
                let Assigned { event_times, bad } = assess(loader, stream, &emitted.batch, inherited)?;
                for (row, reason) in bad {
                    let (id, shown) = (&node.spec.id, describe_row(&emitted.batch, row as usize));
                    let record = emitted.marks[row as usize].cause;
                    self.bad.entry(record).or_insert_with(|| format!("`{id}` emitted {shown}: {reason}"));
                }
                drafts.push(Draft { stream, emitted, event_times });
            }
        }
        self.assemble(loader, drafts)?;
        // These are added only now, because what a handler emitted before it rejected a record is kept.
        let rejected = shard.operator.take_rejected().into_iter();
        self.bad.extend(rejected.map(|row| (good[row.cause as usize], row.reason)));
        Ok(())
    }

    /// A row that is withheld still moves the watermark and uses up its number.
    fn assemble(&mut self, loader: &Loader, drafts: Vec<Draft>) -> Result<(), Error> {
        let mut latest = vec![0; self.records.len() as usize];
        let mut orders = Vec::new();
        let (mut parent, mut children) = ((usize::MAX, 0), 0);
        for Draft { stream, emitted, event_times } in drafts {
            let (mut kept, mut rows, mut suffixes) = (Vec::new(), Vec::new(), BTreeMap::new());
            for (row, mark) in
                (0..).zip(&emitted.marks).filter(|(_, mark)| !self.bad.contains_key(&mark.cause))
            {
                children = if parent == (stream, mark.cause) { children + 1 } else { 0 };
                parent = (stream, mark.cause);
                latest[mark.cause as usize] = event_times[row as usize].max(latest[mark.cause as usize]);
                if !mark.distribute {
                    self.withheld.push(mark.cause);
                    continue;
                }
                suffixes.extend(emitted.suffix(row).map(|suffix| (kept.len() as u32, suffix.clone())));
                orders.push((mark.order, self.parts.len(), kept.len() as u32));
                rows.push((RowRef { chunk: 0, row: mark.cause }, children));
                kept.push(row);
            }
            let (batch, event_times) = if kept.len() == emitted.marks.len() {
                (emitted.batch, event_times)
            } else {
                let event_times = kept.iter().map(|&row| event_times[row as usize]).collect();
                (take(&emitted.batch, kept)?, event_times)
            };
            let (causes, to) =
                (rows.iter().map(|(parent, _)| parent.row).collect(), &loader.plan.streams[stream]);
            let lineage =
                Lineage::Swift { stream: to.id.clone(), parents: vec![self.records.clone()], rows, suffixes };
            let chunk = Chunk::new(batch, event_times, lineage).routed(&loader.plan, &to.consumers)?;
            self.parts.push(Part { stream, chunk, causes: Some(causes) });
        }
        orders.sort_by_key(|&(order, ..)| order);
        for (_, part, row) in orders {
            match self.spans.last_mut() {
                Some((last, rows)) if *last == part => rows.end += 1,
                _ => self.spans.push((part, row..row + 1)),
            }
        }
        self.withheld.sort_unstable();
        self.latest = latest.into();
        Ok(())
    }

    /// The rows that these records gave.
    pub(super) fn runs(&self, records: Range<u32>, step: usize) -> impl Iterator<Item = Run> {
        // A `Batch` handler may emit for its records in any order, but its records are taken whole.
        let is_whole = records.len() == self.records.len() as usize;
        let is_earlier =
            |(part, rows): &(usize, Range<u32>)| self.parts[*part].cause(rows.end - 1) < records.start;
        let spans = &self.spans[if is_whole { 0 } else { self.spans.partition_point(is_earlier) }..];
        spans.iter().map_while(move |(part, rows)| {
            let part = &self.parts[*part];
            let rows = if is_whole { rows.clone() } else { part.clip(rows, &records) };
            (!rows.is_empty()).then(|| Run { step, stream: part.stream, chunk: part.chunk.clone(), rows })
        })
    }

    pub(super) fn withheld(&self, records: &Range<u32>) -> usize {
        let before = |end| self.withheld.partition_point(|&record| record < end);
        before(records.end) - before(records.start)
    }

    pub(super) fn rejects(&self, records: Range<u32>) -> impl Iterator<Item = Reject> {
        self.bad
            .range(records)
            .map(|(&record, reason)| reject_of(&self.records, record as usize, reason.clone()))
    }
}

impl Part {
    fn cause(&self, row: u32) -> u32 {
        self.causes.as_ref().map_or(row, |causes| causes[row as usize])
    }

    fn clip(&self, rows: &Range<u32>, records: &Range<u32>) -> Range<u32> {
        let first_of = |record| match &self.causes {
            Some(causes) => causes.partition_point(|&cause| cause < record) as u32,
            None => record,
        };
        rows.start.max(first_of(records.start))..rows.end.min(first_of(records.end))
    }
}

/// Settles event times, and finds the rows that are bad for their time or for a reader of the stream.
fn assess(
    loader: &Loader,
    stream: usize,
    batch: &RecordBatch,
    inherited: impl FnOnce() -> ScalarBuffer<u64>,
) -> Result<Assigned, Error> {
    let mut assigned = assign(&loader.node().spec, batch, inherited, loader.clock.now())?;
    if loader.keep_going {
        let stream = &loader.plan.streams[stream];
        let entries = stream
            .consumers
            .iter()
            .filter_map(|&it| loader.plan.nodes[it].program.as_ref()?.entry(&stream.id));
        assigned.bad.extend(entries.flat_map(|entry| misfits(entry, batch)));
    }
    Ok(assigned)
}

/// The rows that a handler's type cannot hold.
fn misfits(entry: &Entry, batch: &RecordBatch) -> impl Iterator<Item = (u32, String)> + use<> {
    let found: Vec<(usize, RowError)> = match entry.handler.hooks[0] {
        Hook::Rows(find) => find(batch),
        _ => Vec::new(),
    };
    found.into_iter().map(|(row, error)| (row as u32, error.without_row().to_string()))
}

fn take(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch, Error> {
    if batch.num_columns() == 0 {
        return Ok(batch.slice(0, rows.len()));
    }
    take_record_batch(batch, &UInt32Array::from(rows))
        .map_err(|error| Error::Failed(format!("cannot pick rows: {error}")))
}
