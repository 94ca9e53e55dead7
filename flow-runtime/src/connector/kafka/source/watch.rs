//! The thread that polls a topic for its end offsets, new partitions, outages, and the group's offsets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::topic::{OpenTopic, PartitionFilter, PartitionOffsets, TopicPartition, reset_help};
use crate::connector::input::Mode;
use crate::connector::kafka::admin;
use crate::connector::kafka::client::{self, Consumer};
use crate::error::Error;
use crate::system::spawn;

const TICK: Duration = Duration::from_millis(100);
/// How long a run that ends waits for the group to take its last offsets.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// A topic that is unknown for less time than this may only be news to the broker that was asked.
const DELETED_AFTER: Duration = Duration::from_secs(5);

type GroupOffsets = BTreeMap<i32, i64>;

pub(super) struct WatcherHandle {
    /// The thread ends when this sender is dropped.
    commits: Option<Sender<GroupOffsets>>,
    /// This channel disconnects once the thread has closed its client.
    running: Receiver<()>,
}

impl WatcherHandle {
    /// The topic has `count` partitions, of which the filter chose `partitions`.
    pub(super) fn start(
        shared: &Arc<OpenTopic>,
        metadata_client: Consumer,
        partitions: Vec<Arc<TopicPartition>>,
        (filter, count): (PartitionFilter, i32),
    ) -> Result<Self, Error> {
        let topic = &shared.topic;
        let watcher = TopicWatcher {
            shared: shared.clone(),
            metadata_client,
            partitions,
            filter,
            count,
            unknown_since: None,
            ends: PollInterval::new(topic.duration("watermark_update_period", Duration::from_secs(1))?),
            discovery: PollInterval::new(
                topic.duration("update_partition_count_period", Duration::from_secs(10))?,
            ),
        };
        let ((commits, to_commit), (alive, running)) = (mpsc::channel(), mpsc::channel());
        let thread = spawn("kafka-watch", move || {
            watcher.run(&to_commit);
            drop(alive);
        });
        thread.map_err(|error| topic.failure(error))?;
        Ok(Self { commits: Some(commits), running })
    }

    pub(super) fn commit(&self, offsets: GroupOffsets) {
        // A watcher that has ended has reported why.
        let _ = self.commits.as_ref().map(|commits| commits.send(offsets));
    }

    pub(super) fn stop(&mut self) {
        self.commits = None;
        let _ = self.running.recv_timeout(STOP_TIMEOUT);
    }
}

struct PollInterval {
    length: Duration,
    last: Instant,
}

impl PollInterval {
    fn new(length: Duration) -> Self {
        Self { length, last: Instant::now() }
    }

    fn is_over(&self) -> bool {
        self.last.elapsed() >= self.length
    }
}

struct TopicWatcher {
    shared: Arc<OpenTopic>,
    metadata_client: Consumer,
    partitions: Vec<Arc<TopicPartition>>,
    filter: PartitionFilter,
    count: i32,
    unknown_since: Option<Instant>,
    ends: PollInterval,
    discovery: PollInterval,
}

impl TopicWatcher {
    fn run(mut self, to_commit: &Receiver<GroupOffsets>) {
        loop {
            match to_commit.recv_timeout(TICK) {
                Ok(offsets) => self.commit(to_commit.try_iter().last().unwrap_or(offsets)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if let Err(failure) = self.poll_clients().and_then(|()| self.check_topic()) {
                return self.shared.changes.push(|changes| changes.failure = Some(failure));
            }
        }
    }

    fn check_topic(&mut self) -> Result<(), Error> {
        if !self.ends.is_over() && !self.shared.outage.is_raised() {
            return Ok(());
        }
        let outcome = self.refresh().map_err(|error| client::code_of(&error));
        self.ends.last = Instant::now();
        self.unknown_since = (outcome == Err(Code::UnknownTopicOrPartition))
            .then(|| self.unknown_since.unwrap_or_else(Instant::now));
        if outcome == Ok(false) || self.unknown_since.is_some_and(|since| since.elapsed() > DELETED_AFTER) {
            let loss = "the topic was deleted, cut or made anew while it was read";
            return Err(self.shared.topic.failure(format!("{loss}; {}", reset_help())));
        }
        self.report(outcome.err());
        Ok(())
    }

    /// Only lag monitors depend on the group's offsets, so the commit is neither waited for nor checked.
    fn commit(&self, offsets: GroupOffsets) {
        let topic = &self.shared.topic;
        if topic.text("group_id").is_none() || offsets.is_empty() || self.shared.outage.is_raised() {
            return;
        }
        let list = client::offset_list(
            &topic.name,
            offsets.into_iter().map(|(number, next)| (number, Offset::Offset(next))),
        );
        if let Err(error) = list.and_then(|list| self.metadata_client.commit(&list, CommitMode::Async)) {
            tracing::debug!("{topic}: the group did not take its offsets: {error}");
        }
    }

    /// Takes the logs and errors that are not about one partition.
    fn poll_clients(&self) -> Result<(), Error> {
        self.metadata_client.poll(Duration::from_millis(1));
        while let Some(event) = self.shared.fetcher.consumer.poll(Duration::from_millis(1)) {
            match event {
                Err(KafkaError::MessageConsumption(Code::AllBrokersDown)) => {
                    self.report(Some(Code::AllBrokersDown))
                }
                Err(KafkaError::MessageConsumptionFatal(code)) => {
                    return Err(self.shared.topic.failure(code));
                }
                Err(_) => {}
                Ok(_) => {
                    return Err(self.shared.topic.failure("a record arrived outside its partition's queue"));
                }
            }
        }
        Ok(())
    }

    /// Returns whether this is still the log that the run started on. librdkafka would read on in another.
    fn refresh(&mut self) -> KafkaResult<bool> {
        let id =
            admin::topic_id(&self.metadata_client, &self.shared.topic.name, self.shared.request_timeout)?;
        if id.zip(self.shared.topic_id.as_ref()).is_some_and(|(current, first)| current != *first) {
            return Ok(false);
        }
        if self.shared.mode == Mode::Follow && self.discovery.is_over() {
            self.discover()?;
            self.discovery.last = Instant::now();
        }
        let numbers: Vec<_> = self.partitions.iter().map(|partition| partition.number).collect();
        let ends = self.shared.boundary(&self.metadata_client, &numbers, Offset::End)?;
        for (partition, latest) in self.partitions.iter().zip(ends) {
            if partition.limit.is_some_and(|limit| latest < limit) {
                return Ok(false);
            }
            partition.note_latest(latest);
        }
        Ok(true)
    }

    fn discover(&mut self) -> KafkaResult<()> {
        let OpenTopic { topic, fetcher, request_timeout, .. } = &*self.shared;
        // Asking the fetcher also teaches it the new leaders.
        let count = client::partition_count(&fetcher.consumer, &topic.name, *request_timeout)?;
        let numbers = self.filter.select(self.count..count);
        if !numbers.is_empty() {
            client::partition_count(&self.metadata_client, &topic.name, *request_timeout)?;
        }
        let earliest = self.shared.boundary(&self.metadata_client, &numbers, Offset::Beginning)?;
        let latest = self.shared.boundary(&self.metadata_client, &numbers, Offset::End)?;
        for ((number, earliest), latest) in numbers.into_iter().zip(earliest).zip(latest) {
            let start = PartitionOffsets { next: earliest, end: None };
            let partition = TopicPartition::new(&self.shared, number, start, earliest..latest);
            self.partitions.push(partition.clone());
            self.shared.changes.push(|changes| changes.added.push(partition));
        }
        self.count = self.count.max(count);
        Ok(())
    }

    /// Readers that have caught up are asked again, since a partition out of reach must not pass for idle.
    fn report(&self, error: Option<Code>) {
        let (outage, errors) = (&self.shared.outage, self.shared.fetcher.consumer.context());
        let has_changed = match error {
            Some(code) => outage.raise(&errors.last_error().unwrap_or_else(|| code.to_string())),
            None => {
                errors.clear_error();
                outage.clear()
            }
        };
        if has_changed {
            self.shared.changes.push(|changes| {
                changes.grown.extend(self.partitions.iter().map(|partition| partition.number))
            });
        }
    }
}
