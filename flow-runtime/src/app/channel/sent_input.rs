//! A sender's queue as the engine reads it: one partition, whose position is a number of rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::schema::{Absent, Schema, conform};

use super::sample::misfit;
use super::send_queue::SendQueue;
use crate::connector::input::{
    BadRow, Change, Decoded, InputConnector, InputContext, Origin, Partition, Piece, Position, Read, Reader,
};
use crate::connector::without_unfit;
use crate::engine::SentInput;
use crate::error::{Error, ErrorLocation, RecordNumber};
use crate::row::describe_row;

/// Checkpoints keep the position under this id.
const PARTITION: &str = "sent";

pub(in crate::app) fn open_input(
    queue: Arc<SendQueue>,
    context: InputContext,
) -> Result<Box<dyn InputConnector>, Error> {
    if let Some(schema) = &context.schema
        && let Some(error) =
            misfit(queue.columns.clone(), |sample| conform(sample, schema, Absent::Refuse).map(drop))
    {
        return Err(Error::row_type(queue.type_name, &context.name, &error));
    }
    let stored = context.resumed.into_iter().find(|(id, _)| id == PARTITION);
    let resumed = stored.and_then(|(_, position)| Position::from(position).as_u64()).unwrap_or(0);
    queue.state.update(|state| state.attach(context.waker, context.durable, resumed));
    let partition = SentPartition {
        queue,
        name: context.name.into(),
        schema: context.schema.map(Arc::new),
        next: resumed,
    };
    Ok(Box::new(SentConnector { partition, is_listed: false }))
}

struct SentConnector {
    partition: SentPartition,
    is_listed: bool,
}

impl InputConnector for SentConnector {
    fn changes(&mut self) -> Result<Vec<Change>, Error> {
        if !std::mem::replace(&mut self.is_listed, true) {
            return Ok(vec![Change::Added(Arc::new(self.partition.clone()))]);
        }
        let has_news = self.partition.queue.state.lock().take_news();
        Ok(Vec::from_iter(has_news.then(|| Change::Grew(PARTITION.to_owned()))))
    }

    fn committed(&mut self, positions: &[(String, Position)]) {
        if let Some(rows) = positions.iter().find(|(id, _)| id == PARTITION).and_then(|(_, it)| it.as_u64()) {
            self.partition.queue.state.update(|state| state.checkpointed = rows - state.resumed);
        }
    }

    fn columns(&self) -> Option<Schema> {
        Schema::from_arrow(self.partition.queue.columns.as_ref()).ok()
    }
}

/// It is also its own reader, since it is opened only once.
#[derive(Clone)]
struct SentPartition {
    queue: Arc<SendQueue>,
    name: Arc<str>,
    schema: Option<Arc<Schema>>,
    /// How many rows come before the next that is read.
    next: u64,
}

impl Partition for SentPartition {
    fn id(&self) -> &str {
        PARTITION
    }

    fn name(&self) -> String {
        self.name.to_string()
    }

    fn open(&self, _from: Option<&Position>) -> Result<Box<dyn Reader>, Error> {
        Ok(Box::new(self.clone()))
    }

    fn is_seekable(&self) -> bool {
        false
    }

    fn holds_time_when_caught_up(&self) -> bool {
        true
    }

    fn weight(&self) -> Option<u64> {
        Some(self.queue.progress().sent)
    }
}

impl Reader for SentPartition {
    fn read(&mut self, bytes: usize) -> Result<Read, Error> {
        Ok(match self.queue.state.update(|state| state.take_batches(bytes)) {
            None => Read::End,
            Some(batches) if batches.is_empty() => Read::CaughtUp,
            Some(batches) => {
                let from = self.clone();
                self.next += batches.iter().map(|batch| batch.num_rows() as u64).sum::<u64>();
                Read::Piece(Box::new(SentPiece { from, batches }))
            }
        })
    }
}

struct SentPiece {
    from: SentPartition,
    batches: Vec<RecordBatch>,
}

impl Piece for SentPiece {
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error> {
        let SentPartition { name, schema, mut next, .. } = self.from;
        let decode = |sent: RecordBatch| {
            let (batch, unfit) = match &schema {
                Some(schema) => without_unfit(&sent, schema)
                    .map_err(|error| Error::data(name.to_string(), error.to_string()))?,
                None => (sent.clone(), Vec::new()),
            };
            let (first, end) = (next, next + sent.num_rows() as u64);
            next = end;
            let rejects = unfit.iter().enumerate().map(|(earlier, (row, error))| {
                let location = ErrorLocation::new(&name, RecordNumber::Row(first + *row as u64 + 1));
                BadRow::new(row - earlier, location, error, describe_row(&sent, *row).into_bytes())
            });
            let rejects: Vec<_> = rejects.collect();
            let gaps = rejects.iter().map(|reject| reject.before_row).collect();
            Ok(Decoded {
                batch,
                rejects,
                origin: Arc::new(SentRows { name: name.clone(), first, end, gaps }),
            })
        };
        self.batches.into_iter().map(decode).collect()
    }
}

/// A range of all the rows that an input was ever sent.
struct SentRows {
    name: Arc<str>,
    first: u64,
    end: u64,
    /// For each row that did not fit the input, how many that did come before it.
    gaps: Vec<usize>,
}

impl SentRows {
    /// A good row's number, counted from 1.
    fn number(&self, row: usize) -> u64 {
        self.first + (row + self.gaps.partition_point(|&gap| gap <= row)) as u64 + 1
    }
}

impl Origin for SentRows {
    fn locate(&self, row: usize) -> ErrorLocation {
        ErrorLocation::new(&self.name, RecordNumber::Row(self.number(row)))
    }

    fn position_after(&self, rows: usize) -> Position {
        rows.checked_sub(1).map_or(self.first, |last| self.number(last)).into()
    }

    fn end(&self) -> Position {
        self.end.into()
    }

    fn weight(&self) -> u64 {
        self.end
    }
}
