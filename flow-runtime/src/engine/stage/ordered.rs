//! Ordered delivery: a step's rows wait, and then those that its watermark has passed come in turn with the timers.

use flow_core::order::WAITING_ROWS;

use super::computation::Stage;
use super::task::{HandlerRows, RunningTask, TaskStep};
use super::turns::{extend_in_turn, grouped_by_chunk};
use super::waiting::{WaitingPart, WaitingRow};
use crate::engine::exchange::{CauseKind, Messages, OrderKey, StepRows};
use crate::engine::pool::{FEW_ROWS, Pool};
use crate::error::Error;

/// So many rows are grouped into calls at once.
const GROUP_ROWS: usize = 8192;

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
                let own = chunk.route(self.id).picks(number, &(0..chunk.len()));
                shard.waiting.add((self.id, handler), (*stream, chunk), own, |row| rows[row as usize].1)?;
            }
            self.order.latest_row = chunk.event_times.iter().copied().fold(self.order.latest_row, u64::max);
        }
        self.shards.iter_mut().for_each(|shard| shard.waiting.sort_by_arrival());
        Ok(())
    }
}

impl RunningTask<'_> {
    /// Lets a delivery's rows wait. Those behind the watermark go to the `Late` handler at once, if there is one.
    pub(super) fn hold(&mut self, messages: &Messages, delivery: &HandlerRows<'_>) -> Result<(), Error> {
        let &HandlerRows { handler, stream, chunk, rows, picks, watermarks } = delivery;
        let watermark = watermarks.iter().copied().min().unwrap_or(0);
        let is_late = |&row: &u32| chunk.event_times[row as usize] < watermark;
        let (input, seq) = ((self.task.node, handler), |row| messages.seq(row));
        if !picks.iter().any(is_late) {
            return self.shard.waiting.add(input, (stream, &messages.part.chunk), picks, seq);
        }
        let (picks, on_time): (Vec<_>, Vec<_>) = picks.iter().copied().partition(is_late);
        self.shard.waiting.add(input, (stream, &messages.part.chunk), &on_time, seq)?;

        let Some(handler) = handler.late.as_deref() else { return Ok(()) };
        let first = OrderKey::first(messages.part.step, CauseKind::Message, 0);
        let late = HandlerRows { handler, rows: rows.for_late_handler(), picks: &picks, ..*delivery };
        self.call(&late, |pick| OrderKey { seq: messages.seq(picks[pick]), ..first })
    }

    /// Delivers the rows that the step's watermark has passed, and the event-time timers that it has reached.
    pub(super) fn release(&mut self, position: usize, step: &TaskStep) -> Result<(), Error> {
        let (node, first) = (self.node, OrderKey::first(position, CauseKind::Message, 0));
        let until = |time: u64| move |stream| if node.has_wall_clock(stream) { 0 } else { time };
        let in_turn = |trigger, stream: usize| OrderKey { trigger, stream: stream as u32, ..first };
        // A row may set a timer for the very next second, so with timers no call spans two.
        let has_timers = node.spec.timers.iter().any(|timer| timer.id != WAITING_ROWS);
        // Handlers go by the time of the row in hand, and no watermark may make a row that has waited late.
        let (watermarks, mut due) = (vec![0; step.after.len()], Vec::new());
        while let Some((second, rows)) = self.shard.waiting.take_second(step.watermark()) {
            if due.is_empty() {
                self.fire_timers(step, until(second), in_turn)?;
            }
            extend_in_turn(&mut due, &rows);
            if has_timers || due.len() >= GROUP_ROWS {
                self.deliver_in_turn(&mut due, first, &watermarks)?;
                let overdue = OrderKey { trigger: second, stream: OrderKey::OVERDUE, ..first };
                self.fire_timers(step, until(second), |_, _| overdue)?;
            }
        }
        self.deliver_in_turn(&mut due, first, &watermarks)?;
        self.fire_timers(step, until(step.watermark()), in_turn)
    }

    /// Empties `due`.
    fn deliver_in_turn(
        &mut self,
        due: &mut Vec<WaitingRow>,
        first: OrderKey,
        watermarks: &[u64],
    ) -> Result<(), Error> {
        for rows in due.chunks(GROUP_ROWS) {
            let positions = grouped_by_chunk(rows);
            let all_picks: Vec<_> = positions.iter().map(|&at| rows[at as usize].row).collect();
            let mut all_picks = &all_picks[..];
            for positions in
                positions.chunk_by(|&left, &right| rows[left as usize].chunk == rows[right as usize].chunk)
            {
                let picks = all_picks.split_off(..positions.len()).expect("each position has a pick");
                let held = self.shard.waiting.chunk(rows[positions[0] as usize].chunk);
                held.prefetch(picks);
                let (stream, chunk) = (held.stream, &*held.chunk.clone());
                let handler = self.handler(&self.task.plan.streams[stream].id)?;
                let input = &chunk.route(self.task.node).rows;
                self.call(&HandlerRows { handler, stream, chunk, rows: input, picks, watermarks }, |pick| {
                    let WaitingRow { turn, seq, row, .. } = rows[positions[pick] as usize];
                    OrderKey { trigger: chunk.event_times[row as usize], stream: turn, seq, ..first }
                })?;
            }
        }
        due.clear();
        Ok(())
    }
}
