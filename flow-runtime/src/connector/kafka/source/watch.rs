//! The thread that keeps an eye on a topic: its end offsets, new partitions, outages, and the group's offsets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::reader::TopicPartition;
use super::start::{Mark, Start};
use super::{Filter, Shared};
use crate::connector::kafka::client::{self, Consumer};
use crate::connector::source::Mode;
use crate::error::Error;

const TICK: Duration = Duration::from_millis(100);
/// How long a run that ends waits for the group to take its last offsets.
const FAREWELL: Duration = Duration::from_secs(2);

type Offsets = BTreeMap<i32, i64>;

pub(super) struct Watch {
    /// The thread ends when this is gone.
    commits: Option<Sender<Offsets>>,
    /// Disconnected once the thread has closed its client.
    running: Receiver<()>,
}

impl Watch {
    /// The topic has `count` partitions, of which the filter chose `partitions`.
    pub(super) fn start(
        shared: &Arc<Shared>,
        asker: Consumer,
        partitions: Vec<Arc<TopicPartition>>,
        (filter, count): (Filter, i32),
    ) -> Result<Self, Error> {
        let topic = &shared.topic;
        let watcher = Watcher {
            shared: shared.clone(),
            asker,
            partitions,
            filter,
            count,
            patience: topic.patience()?,
            ends: Period::new(topic.duration("watermark_update_period", Duration::from_secs(1))?),
            discovery: Period::new(topic.duration("update_partition_count_period", Duration::from_secs(10))?),
        };
        let ((commits, to_commit), (alive, running)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::Builder::new().name("kafka-watch".to_owned()).spawn(move || {
            watcher.run(&to_commit);
            drop(alive);
        });
        thread.map_err(|error| topic.failure(format!("cannot start a thread: {error}")))?;
        Ok(Self { commits: Some(commits), running })
    }

    pub(super) fn commit(&self, offsets: Offsets) {
        // A watcher that has ended has reported why.
        let _ = self.commits.as_ref().map(|commits| commits.send(offsets));
    }

    pub(super) fn stop(&mut self) {
        self.commits = None;
        let _ = self.running.recv_timeout(FAREWELL);
    }
}

struct Period {
    length: Duration,
    last: Instant,
}

impl Period {
    fn new(length: Duration) -> Self {
        Self { length, last: Instant::now() }
    }

    fn is_over(&self) -> bool {
        self.last.elapsed() >= self.length
    }
}

struct Watcher {
    shared: Arc<Shared>,
    asker: Consumer,
    partitions: Vec<Arc<TopicPartition>>,
    filter: Filter,
    count: i32,
    patience: Duration,
    ends: Period,
    discovery: Period,
}

impl Watcher {
    fn run(mut self, to_commit: &Receiver<Offsets>) {
        loop {
            match to_commit.recv_timeout(TICK) {
                Ok(offsets) => self.commit(to_commit.try_iter().last().unwrap_or(offsets)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if let Err(failure) = self.hear_clients() {
                return self.shared.news.tell(|news| news.failure = Some(failure));
            }
            if self.ends.is_over() || self.shared.trouble.is_raised() {
                let outcome = self.look();
                self.report(outcome.err().map(|error| client::code_of(&error)));
                self.ends.last = Instant::now();
            }
        }
    }

    /// Nothing depends on it but lag monitors, so it is neither waited for nor checked.
    fn commit(&self, offsets: Offsets) {
        let topic = &self.shared.topic;
        if topic.text("group_id").is_none() || offsets.is_empty() || self.shared.trouble.is_raised() {
            return;
        }
        let list = client::offset_list(
            &topic.name,
            offsets.into_iter().map(|(number, next)| (number, Offset::Offset(next))),
        );
        if let Err(error) = list.and_then(|list| self.asker.commit(&list, CommitMode::Async)) {
            tracing::debug!("{topic}: the group did not take its offsets: {error}");
        }
    }

    /// Serves what is not about one partition: logs and errors.
    fn hear_clients(&self) -> Result<(), Error> {
        self.asker.poll(Duration::from_millis(1));
        while let Some(event) = self.shared.fetcher.poll(Duration::from_millis(1)) {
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

    fn look(&mut self) -> KafkaResult<()> {
        if self.shared.mode == Mode::Follow && self.discovery.is_over() {
            self.discover()?;
            self.discovery.last = Instant::now();
        }
        let numbers: Vec<_> = self.partitions.iter().map(|partition| partition.number).collect();
        for (partition, latest) in self.partitions.iter().zip(self.edge(&numbers, Offset::End)?) {
            partition.note_latest(latest);
        }
        Ok(())
    }

    fn discover(&mut self) -> KafkaResult<()> {
        // Asking the fetcher also teaches it the new leaders.
        let count = client::partition_count(&self.shared.fetcher, &self.shared.topic.name, self.patience)?;
        let numbers = self.filter.select(self.count..count);
        if !numbers.is_empty() {
            client::partition_count(&self.asker, &self.shared.topic.name, self.patience)?;
        }
        let edges =
            self.edge(&numbers, Offset::Beginning)?.into_iter().zip(self.edge(&numbers, Offset::End)?);
        for (number, (earliest, latest)) in numbers.into_iter().zip(edges) {
            let start = Start { number, mark: Mark { next: earliest, end: None }, earliest, latest };
            let partition = TopicPartition::new(&self.shared, start);
            self.partitions.push(partition.clone());
            self.shared.news.tell(|news| news.added.push(partition));
        }
        self.count = self.count.max(count);
        Ok(())
    }

    fn edge(&self, numbers: &[i32], edge: Offset) -> KafkaResult<Vec<i64>> {
        client::edge_offsets(&self.asker, (&self.shared.topic.name, numbers), edge, self.patience)
    }

    /// Readers that have caught up are asked again, since a partition out of reach must not pass for idle.
    fn report(&self, outage: Option<Code>) {
        let (trouble, listener) = (&self.shared.trouble, self.shared.fetcher.context());
        let is_news = match outage {
            Some(code) => trouble.raise(&listener.complaint().unwrap_or_else(|| code.to_string())),
            None => {
                listener.forget();
                trouble.clear()
            }
        };
        if is_news {
            self.shared
                .news
                .tell(|news| news.grown.extend(self.partitions.iter().map(|partition| partition.number)));
        }
    }
}
