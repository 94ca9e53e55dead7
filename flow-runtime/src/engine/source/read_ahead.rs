//! Reading one partition ahead, on the worker threads.
//!
//! A task cuts one piece, lets the next task start, and only then decodes, so pieces decode side by side.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::batch::DecodedBatch;
use super::context::ReadContext;
use super::handling::handle_ahead;
use crate::connector::input::{Partition, Piece, Position, Read, Reader};
use crate::engine::pool::guarded;
use crate::error::Error;
use crate::system::lock;

/// How far to read ahead.
#[derive(Clone, Copy, Default)]
pub(super) struct ReadPace {
    pub pieces: usize,
    pub piece_bytes: usize,
}

/// Why there is no next piece.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Halt {
    Pending,
    CaughtUp,
    End,
}

pub(super) enum NextPiece {
    Batches(Vec<DecodedBatch>),
    /// The planning thread will be notified.
    Soon,
    Halted(Halt),
}

pub(super) struct ReadAhead(Arc<ReadAheadShared>);

struct ReadAheadShared {
    context: Arc<ReadContext>,
    partition: Arc<dyn Partition>,
    ordinal: u64,
    from: Option<Position>,
    state: Mutex<ReadAheadState>,
}

#[derive(Default)]
struct ReadAheadState {
    reader: Option<Box<dyn Reader>>,
    is_cutting: bool,
    pace: ReadPace,
    halt: Option<Halt>,
    /// Whether news came since the last cut began, so that its halt may be stale.
    has_news: bool,
    /// The pieces from number `taken` on. Each is `None` until it is decoded.
    pieces: VecDeque<Option<Result<Vec<DecodedBatch>, Error>>>,
    taken: u64,
    count: RecordCount,
}

/// Tells each piece how many records come before it, as soon as all earlier ones are decoded.
#[derive(Default)]
struct RecordCount {
    records: u64,
    pieces: u64,
    open: VecDeque<(Arc<OnceLock<u64>>, Option<u64>)>,
}

impl ReadAhead {
    /// `records` come before `from`.
    pub(super) fn new(
        context: &Arc<ReadContext>,
        partition: &Arc<dyn Partition>,
        ordinal: u64,
        from: Option<Position>,
        records: u64,
    ) -> Self {
        let count = RecordCount { records, ..RecordCount::default() };
        let state = Mutex::new(ReadAheadState { count, ..ReadAheadState::default() });
        let (context, partition) = (context.clone(), partition.clone());
        Self(Arc::new(ReadAheadShared { context, partition, ordinal, from, state }))
    }

    /// Keeps reading ahead at this pace.
    pub(super) fn fill(&self, pace: ReadPace) {
        let mut state = lock(&self.0.state);
        state.pace = pace;
        self.0.cut_more(state);
    }

    pub(super) fn next(&self, pace: ReadPace) -> Result<NextPiece, Error> {
        self.fill(pace);
        let mut state = lock(&self.0.state);
        let Some(piece) = state.pieces.pop_front_if(|piece| piece.is_some()).flatten() else {
            let halt = state.halt.filter(|_| state.pieces.is_empty());
            return Ok(halt.map_or(NextPiece::Soon, NextPiece::Halted));
        };
        state.taken += 1;
        self.0.cut_more(state);
        piece.map(NextPiece::Batches)
    }

    /// Reads on after a halt of this kind.
    pub(super) fn resume(&self, after: Halt) {
        let mut state = lock(&self.0.state);
        state.has_news = true;
        state.halt.take_if(|halt| *halt == after);
        self.0.cut_more(state);
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        (state.pace, state.reader) = (ReadPace::default(), None);
    }
}

impl ReadAheadShared {
    fn cut_more(self: &Arc<Self>, mut state: MutexGuard<'_, ReadAheadState>) {
        if !state.is_cutting && state.halt.is_none() && state.pieces.len() < state.pace.pieces {
            state.is_cutting = true;
            drop(state);
            let shared = self.clone();
            self.context.pool.spawn(move || shared.cut());
        }
    }

    fn cut(self: Arc<Self>) {
        let (mut reader, pace) = {
            let mut state = lock(&self.state);
            state.has_news = false;
            (state.reader.take(), state.pace)
        };
        if pace.pieces == 0 {
            return;
        }
        let read = guarded(|| match &mut reader {
            Some(reader) => reader.read(pace.piece_bytes),
            None => reader.insert(self.partition.open(self.from.as_ref())?).read(pace.piece_bytes),
        });
        let mut state = lock(&self.state);
        (state.reader, state.is_cutting) = (reader, false);
        match read {
            Ok(Read::Piece(piece)) => {
                let number = state.taken + state.pieces.len() as u64;
                state.pieces.push_back(None);
                let before = state.count.begin();
                // Without threads the next task would run first, and could wait for this piece's count.
                if self.context.pool.has_threads() {
                    self.cut_more(state)
                } else {
                    drop(state)
                }
                self.decode(piece, number, &before);
            }
            Ok(Read::Pending | Read::CaughtUp) if state.has_news => self.cut_more(state),
            Ok(Read::Pending) => state.halt = Some(Halt::Pending),
            Ok(Read::CaughtUp) => state.halt = Some(Halt::CaughtUp),
            Ok(Read::End) => (state.halt, state.reader) = (Some(Halt::End), None),
            Err(error) => {
                state.halt = Some(Halt::End);
                state.pieces.push_back(Some(Err(error)));
            }
        }
        self.context.notify.notify();
    }

    fn decode(&self, piece: Box<dyn Piece>, number: u64, before: &Arc<OnceLock<u64>>) {
        let decoded = guarded(|| piece.decode());
        let records = decoded.iter().flatten().map(|it| it.batch.num_rows() as u64).sum();
        lock(&self.state).count.finish(number, records);
        let batches = guarded(|| {
            let mut offset = 0;
            let batches = decoded?.into_iter().map(|decoded| {
                let before = (before.clone(), offset);
                offset += decoded.batch.num_rows() as u64;
                DecodedBatch::new(&self.context, decoded, self.ordinal, before)
            });
            let mut batches = batches.collect::<Vec<_>>();
            handle_ahead(&self.context, &mut batches, self.partition.id())?;
            Ok(batches)
        });
        let mut state = lock(&self.state);
        let at = (number - state.taken) as usize;
        state.pieces[at] = Some(batches);
    }
}

impl RecordCount {
    fn begin(&mut self) -> Arc<OnceLock<u64>> {
        let before =
            Arc::new(if self.open.is_empty() { OnceLock::from(self.records) } else { OnceLock::new() });
        self.open.push_back((before.clone(), None));
        before
    }

    fn finish(&mut self, piece: u64, records: u64) {
        self.open[(piece - self.pieces) as usize].1 = Some(records);
        while let Some((_, Some(records))) = self.open.pop_front_if(|(_, records)| records.is_some()) {
            self.records += records;
            self.pieces += 1;
            if let Some((before, _)) = self.open.front() {
                before.get_or_init(|| self.records);
            }
        }
    }
}
