//! Looking into a source's partitions that are new or have grown, before any step is taken.

use super::cursor::PartitionStatus;
use super::driver::SourceDriver;
use super::partitions::FEW_PARTITIONS;
use super::read_ahead::Halt;
use crate::error::Error;
use crate::setting::Setting;

impl SourceDriver {
    /// Takes in the connector's news and looks into partitions that are new. Says whether all are known.
    pub(in crate::engine) fn survey(&mut self, now: u64) -> Result<bool, Error> {
        if self.take_news() {
            self.partitions.retry_pending();
        }
        self.note_changes(now)?;
        loop {
            let ordinals: Vec<_> = self.partitions.unknown().iter().copied().take(FEW_PARTITIONS).collect();
            let before = self.partitions.unknown().len();
            for ordinal in ordinals {
                // A handler that was not fast enough to run ahead must not keep a signal waiting.
                if self.peek(ordinal, now)? {
                    self.context.notify.notify();
                    return Ok(false);
                }
            }
            let left = self.partitions.unknown().len();
            if left == 0 || left == before {
                return Ok(left == 0);
            }
        }
    }

    pub(super) fn note_changes(&mut self, now: u64) -> Result<(), Error> {
        self.partitions.apply(self.connector.changes()?, now);
        self.has_changed |= self.partitions.has_changed();
        Ok(())
    }

    /// Finds out whether a partition has records and, if it is new, its first event time. Says whether it has only
    /// handled some records, and must be called again.
    fn peek(&mut self, ordinal: u64, now: u64) -> Result<bool, Error> {
        let (context, is_one_of_many) = (self.context.clone(), self.partitions.len() > FEW_PARTITIONS);
        let (pace, had_ended) =
            (self.partitions.pace(ordinal, context.pool.workers()), self.partitions.had_ended);
        let cursor = self.partitions.get_mut(ordinal);
        // One of many would be closed after the look, and its start be downloaded and decoded twice.
        if is_one_of_many
            && cursor.partition.is_remote()
            && cursor.is_fresh()
            && !cursor.was_read_to_end
            && !had_ended
            && !context.needs_peeks()
        {
            self.partitions.set(ordinal, PartitionStatus::Active, context.started_at);
            self.has_changed = true;
            return Ok(false);
        }
        let (mut status, mut first_time) = (PartitionStatus::Active, 0);
        let most_bytes = context.node().spec.max_bytes_per_batch;
        for records in cursor.peeks(&context) {
            cursor.skip_empty(&mut self.rejects);
            let Some(range) = cursor.next_range(&context, pace, records, most_bytes)? else {
                return Ok(false);
            };
            if range.records() == 0 {
                cursor.skip_empty(&mut self.rejects);
                status = if range.halt == Some(Halt::End) {
                    PartitionStatus::Ended
                } else {
                    PartitionStatus::CaughtUp(now)
                };
                break;
            }
            if had_ended {
                return Err(Error::Failed(format!(
                    "{} has new data, but the state directory holds a run that read `{}` to its end and closed its \
                     windows; to add data over time, start a new directory and run with {keep_open} each time",
                    cursor.name,
                    self.name,
                    keep_open = Setting::KeepOpen
                )));
            }
            if cursor.is_fresh() {
                let Some(time) = cursor.first_time(&context, &range)? else {
                    let at_once = context.node().concurrency().unwrap_or(context.pool.workers());
                    return cursor.handle(&context, &range, at_once).map(|()| true);
                };
                first_time = time;
            }
            if first_time > 0 {
                break;
            }
        }
        if is_one_of_many && !cursor.is_under_way() {
            cursor.close();
        }
        self.partitions.set(ordinal, status, first_time);
        self.has_changed |= self.partitions.has_changed();
        Ok(false)
    }
}
