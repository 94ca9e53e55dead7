//! The segment of an ordered computation's waiting rows.
//!
//! A checkpoint appends the rows that have come since the last one and still wait. Nothing marks a row as delivered,
//! since the manifest has the watermark below which all are. Once half of them are, a new segment replaces the old.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray, UInt64Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema, UInt64Type};
use flow_core::order::WAITING_ROWS;
use flow_core::schema::{Absent, conform};

use super::append::SegmentAppender;
use super::commit::{CheckpointRecord, PendingCheckpoint};
use super::directory::{OpenSegments, SegmentFrame};
use super::frame::{Frame, damaged};
use super::log::{Segment, StoredWaitingRows};
use super::manifest::StoredComputation;
use crate::engine::batch::{interleave, read_arrow, write_arrow};
use crate::engine::exchange::{Chunk, Lineage};
use crate::engine::pool::Pool;
use crate::engine::stage::{Stage, WaitingPart};
use crate::error::Error;
use crate::setting::Setting;
use crate::size::batch_bytes;
use crate::system::lock;

/// These come before a row's own columns, and are known by their positions.
const HEADER: [&str; 4] = ["event_time", "number", "system_time", "id"];
/// The key of the stream's name in a frame's schema.
const STREAM: &str = "stream";

/// Adds the stage's waiting rows to a checkpoint, given what the last one says of them.
pub(super) fn write(
    stage: &mut Stage,
    stored: Option<StoredWaitingRows>,
    record: &mut CheckpointRecord,
    pending: &PendingCheckpoint,
    pool: &Pool,
) -> Result<Option<StoredWaitingRows>, Error> {
    if !stage.order.freed.is_empty() {
        return Ok(stored);
    }
    let (waiting, released) = (stage.waiting_rows(), stage.order.released);
    // Under a watermark that has been lowered, delivered rows would seem to wait again.
    let kept = stored.filter(|it| it.rows < 2 * waiting && it.released <= released);
    record.dropped.extend(stored.filter(|_| kept.is_none()).map(|it| it.segment.number));
    if waiting == 0 {
        return Ok(None);
    }
    let new = Segment { number: record.manifest.next_segment, bytes: 0, checksum: 0 };
    let (segment, rows, first_seq) = kept.map_or((new, 0, 0), |it| (it.segment, it.rows, it.next_seq));
    record.manifest.next_segment = new.number.max(segment.number + 1);
    let appender = Arc::new(Mutex::new(SegmentAppender { segment, appends: pending.appends.clone() }));
    let (shared, plan) = (appender.clone(), stage.plan.clone());
    let written = stage.each_waiting_part(first_seq, pool, move |part| {
        let frame = encode(part, &plan.streams[part.stream].id)?;
        lock(&shared).append(frame);
        Ok(part.rows.len())
    })?;
    let (segment, rows) = (lock(&appender).segment, rows + written.iter().sum::<usize>());
    Ok(Some(StoredWaitingRows { segment, rows, released, next_seq: stage.next_seq }))
}

fn encode(WaitingPart { chunk, rows, .. }: &WaitingPart, stream: &str) -> Result<Frame, Error> {
    let picks: Vec<_> = rows.iter().map(|&(row, _)| (0, row as usize)).collect();
    let (own, positions) = (interleave(&[&chunk.batch], &picks)?, || picks.iter().map(|&(_, row)| row));
    let header: [ArrayRef; 4] = [
        Arc::new(UInt64Array::from_iter_values(positions().map(|row| chunk.event_times[row]))),
        Arc::new(UInt64Array::from_iter_values(rows.iter().map(|&(_, seq)| seq))),
        Arc::new(UInt64Array::from_iter_values(positions().map(|row| chunk.system_time(row)))),
        Arc::new(StringArray::from_iter_values(positions().map(|row| chunk.id(row)))),
    ];
    let field =
        |(name, column): (&&str, &ArrayRef)| Arc::new(Field::new(*name, column.data_type().clone(), false));
    let fields: Vec<_> =
        HEADER.iter().zip(&header).map(field).chain(own.schema_ref().fields().to_vec()).collect();
    let schema = Schema::new(fields).with_metadata([(STREAM.to_owned(), stream.to_owned())]);
    let failed = |error| Error::Failed(format!("cannot store the waiting rows of `{stream}`: {error}"));
    let batch = RecordBatch::try_new(schema.into(), [&header, own.columns()].concat()).map_err(failed)?;
    Frame::build(batch_bytes(&batch) + 4096, |out| write_arrow(out, &batch).map_err(failed))
}

/// The rows of one frame that still wait.
struct StoredRows {
    stream: String,
    /// The numeric columns of the [`HEADER`].
    numbers: [ScalarBuffer<u64>; 3],
    ids: StringArray,
    rows: RecordBatch,
}

fn decode(frame: Frame, released: u64) -> Result<StoredRows, String> {
    let batch = read_arrow(frame.verify()?)?;
    let numbers = |batch: &RecordBatch, at: usize| {
        Some(batch.columns().get(at)?.as_primitive_opt::<UInt64Type>()?.values().clone())
    };
    let read = || {
        let waits: Vec<_> = numbers(&batch, 0)?.iter().map(|&time| time >= released).collect();
        let waiting = filter_record_batch(&batch, &BooleanArray::from(waits)).ok()?;
        Some(StoredRows {
            stream: batch.schema_ref().metadata().get(STREAM)?.clone(),
            numbers: [numbers(&waiting, 0)?, numbers(&waiting, 1)?, numbers(&waiting, 2)?],
            ids: waiting.columns().get(3)?.as_string_opt()?.clone(),
            rows: waiting.project(&Vec::from_iter(HEADER.len()..waiting.num_columns())).ok()?,
        })
    };
    read().ok_or_else(|| "it holds no waiting rows".to_owned())
}

pub(super) fn open(directory: &Path, stored: &StoredComputation) -> Result<OpenSegments, Error> {
    OpenSegments::open(directory, stored.waiting.map(|it| it.segment).as_slice())
}

fn read(
    stored: &StoredComputation,
    segments: &OpenSegments,
    mut visit: impl FnMut(StoredRows) -> Result<(), Error>,
) -> Result<(), Error> {
    segments.read(|SegmentFrame { path, frame, .. }| {
        let found =
            decode(frame, stored.waiting.map_or(0, |it| it.released)).map_err(|it| damaged(&path, it))?;
        if found.rows.num_rows() == 0 { Ok(()) } else { visit(found) }
    })
}

/// How many rows of each stream wait.
pub(super) fn count(
    stored: &StoredComputation,
    segments: &OpenSegments,
) -> Result<BTreeMap<String, u64>, Error> {
    let mut counts = BTreeMap::new();
    read(stored, segments, |found| {
        *counts.entry(found.stream).or_default() += found.rows.num_rows() as u64;
        Ok(())
    })?;
    Ok(counts)
}

/// Gives the stage its waiting rows back, but for those that no longer fit and that the user has `dropped`. Returns
/// what the next checkpoint starts from, and whether any were discarded.
pub(super) fn restore(
    directory: &Path,
    stored: &StoredComputation,
    stage: &mut Stage,
    dropped: &[String],
) -> Result<(Option<StoredWaitingRows>, bool), Error> {
    let (mut parts, mut has_dropped) = (Vec::new(), false);
    read(stored, &open(directory, stored)?, |found| {
        let stream = found.stream.clone();
        match fit(found, stage) {
            Ok(part) => parts.push(part),
            Err(_) if dropped.iter().any(|name| name == WAITING_ROWS || *name == stored.id) => {
                has_dropped = true
            }
            Err(reason) => {
                return Err(Error::Failed(format!(
                    "rows of `{stream}` wait for their turn in `{}`, and do not fit this program: {reason}. Undo the \
                     change, or discard them with `{} {WAITING_ROWS}`. Nothing was changed",
                    stored.id,
                    Setting::Drop
                )));
            }
        }
        Ok(())
    })?;
    stage.order.released = stored.waiting.map_or(0, |it| it.released);
    stage.resume_waiting(&parts)?;
    // A segment that counts as nearly all delivered is replaced by the next checkpoint, without the discarded rows.
    let waiting = stored
        .waiting
        .map(|it| StoredWaitingRows { rows: if has_dropped { usize::MAX } else { it.rows }, ..it });
    Ok((waiting, has_dropped))
}

/// The rows as a chunk of the stream as it is now, or else the reason why they cannot be one.
fn fit(stored: StoredRows, stage: &Stage) -> Result<WaitingPart, String> {
    let StoredRows { stream: name, numbers: [event_times, seqs, system_times], ids, rows } = stored;
    let stream = stage.plan.stream(&name).filter(|stream| stage.node().inputs.contains(stream));
    let stream = stream.ok_or("it no longer reads that stream")?;
    let rows = match &stage.plan.streams[stream].schema {
        Some(schema) => {
            conform(&rows, schema, Absent::Null).map_err(|error| error.without_row().to_string())?
        }
        None => rows,
    };
    let chunk = Chunk::new(rows, event_times, Lineage::Stored { stream: name.into(), ids, system_times });
    let chunk = chunk.routed(&stage.plan, &[stage.id]).map_err(|error| error.to_string())?;
    Ok(WaitingPart { stream, chunk, rows: (0..).zip(seqs.iter().copied()).collect() })
}
