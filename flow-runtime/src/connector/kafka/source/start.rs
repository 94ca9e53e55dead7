//! Where each partition starts and ends in this run: what the checkpoint, the group and the brokers say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;

use super::topic::{OpenTopic, PartitionOffsets, TopicPartition, reset_help, split_id};
use crate::connector::input::{Mode, Position, StoredPosition};
use crate::connector::kafka::client::{self, Consumer};
use crate::connector::kafka::topic::Topic;
use crate::error::Error;
use crate::setting::Setting;

pub(super) struct StartFinder<'a> {
    shared: &'a Arc<OpenTopic>,
    stored: BTreeMap<i32, PartitionOffsets>,
}

impl<'a> StartFinder<'a> {
    /// Takes the stored positions that are this topic's, which now has `count` partitions.
    pub(super) fn new(
        shared: &'a Arc<OpenTopic>,
        resumed: &[(String, StoredPosition)],
        count: i32,
    ) -> Result<Self, Error> {
        let (topic, mut stored, mut other_cluster) = (&shared.topic, BTreeMap::new(), None);
        let (reset, mut is_remade) = (topic.options.reset, false);
        for (id, position) in resumed {
            let position = &Position::from(position.clone());
            match split_id(id).filter(|(_, name, _)| *name == topic.name) {
                Some((cluster, _, number)) if cluster == shared.cluster => {
                    let unreadable =
                        || topic.failure(format!("the stored position {position} is not an offset"));
                    stored.insert(number, PartitionOffsets::read(position).ok_or_else(unreadable)?);
                    is_remade |= shared.is_newer_than(position);
                }
                Some((cluster, ..)) => other_cluster = Some(cluster),
                None => {}
            }
        }
        if let Some(other) = other_cluster.filter(|_| stored.is_empty() && !reset) {
            return Err(topic.failure(format!(
                "the stored offsets are those of the cluster `{other}`, and this is `{}`; if they hold here too, set \
                 `cluster_name={other}`, or else {}",
                shared.cluster, reset_help()
            )));
        }
        if is_remade {
            let loss = "the topic is not the one that an earlier run read, so it was made anew";
            if !reset {
                return Err(topic.failure(format!("{loss}; {}", reset_help())));
            }
            tracing::warn!("{topic}: {loss}; going on from its earliest records");
            stored.clear();
        }
        if let Some((number, _)) = stored.range(count..).next().filter(|_| !reset) {
            return Err(topic.failure(format!(
                "an earlier run read partition {number}, which is gone, so the topic was made anew; {}",
                reset_help()
            )));
        }
        Ok(Self { shared, stored })
    }

    pub(super) fn find(
        &self,
        metadata_client: &Consumer,
        numbers: &[i32],
    ) -> Result<Vec<Arc<TopicPartition>>, Error> {
        let OpenTopic { topic, request_timeout, .. } = &**self.shared;
        let boundary = |client: &Consumer, boundary| {
            retry(topic, client, "its offsets", || self.shared.boundary(client, numbers, boundary))
        };
        // Only the metadata client sees past open transactions. It is asked first, so that new records do not pass for one.
        let (earliest, written) =
            (boundary(metadata_client, Offset::Beginning)?, boundary(metadata_client, Offset::End)?);
        let latest = match self.shared.mode {
            Mode::Follow => written.clone(),
            _ => boundary(&self.shared.fetcher.consumer, Offset::End)?,
        };
        let hidden: i64 =
            written.iter().zip(&latest).map(|(written, latest)| (written - latest).max(0)).sum();
        if hidden > 0 {
            tracing::warn!(
                "{topic}: this run ends before an open transaction, and leaves up to {hidden} records unread"
            );
        }

        let adopts = topic.flag("use_consumer_group_offset")?.unwrap_or(topic.declared);
        let mut of_group = vec![None; numbers.len()];
        if adopts && topic.text("group_id").is_some() && !numbers.is_empty() {
            of_group = retry(topic, metadata_client, "the group's offsets", || {
                let request =
                    client::offset_list(&topic.name, numbers.iter().map(|&it| (it, Offset::Invalid)))?;
                let committed = metadata_client.committed_offsets(request, *request_timeout)?;
                client::offsets_in(&committed, &topic.name, numbers)
            })?;
        }
        let start =
            |index: usize| self.start(numbers[index], earliest[index], latest[index], of_group[index]);
        let partitions: Vec<_> = (0..numbers.len()).map(start).collect::<Result<_, _>>()?;
        if partitions.iter().zip(latest).any(|(it, latest)| it.start.end.is_some_and(|end| end < latest)) {
            tracing::warn!(
                "{topic} has grown since this state directory's first run, whose end still holds; to take in records \
                 over time, use {} or {}",
                Setting::Follow,
                Setting::KeepOpen
            );
        }
        Ok(partitions)
    }

    fn start(
        &self,
        number: i32,
        earliest: i64,
        latest: i64,
        of_group: Option<i64>,
    ) -> Result<Arc<TopicPartition>, Error> {
        let (topic, stored) = (&self.shared.topic, self.stored.get(&number));
        let mut next = stored.map_or(earliest, |offsets| offsets.next);
        if let Some(ahead) = of_group.filter(|&offset| offset > next && offset <= latest) {
            tracing::warn!(
                "{topic}, partition {number}: starting at the group's offset {ahead}, not at {next}"
            );
            next = ahead;
        }
        let mut end = match (stored, self.stored.values().any(|offsets| offsets.end.is_some())) {
            (Some(offsets), _) => offsets.end.unwrap_or(latest),
            // The partition was added after a finite run first started.
            (None, true) => next,
            (None, false) => latest,
        };
        let is_finite = self.shared.mode == Mode::Finite;
        let loss = if is_finite && next >= end && next <= latest {
            None
        } else if next < earliest {
            Some(format!("offsets {next} to {} were deleted before they were read", earliest - 1))
        } else {
            let stored = if is_finite { next.max(end) } else { next };
            (stored > latest).then(|| {
                format!("it ends at {latest}, before the stored offset {stored}, so it was cut or made anew")
            })
        };
        match loss {
            Some(loss) if topic.options.reset => {
                tracing::warn!("{topic}, partition {number}: {loss}; going on from {earliest}");
                (next, end) = (earliest, end.min(latest));
            }
            Some(loss) => {
                return Err(Error::Failed(format!("{topic}, partition {number}: {loss}; {}", reset_help())));
            }
            None => {}
        }
        let start = PartitionOffsets { next, end: is_finite.then_some(end) };
        Ok(TopicPartition::new(self.shared, number, start, earliest..latest))
    }
}

/// Retries transient errors, such as a leader election, until the request timeout has passed.
pub(super) fn retry<T>(
    topic: &Topic,
    consumer: &Consumer,
    subject: &str,
    ask: impl Fn() -> KafkaResult<T>,
) -> Result<T, Error> {
    let deadline = Instant::now() + topic.request_timeout()?;
    loop {
        match ask().map_err(|error| client::code_of(&error)) {
            Ok(answer) => return Ok(answer),
            Err(code) if client::is_transient(code) && Instant::now() < deadline => {
                thread::sleep(Duration::from_millis(100));
            }
            Err(code) => {
                // A broker that advertises an address out of reach shows only here.
                consumer.poll(Duration::from_millis(20));
                let reason = consumer.context().last_error().unwrap_or_else(|| client::explain(code));
                return Err(topic.failure(format!("cannot learn {subject}: {reason}")));
            }
        }
    }
}
