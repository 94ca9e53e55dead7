//! The marker topic: creating it, and finding a writer's last marker in it.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::commit::{CommitMarker, TransactionOwner};
use super::producer::SendError;
use crate::connector::kafka::admin::Admin;
use crate::connector::kafka::client;
use crate::connector::kafka::queue::{Fetcher, RecordQueue};
use crate::connector::kafka::settings::ClientProperties;
use crate::connector::kafka::topic::Topic;
use crate::setting::Setting;

/// All markers are in one partition, so that adding partitions moves none.
pub(super) const MARKER_PARTITION: i32 = 0;
/// A healthy pipeline ends its transaction well within this time after its marker.
const OPEN_TRANSACTION_WAIT: Duration = Duration::from_secs(2);

pub(super) struct MarkerTopic<'a> {
    pub writer: &'a TransactionOwner,
    /// The output, whose brokers and login these are.
    pub output: &'a Topic,
    pub properties: &'a ClientProperties,
    pub request_timeout: Duration,
}

impl MarkerTopic<'_> {
    /// Creates the topic if it is missing, and may warn that it could lose markers while the output keeps their rows.
    pub(super) fn prepare(&self, replicas: usize, warns: bool) -> Result<(), SendError> {
        let (name, admin) = (&self.writer.marker_topic, Admin::new(self.output, self.properties)?);
        let settings = match admin.settings(name) {
            Err(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition)) => {
                return self.create(&admin, replicas);
            }
            settings => settings.map_err(|error| self.unreadable(&error))?,
        };
        if warns && settings.replicas < replicas {
            tracing::warn!(
                "`{name}` has fewer replicas than {}, so a lost broker can cause repeated rows; give it {replicas}",
                self.output
            );
        }
        if warns && settings.cleanup_policy.is_some_and(|policy| policy != "compact") {
            tracing::warn!(
                "`{name}` deletes old markers, which recovery needs; give it cleanup.policy=compact"
            );
        }
        Ok(())
    }

    fn create(&self, admin: &Admin, replicas: usize) -> Result<(), SendError> {
        let name = &self.writer.marker_topic;
        // Only closed segments are compacted, and recovery reads them all.
        let mut topic = NewTopic::new(name, 1, TopicReplication::Fixed(replicas as i32))
            .set("cleanup.policy", "compact")
            .set("segment.bytes", "67108864");
        if replicas >= 3 {
            topic = topic.set("min.insync.replicas", "2");
        }
        admin.create(&topic).map_err(|code| {
            SendError::new(code, format_args!("create `{name}`, which exactly once needs")).followed_by(
                format_args!(
                    "; create it with one partition and cleanup.policy=compact, or name another with {}",
                    Setting::KafkaMarkerTopic
                ),
            )
        })
    }

    /// The writer must have been fenced, so that none of its transactions is open.
    pub(super) fn last_marker(&self) -> Result<Option<CommitMarker>, SendError> {
        let TransactionOwner { transactional_id, marker_topic } = self.writer;
        let (all, committed) = (self.fetcher("read_uncommitted")?, self.fetcher("read_committed")?);
        let mut end = self.end(&all)?;
        if self.end(&committed)? < end {
            // An open transaction hides all that follows it, but that matters only up to the writer's last record.
            end = self.last_record(&all, end)?.map_or(0, |(offset, _)| offset + 1);
            let deadline = Instant::now() + OPEN_TRANSACTION_WAIT;
            while self.end(&committed)? < end {
                if Instant::now() > deadline {
                    return Err(SendError::Transient(format!(
                        "another pipeline's transaction is open in `{marker_topic}`, as after a crash; it ends when \
                         that pipeline is started again, or at its `transaction_timeout`"
                    )));
                }
                thread::sleep(Duration::from_millis(100));
            }
        }
        let foreign = |_| {
            SendError::Permanent(format!(
                "the record `{transactional_id}` of `{marker_topic}` is not a marker"
            ))
        };
        let value = self.last_record(&committed, end)?.and_then(|(_, value)| value);
        value.map(|value| serde_json::from_slice(&value).map_err(foreign)).transpose()
    }

    fn fetcher(&self, isolation: &str) -> Result<Arc<Fetcher>, SendError> {
        let mut config = client::consumer_config(self.properties, &[]);
        config.set("isolation.level", isolation).set("fetch.wait.max.ms", "5").remove("client.rack");
        // These are meant for inputs, and librdkafka refuses them if they are below the output's `message.max.bytes`.
        config.remove("fetch.max.bytes").remove("receive.message.max.bytes");
        Ok(Fetcher::new(client::create(self.output, config.set("fetch.queue.backoff.ms", "2"))?))
    }

    fn end(&self, fetcher: &Fetcher) -> Result<i64, SendError> {
        let (name, timeout) = (self.writer.marker_topic.as_str(), self.request_timeout);
        let ends = client::partition_count(&fetcher.consumer, name, timeout).and_then(|_| {
            client::boundary_offsets(&fetcher.consumer, (name, &[MARKER_PARTITION]), Offset::End, timeout)
        });
        Ok(ends.map_err(|error| self.unreadable(&error))?[0])
    }

    fn last_record(&self, fetcher: &Arc<Fetcher>, end: i64) -> Result<Option<OffsetAndValue>, SendError> {
        self.scan(fetcher, end).map_err(|error| self.unreadable(&error))
    }

    /// The last record under the writer's id, before `end`. Errors about other brokers never reach this queue.
    fn scan(&self, fetcher: &Arc<Fetcher>, end: i64) -> KafkaResult<Option<OffsetAndValue>> {
        let place = (self.writer.marker_topic.as_str(), MARKER_PARTITION);
        let mut queue = RecordQueue::assign(fetcher, place, Offset::Beginning, || {})?;
        let (mut last, mut last_answer) = (None, Instant::now());
        while last_answer.elapsed() < self.request_timeout {
            let batch = queue.take();
            if batch.is_empty() {
                thread::sleep(Duration::from_millis(2));
            } else {
                last_answer = Instant::now();
            }
            for item in batch {
                match item.record() {
                    Ok(_) | Err(Code::PartitionEOF) if item.offset() >= end => return Ok(last),
                    Ok(record) if record.key == Some(self.writer.transactional_id.as_bytes()) => {
                        last = Some((record.offset, record.value.map(<[u8]>::to_vec)));
                    }
                    // A new leader may for a moment report an earlier end than the old one did.
                    Ok(_) | Err(Code::PartitionEOF) => {}
                    Err(code) => return Err(KafkaError::MessageConsumption(code)),
                }
            }
        }
        Err(KafkaError::MessageConsumption(Code::OperationTimedOut))
    }

    fn unreadable(&self, error: &KafkaError) -> SendError {
        let name = &self.writer.marker_topic;
        match client::code_of(error) {
            // The broker that was asked has not heard of a new topic yet.
            Code::UnknownTopicOrPartition => SendError::Transient(format!("`{name}` is being created")),
            code => SendError::new(code, format_args!("read the markers in `{name}`")),
        }
    }
}

type OffsetAndValue = (i64, Option<Vec<u8>>);
