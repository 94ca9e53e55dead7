//! A source and a sink that keep their rows in memory.

use std::sync::{Arc, Mutex, MutexGuard};

use arrow::array::RecordBatch;
use flow_core::schema::{Absent, Schema, conform};

use crate::connector::input::{
    Change, Decoded, InputConnector, InputContext, Mode, Origin, Partition, Piece, Position, Read, Reader,
};
use crate::connector::output::{BatchSizeHint, Encoded, Encoder, OutputConnector, Staged, Unencoded};
use crate::engine::{Content, Input, JobOutput};
use crate::error::{Error, ErrorLocation, RecordNumber};
use crate::system::lock;

/// Batches that one side appends to and the other reads.
#[derive(Clone, Default)]
pub(super) struct SharedBatches(Arc<Mutex<Vec<RecordBatch>>>);

impl SharedBatches {
    pub fn batches(&self) -> MutexGuard<'_, Vec<RecordBatch>> {
        lock(&self.0)
    }

    pub fn input(&self, name: &str) -> Input {
        let log = self.clone();
        let open = |InputContext { name, schema, mode, .. }| {
            Ok(Box::new(MemorySource { name: name.into(), log, schema, mode, announced: None }) as _)
        };
        Input { name: name.to_owned(), open: Box::new(open) }
    }

    pub fn output(&self, stream: &str) -> JobOutput {
        let (log, content) = (self.clone(), Content::Stream(stream.to_owned()));
        JobOutput { content, place: "memory".to_owned(), open: Box::new(|_| Ok(Box::new(log))) }
    }
}

/// One partition, whose position is a number of rows.
#[derive(Clone)]
struct MemorySource {
    name: Arc<str>,
    log: SharedBatches,
    schema: Option<Schema>,
    mode: Mode,
    /// How many batches the engine has been told of; `None` before it knows the partition.
    announced: Option<usize>,
}

impl InputConnector for MemorySource {
    fn changes(&mut self) -> Result<Vec<Change>, Error> {
        let batches = self.log.batches().len();
        Ok(match self.announced.replace(batches) {
            None => vec![Change::Added(Arc::new(self.clone()))],
            Some(before) if before < batches => vec![Change::Grew(self.name.to_string())],
            Some(_) => Vec::new(),
        })
    }
}

impl Partition for MemorySource {
    fn id(&self) -> &str {
        &self.name
    }

    fn name(&self) -> String {
        self.name.to_string()
    }

    fn open(&self, from: Option<&Position>) -> Result<Box<dyn Reader>, Error> {
        let start = from.and_then(Position::as_u64).unwrap_or(0) as usize;
        Ok(Box::new(MemoryReader { source: self.clone(), start, batch: 0, rows_before: 0 }))
    }

    fn is_seekable(&self) -> bool {
        true
    }

    fn weight(&self) -> Option<u64> {
        None
    }
}

struct MemoryReader {
    source: MemorySource,
    start: usize,
    /// The next batch, and how many rows come before it.
    batch: usize,
    rows_before: usize,
}

impl Reader for MemoryReader {
    fn read(&mut self, _bytes: usize) -> Result<Read, Error> {
        for batch in &self.source.log.batches()[self.batch..] {
            let first = self.start.max(self.rows_before);
            let (skipped, end) = (first - self.rows_before, self.rows_before + batch.num_rows());
            (self.batch, self.rows_before) = (self.batch + 1, end);
            if first < end {
                let origin = Arc::new(PushedRows { name: self.source.name.clone(), first, end });
                let mut batch = batch.slice(skipped, end - first);
                if let Some(schema) = &self.source.schema {
                    let unfit = |error| Error::Failed(format!("cannot read `{}`: {error}", self.source.name));
                    batch = conform(&batch, schema, Absent::Null).map_err(unfit)?;
                }
                return Ok(Read::Piece(Box::new(ReadyPiece(Decoded { batch, rejects: Vec::new(), origin }))));
            }
        }
        Ok(if self.source.mode == Mode::Finite { Read::End } else { Read::CaughtUp })
    }
}

struct ReadyPiece(Decoded);

impl Piece for ReadyPiece {
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error> {
        Ok(vec![self.0])
    }
}

/// A range of all the rows that a source was given.
struct PushedRows {
    name: Arc<str>,
    first: usize,
    end: usize,
}

impl Origin for PushedRows {
    fn locate(&self, row: usize) -> ErrorLocation {
        ErrorLocation::new(&self.name, RecordNumber::Row((self.first + row + 1) as u64))
    }

    fn position_after(&self, rows: usize) -> Position {
        (self.first + rows).into()
    }

    fn end(&self) -> Position {
        self.end.into()
    }

    fn weight(&self) -> u64 {
        self.end as u64
    }
}

impl OutputConnector for SharedBatches {
    fn encoder(&self) -> Arc<dyn Encoder> {
        Arc::new(Unencoded(BatchSizeHint { rows: 1, bytes: 1 }))
    }

    fn recover(&mut self, _receipt: Option<&[u8]>) -> Result<(), Error> {
        Ok(())
    }

    fn write(&mut self, encoded: Encoded) -> Result<(), Error> {
        self.batches()
            .extend(*encoded.downcast::<Vec<RecordBatch>>().expect("a sink is given what its encoder made"));
        Ok(())
    }

    fn stage(&mut self, _checkpoint: u64) -> Result<Option<Box<dyn Staged>>, Error> {
        Ok(None)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn wants_order(&self) -> bool {
        true
    }
}
