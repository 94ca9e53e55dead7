//! Ordered delivery: a step's rows wait, and then those that its watermark has passed come in turn with the timers.

use flow_core::order::WAITING_ROWS;

use super::computation::Stage;
use super::task::{Delivery, RunningTask, TaskStep};
use super::waiting::{WaitingPart, WaitingRow, group_by_chunk};
use crate::engine::exchange::{CauseKind, Messages, OrderKey, StepRows};
use crate::engine::pool::{FEW_ROWS, Pool};
use crate::error::Error;

/// So many rows are grouped into calls at once. Their passes and chunks are counted in 16 bits.
const GROUP_ROWS: usize = 8192;
/// Rows are grouped only if calls would otherwise be shorter than this on average.
const SHORT_CALL: usize = 32;

impl Stage {
    pub(crate) fn waiting_rows(&self) -> usize {
        self.shards.iter().map(|shard| shard.waiting.len()).sum()
    }

    /// Applies `work` to the waiting rows whose numbers are at least `first_seq`, on all shards at once.
    pub(crate) fn each_waiting_part<R: Send + 'static>(
        &mut self,
        first_seq: u64,
        pool: &Pool,
        work: impl Fn(&WaitingPart) -> Result<R, Error> + Send + Sync + 'static,
    ) -> Result<Vec<R>, Error> {
        let of_shards = self.each_shard(pool, self.waiting_rows() < FEW_ROWS, move |shard, _| {
            shard.waiting.parts(first_seq).iter().map(&work).collect::<Result<Vec<_>, _>>()
        })?;
        Ok(of_shards.into_iter().flatten().collect())
    }

    /// Takes back the rows that waited when a checkpoint was taken. Each part lists every row of its chunk.
    pub(crate) fn resume_waiting(&mut self, parts: &[WaitingPart]) -> Result<(), Error> {
        let node = &self.plan.nodes[self.id];
        let Some(program) = node.program.as_ref().filter(|_| node.is_ordered) else {
            let mut rows: Vec<_> = parts
                .iter()
                .flat_map(|part| part.rows.iter().map(move |&(row, seq)| (seq, part, row)))
                .collect();
            rows.sort_unstable_by_key(|&(seq, ..)| seq);
            let alone = |(_, part, row): (_, &WaitingPart, u32)| StepRows {
                step: 0,
                stream: part.stream,
                chunk: part.chunk.clone(),
                rows: row..row + 1,
            };
            self.order.freed = rows.into_iter().map(alone).collect();
            self.order.freed.dedup_by(|next, last| last.absorb(next));
            return Ok(());
        };
        for WaitingPart { stream, chunk, rows } in parts {
            let handler = program.entry(&self.plan.streams[*stream].id).expect("every input has a handler");
            for (number, shard) in self.shards.iter_mut().enumerate() {
                let own = chunk
                    .route(self.id)
                    .picks(number, &(0..chunk.len()))
                    .iter()
                    .map(|&row| rows[row as usize]);
                shard.waiting.add((self.id, handler), *stream, chunk, own)?;
            }
            self.order.latest_row = chunk.event_times.iter().copied().fold(self.order.latest_row, u64::max);
        }
        self.shards.iter_mut().for_each(|shard| shard.waiting.end_run());
        Ok(())
    }
}

impl RunningTask<'_> {
    /// Lets a delivery's rows wait. Those behind the watermark go to the `Late` handler at once, if there is one.
    pub(super) fn hold(&mut self, messages: &Messages, delivery: &Delivery<'_>) -> Result<(), Error> {
        let &Delivery { handler, stream, chunk, rows, picks, watermarks } = delivery;
        let watermark = watermarks.iter().copied().min().unwrap_or(0);
        let is_late = |&row: &u32| chunk.event_times[row as usize] < watermark;
        let on_time = picks.iter().filter(|row| !is_late(row)).map(|&row| (row, messages.seq(row)));
        self.shard.waiting.add((self.task.node, handler), stream, &messages.part.chunk, on_time)?;

        let Some(handler) = handler.late.as_deref() else { return Ok(()) };
        let picks: Vec<_> = picks.iter().copied().filter(is_late).collect();
        let first = OrderKey::first(messages.part.step, CauseKind::Message, 0);
        let late = Delivery { handler, rows: rows.for_late_handler(), picks: &picks, ..*delivery };
        self.call(&late, |pick| OrderKey { seq: messages.seq(picks[pick]), ..first })
    }

    /// Delivers the rows that the step's watermark has passed, and the event-time timers that it has reached.
    pub(super) fn release(&mut self, position: usize, step: &TaskStep) -> Result<(), Error> {
        let (node, first) = (self.node, OrderKey::first(position, CauseKind::Message, 0));
        let until = |time: u64| move |stream| if node.has_wall_clock(stream) { 0 } else { time };
        let in_turn = |trigger, stream: usize| OrderKey { trigger, stream: stream as u32, ..first };
        // A row may set a timer for the very next second, so with timers no call spans two.
        let has_timers = node.spec.timers.iter().any(|timer| timer.id != WAITING_ROWS);
        self.shard.waiting.end_run();
        let mut due = self.shard.waiting.take_before(step.watermark());
        // Handlers go by the time of the row in hand, and no watermark may make a row that has waited late.
        let (watermarks, mut picks) = (vec![0; step.after.len()], Vec::new());
        for rows in due.chunk_by_mut(|left, right| !has_timers || left.turn.second() == right.turn.second()) {
            let second = rows[0].turn.second();
            self.fire_timers(step, until(second), in_turn)?;
            for rows in rows.chunks_mut(GROUP_ROWS) {
                self.deliver_in_turn(rows, first, &watermarks, &mut picks)?;
            }
            let overdue = OrderKey { trigger: second, stream: OrderKey::OVERDUE, ..first };
            self.fire_timers(step, until(second), |_, _| overdue)?;
        }
        self.fire_timers(step, until(step.watermark()), in_turn)
    }

    /// `picks` is only there to be used again.
    fn deliver_in_turn(
        &mut self,
        rows: &mut [WaitingRow],
        first: OrderKey,
        watermarks: &[u64],
        picks: &mut Vec<u32>,
    ) -> Result<(), Error> {
        let share_a_chunk = |left: &WaitingRow, right: &WaitingRow| left.chunk == right.chunk;
        if rows.chunk_by(share_a_chunk).count() > 4 + rows.len() / SHORT_CALL {
            group_by_chunk(rows);
        }
        for rows in rows.chunk_by(share_a_chunk) {
            let held = self.shard.waiting.chunk(rows[0].chunk);
            let (stream, chunk) = (held.stream, &*held.chunk.clone());
            let handler = self.handler(&self.task.plan.streams[stream].id)?;
            picks.clear();
            picks.extend(rows.iter().map(|row| row.row));
            let delivery = Delivery {
                handler,
                stream,
                chunk,
                rows: &chunk.route(self.task.node).rows,
                picks,
                watermarks,
            };
            self.call(&delivery, |pick| {
                let WaitingRow { turn, seq, .. } = rows[pick];
                OrderKey { trigger: turn.second(), stream: turn.within_second(), seq, ..first }
            })?;
        }
        Ok(())
    }
}
