//! What a source computation makes of some records.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::take_record_batch;
use flow_core::row::RowError;
use flow_core::schema::{Absent, conform};

use super::context::ReadContext;
use crate::connector::input::BadRow;
use crate::engine::exchange::{Chunk, Lineage, RowRef, StepRows};
use crate::engine::ids::StreamId;
use crate::engine::stage::Shard;
use crate::engine::time::{Assigned, assign};
use crate::error::Error;
use crate::operator::{EmittedBatch, Hook, RowMeta, StreamHandler};
use crate::row::describe_row;

pub(super) struct SourceOutput {
    pub records: Arc<Chunk>,
    /// The latest event time that each record gave, distributed or not. It is 0 for one that gave no row.
    pub latest: ScalarBuffer<u64>,
    /// The records that give a later event time than all before them, so that the planning thread need not read every time.
    rises: Vec<u32>,
    /// Whether any record gave no row.
    pub has_silent_records: bool,
    /// The record of each row that was not distributed, ascending.
    withheld: Vec<u32>,
    /// The records that are bad or that the handler rejected, each with the reason.
    bad: BTreeMap<u32, String>,
    parts: Vec<OutputChunk>,
    /// Rows of parts, in the order in which they were emitted.
    spans: Vec<(usize, Range<u32>)>,
}

struct OutputChunk {
    stream: StreamId,
    chunk: Arc<Chunk>,
    /// The record of each row, unless rows and records are one to one.
    causes: Option<Vec<u32>>,
}

/// Rows that were emitted to one output, before the bad and the withheld are taken out.
struct UnfilteredRows {
    stream: StreamId,
    emitted: EmittedBatch,
    event_times: ScalarBuffer<u64>,
}

impl SourceOutput {
    /// `shard` is `None` for a passthrough.
    pub(super) fn new(
        context: &ReadContext,
        records: &Arc<Chunk>,
        shard: Option<&mut Shard>,
        partition: &str,
    ) -> Result<Self, Error> {
        let mut output = Self {
            records: records.clone(),
            latest: Vec::new().into(),
            rises: Vec::new(),
            has_silent_records: false,
            withheld: Vec::new(),
            bad: BTreeMap::new(),
            parts: Vec::new(),
            spans: Vec::new(),
        };
        match shard {
            _ if records.len() == 0 => {}
            Some(shard) => output.handle(context, shard, partition)?,
            None => output.pass_through(context)?,
        }
        let (mut latest, mut earliest) = (0, u64::MAX);
        for (record, &time) in (0..).zip(&output.latest[..]) {
            earliest = earliest.min(time);
            if time > latest {
                output.rises.push(record);
                latest = time;
            }
        }
        output.has_silent_records = earliest == 0;
        Ok(output)
    }

    /// The first of the records before `end` that gave the latest event time, if any gave one.
    pub(super) fn latest_before(&self, end: u32) -> Option<usize> {
        Some(*self.rises[..self.rises.partition_point(|&record| record < end)].last()? as usize)
    }

    fn pass_through(&mut self, context: &ReadContext) -> Result<(), Error> {
        let (records, mut unfiltered) = (self.records.clone(), Vec::new());
        for &number in &context.node().outputs {
            let stream = &context.plan.streams[number];
            let batch = match &stream.schema {
                Some(schema) => conform(&records.batch, schema, Absent::Null).map_err(|error| {
                    let location = records.locate(error.row().unwrap_or(0)).unwrap_or_default();
                    let reason = error.without_row().to_string();
                    Error::Data { location: location.in_column(error.column()), reason }
                })?,
                None => records.batch.clone(),
            };
            let Assigned { event_times, bad } =
                assess(context, number, &batch, || records.event_times.clone())?;
            if bad.is_empty() && context.node().outputs.len() == 1 {
                return self.one_to_one(context, number, batch, event_times);
            }
            self.bad.extend(bad);
            let mark =
                |row| RowMeta { event_time: 0, cause: row, order: row, whole: false, distribute: true };
            let emitted =
                EmittedBatch { batch, marks: (0..records.len()).map(mark).collect(), suffixes: Vec::new() };
            unfiltered.push(UnfilteredRows { stream: number, emitted, event_times });
        }
        self.assemble(context, unfiltered)
    }

    /// Takes rows of which each is all that its record gave.
    fn one_to_one(
        &mut self,
        context: &ReadContext,
        stream: StreamId,
        batch: RecordBatch,
        event_times: ScalarBuffer<u64>,
    ) -> Result<(), Error> {
        let to = &context.plan.streams[stream];
        let lineage = Lineage::Copied { stream: to.id.clone(), parent: self.records.clone(), offset: 0 };
        let chunk = Chunk::new(batch, event_times.clone(), lineage).routed(&context.plan, &to.consumers)?;
        self.latest = event_times;
        self.parts.push(OutputChunk { stream, chunk, causes: None });
        self.spans.push((0, 0..self.records.len()));
        Ok(())
    }

    fn handle(&mut self, context: &ReadContext, shard: &mut Shard, partition: &str) -> Result<(), Error> {
        let node = context.node();
        if context.keep_going {
            shard.operator.keep_rejected();
            let entries = node.program.iter().flat_map(|program| &program.entries);
            self.bad.extend(entries.flat_map(|entry| misfits(entry, &self.records.batch)));
        }
        let mut good: Vec<_> = (0..self.records.len()).collect();
        let records = if self.bad.is_empty() {
            self.records.clone()
        } else {
            good.retain(|record| !self.bad.contains_key(record));
            let rows = good.iter().map(|&row| RowRef { chunk: 0, row }).collect();
            Arc::new(Chunk::gather(vec![self.records.clone()], rows)?)
        };
        let mut unfiltered = Vec::new();
        for (&stream, batches) in
            node.outputs.iter().zip(shard.handle_records(&records, partition, context.clock.now())?)
        {
            for mut emitted in batches {
                emitted.marks.iter_mut().for_each(|mark| mark.cause = good[mark.cause as usize]);
                let inherited = || emitted.marks.iter().map(|mark| u64::from(mark.event_time)).collect();
                let Assigned { event_times, bad } = assess(context, stream, &emitted.batch, inherited)?;
                for (row, reason) in bad {
                    let (id, shown) = (&node.spec.id, describe_row(&emitted.batch, row as usize));
                    let record = emitted.marks[row as usize].cause;
                    self.bad.entry(record).or_insert_with(|| format!("`{id}` emitted {shown}: {reason}"));
                }
                unfiltered.push(UnfilteredRows { stream, emitted, event_times });
            }
        }
        self.assemble(context, unfiltered)?;
        // These are added only now, because what a handler emitted before it rejected a record is kept.
        let rejected = shard.operator.take_rejected().into_iter();
        self.bad.extend(rejected.map(|row| (good[row.cause as usize], row.reason)));
        Ok(())
    }

    /// A row that is withheld still moves the watermark and uses up its number.
    fn assemble(&mut self, context: &ReadContext, unfiltered: Vec<UnfilteredRows>) -> Result<(), Error> {
        if let [UnfilteredRows { stream, emitted, event_times }] = &unfiltered[..]
            && self.bad.is_empty()
            && emitted.suffixes.is_empty()
            && emitted.marks.len() == self.records.len() as usize
            && (0..).zip(&emitted.marks).all(|(record, mark)| mark.cause == record && mark.distribute)
        {
            return self.one_to_one(context, *stream, emitted.batch.clone(), event_times.clone());
        }
        let mut latest = vec![0; self.records.len() as usize];
        // The stretches of a part's rows that were emitted with no other row between them, each after its place in
        // the order of emission.
        let mut stretches: Vec<(u32, usize, Range<u32>)> = Vec::new();
        let (mut parent, mut children) = (None, 0);
        for UnfilteredRows { stream, emitted, event_times } in unfiltered {
            let (count, part) = (emitted.marks.len(), self.parts.len());
            let (mut kept, mut rows) = (Vec::with_capacity(count), Vec::with_capacity(count));
            let (mut next_order, mut suffixes) = (None, BTreeMap::new());
            for ((row, mark), &event_time) in (0..).zip(&emitted.marks).zip(&event_times[..]) {
                if !self.bad.is_empty() && self.bad.contains_key(&mark.cause) {
                    continue;
                }
                children = if parent == Some((stream, mark.cause)) { children + 1 } else { 0 };
                parent = Some((stream, mark.cause));
                latest[mark.cause as usize] = event_time.max(latest[mark.cause as usize]);
                if !mark.distribute {
                    self.withheld.push(mark.cause);
                    continue;
                }
                let at = kept.len() as u32;
                if let Some(suffix) = emitted.suffix(row) {
                    suffixes.insert(at, suffix.clone());
                }
                match stretches.last_mut() {
                    Some((.., rows)) if next_order == Some(mark.order) => rows.end += 1,
                    _ => stretches.push((mark.order, part, at..at + 1)),
                }
                next_order = Some(mark.order.wrapping_add(1));
                rows.push((RowRef { chunk: 0, row: mark.cause }, children));
                kept.push(row);
            }
            let (batch, event_times) = if kept.len() == count {
                (emitted.batch, event_times)
            } else {
                let event_times = kept.iter().map(|&row| event_times[row as usize]).collect();
                (take(&emitted.batch, kept)?, event_times)
            };
            let (causes, to) =
                (rows.iter().map(|(parent, _)| parent.row).collect(), &context.plan.streams[stream]);
            let lineage =
                Lineage::Swift { stream: to.id.clone(), parents: vec![self.records.clone()], rows, suffixes };
            let chunk = Chunk::new(batch, event_times, lineage).routed(&context.plan, &to.consumers)?;
            self.parts.push(OutputChunk { stream, chunk, causes: Some(causes) });
        }
        stretches.sort_by_key(|&(order, ..)| order);
        for (_, part, more) in stretches {
            match self.spans.last_mut() {
                Some((last, rows)) if *last == part => rows.end = more.end,
                _ => self.spans.push((part, more)),
            }
        }
        self.withheld.sort_unstable();
        self.latest = latest.into();
        Ok(())
    }

    /// The rows that these records gave.
    pub(super) fn step_rows(&self, records: Range<u32>, step: usize) -> impl Iterator<Item = StepRows> {
        // A `Batch` handler may emit for its records in any order, but its records are taken whole.
        let is_whole = records.len() == self.records.len() as usize;
        let is_earlier =
            |(part, rows): &(usize, Range<u32>)| self.parts[*part].cause(rows.end - 1) < records.start;
        let spans = &self.spans[if is_whole { 0 } else { self.spans.partition_point(is_earlier) }..];
        spans.iter().map_while(move |(part, rows)| {
            let part = &self.parts[*part];
            let rows = if is_whole { rows.clone() } else { part.clip(rows, &records) };
            (!rows.is_empty()).then(|| StepRows {
                step,
                stream: part.stream,
                chunk: part.chunk.clone(),
                rows,
            })
        })
    }

    pub(super) fn withheld(&self, records: &Range<u32>) -> usize {
        let before = |end| self.withheld.partition_point(|&record| record < end);
        before(records.end) - before(records.start)
    }

    pub(super) fn rejects(&self, records: Range<u32>) -> impl Iterator<Item = BadRow> {
        self.bad.range(records).map(|(&record, reason)| self.records.reject(record as usize, reason.clone()))
    }
}

impl OutputChunk {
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
    context: &ReadContext,
    stream: StreamId,
    batch: &RecordBatch,
    inherited: impl FnOnce() -> ScalarBuffer<u64>,
) -> Result<Assigned, Error> {
    let mut assigned = assign(&context.node().spec, batch, inherited, context.clock.now())?;
    if context.keep_going {
        let stream = &context.plan.streams[stream];
        let programs = stream.consumers.iter().flat_map(|&it| &context.plan.nodes[it].program);
        let entries = programs.filter_map(|program| program.entry(&stream.id));
        assigned.bad.extend(entries.flat_map(|entry| misfits(entry, batch)));
    }
    Ok(assigned)
}

/// The rows that a handler's type cannot hold.
fn misfits(entry: &StreamHandler, batch: &RecordBatch) -> impl Iterator<Item = (u32, String)> + use<> {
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
