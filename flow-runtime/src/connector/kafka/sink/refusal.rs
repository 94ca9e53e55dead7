//! Records that a topic does not take. One of them in a checkpoint would fail every later run, so they are kept out
//! of it, and can be set aside if they got in all the same.

use std::io::{self, Write};
use std::mem;
use std::path::Path;
use std::sync::Arc;

use super::commit::PendingCommit;
use super::encode::{PackedRecord, PackedRecords};
use super::producer::SendError;
use crate::connector::kafka::admin::{TIMESTAMP_MARGINS, TopicSettings};
use crate::connector::kafka::packed::Unpacked;
use crate::connector::kafka::settings::ClientProperties;
use crate::connector::kafka::topic::Topic;
use crate::disk::Disk;
use crate::error::Error;
use crate::format::json::write::write_bytes;
use crate::system::unix_now;

/// librdkafka's default for `message.max.bytes` and `batch.size`.
const CLIENT_LIMIT: usize = 1_000_000;
/// The most that the protocol adds to a record that is alone in its batch.
const FRAMING: usize = 100;

pub(super) struct RecordLimits {
    topic: Topic,
    disk: Arc<dyn Disk>,
    needs_keys: bool,
    max_bytes: usize,
    timestamp_margins: [Option<i64>; 2],
}

impl RecordLimits {
    /// Also fits the producer's own limits to the topic's.
    pub(super) fn new(
        topic: &Topic,
        settings: &TopicSettings,
        properties: &mut ClientProperties,
        disk: &Arc<dyn Disk>,
    ) -> Result<Self, Error> {
        let needs_keys = settings.cleanup_policy.as_ref().is_some_and(|policy| policy.contains("compact"));
        if needs_keys && topic.text("key_column").is_none() {
            return Err(
                topic.usage_error("the topic is compacted, so its records need keys; set `key_column`")
            );
        }
        if let Some(bytes) = settings.max_message_bytes {
            properties.set_default("batch.size", bytes.clamp(1, CLIENT_LIMIT));
            properties.set_default("message.max.bytes", bytes.clamp(CLIENT_LIMIT, 1_000_000_000));
        }
        let of_client = properties.number("message.max.bytes").unwrap_or(CLIENT_LIMIT);
        // The topic's limit is on compressed bytes.
        let is_plain = properties.get("compression.codec").is_none_or(|codec| codec == "none");
        let max_bytes =
            settings.max_message_bytes.filter(|_| is_plain).map_or(of_client, |it| it.min(of_client));
        let timestamp_margins = settings.timestamp_margins;
        Ok(Self { topic: topic.clone(), disk: disk.clone(), needs_keys, max_bytes, timestamp_margins })
    }

    /// `now` is in Unix seconds.
    pub(super) fn check(&self, record: &PackedRecord<'_>, now: u64) -> Result<(), Error> {
        let bytes = record.bytes() + FRAMING;
        if bytes > self.max_bytes {
            Err(self.topic.failure(format!(
                "a record takes {bytes} bytes, and the limit is {}; make it smaller, or raise the property \
                 `message.max.bytes` and the topic's `max.message.bytes`",
                self.max_bytes
            )))
        } else if self.needs_keys && record.key.is_none() {
            Err(self.topic.failure(
                "the topic is compacted, so its records need keys, but a row's `key_column` is null",
            ))
        } else {
            record.milliseconds.map_or(Ok(()), |milliseconds| self.check_timestamp(milliseconds, now))
        }
    }

    fn check_timestamp(&self, milliseconds: i64, now: u64) -> Result<(), Error> {
        let ahead = milliseconds / 1000 - now.cast_signed();
        let side = usize::from(ahead > 0);
        match self.timestamp_margins[side] {
            Some(margin) if ahead.abs() > margin / 1000 + 1 => Err(self.topic.failure(format!(
                "a record's timestamp is {} s from now, and the limit is {margin} ms; write another time, or raise \
                 the topic's `{}`",
                ahead.abs(),
                TIMESTAMP_MARGINS[side]
            ))),
            _ => Ok(()),
        }
    }

    /// Sends the rows that an earlier run left. If the brokers refuse them and the user has named a directory, those
    /// that break a known limit go there instead; and if that does not help, all of them do.
    pub(super) fn resend<T>(
        &self,
        mut pending: PendingCommit,
        mut send: impl FnMut(&PendingCommit) -> Result<T, SendError>,
    ) -> Result<T, Error> {
        let (mut outcome, all) = (send(&pending), mem::take(&mut pending.rows));
        for keeps_some in [true, false] {
            let (Err(SendError::Refused(reason)), Some(directory)) = (&outcome, self.topic.text("set_aside"))
            else {
                break;
            };
            let mut buffers = Vec::new();
            all.for_each_buffer(|buffer| {
                buffers.push(buffer);
                Ok::<_, Error>(())
            })?;
            let records = buffers.iter().flat_map(|buffer| Unpacked(buffer));
            let (kept, refused): (Vec<_>, Vec<_>) =
                records.partition(|record| keeps_some && self.check(record, unix_now()).is_ok());
            if refused.is_empty() {
                continue;
            }
            let name = format!("checkpoint-{}-{:016x}.jsonl", pending.marker.checkpoint, pending.marker.run);
            let path = Path::new(directory).join(name);
            self.store(&refused, Path::new(directory), &path).map_err(Error::io("write", &path))?;
            let (count, of, place) = (refused.len(), refused.len() + kept.len(), path.display());
            tracing::warn!("{}: set aside {count} of {of} pending records in {place}: {reason}", self.topic);
            let mut rows = PackedRecords::default();
            kept.into_iter().for_each(|record| rows.push(record));
            pending.rows = rows.into();
            outcome = send(&pending);
        }
        outcome.map_err(|error| pending_failure(&self.topic, error))
    }

    fn store(&self, records: &[PackedRecord<'_>], directory: &Path, path: &Path) -> io::Result<()> {
        let mut lines = Vec::new();
        records.iter().for_each(|record| write_line(record, &mut lines));
        self.disk.create_dir(directory)?;
        let mut file = self.disk.open_at(path, 0)?;
        file.write_all(&lines).and_then(|()| file.sync())?;
        self.disk.sync_dir(directory)
    }
}

/// The error for rows that are in a checkpoint, which the next run will send again.
pub(super) fn pending_failure(topic: &Topic, error: SendError) -> Error {
    match error {
        SendError::Refused(reason) => topic.failure(format!(
            "{reason}. The record is in the checkpoint as it is, so either change the topic to take it, or run once with \
             `set_aside=DIRECTORY`"
        )),
        error => topic.failure(error),
    }
}

fn write_line(record: &PackedRecord<'_>, out: &mut Vec<u8>) {
    let write = |before: &str, part: Option<&[u8]>, out: &mut Vec<u8>| {
        out.extend(before.bytes());
        match part {
            Some(bytes) => write_bytes(bytes, out),
            None => out.extend(b"null"),
        }
    };
    write(r#"{"key":"#, record.key, out);
    write(r#","data":"#, record.value, out);
    out.extend(format!(r#","milliseconds":{},"headers":["#, serde_json::json!(record.milliseconds)).bytes());
    for (index, (name, value)) in record.headers.iter().enumerate() {
        write(if index == 0 { "[" } else { ",[" }, Some(name), out);
        write(",", value, out);
        out.push(b']');
    }
    out.extend(b"]}\n");
}
