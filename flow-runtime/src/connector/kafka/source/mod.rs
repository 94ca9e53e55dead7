//! A topic as a source.
//!
//! Each partition has its own bounded queue in librdkafka, so one that the engine does not read stops being
//! fetched. Offsets live in checkpoints; a consumer group is only told about them.

mod decode;
mod queue;
mod reader;
mod start;
mod watch;

use std::collections::BTreeSet;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use rdkafka::consumer::Consumer as _;

use self::decode::Decoder;
use self::reader::TopicPartition;
use self::start::{Mark, Starts};
use self::watch::Watch;
use super::client::{self, Consumer, NO_GROUP, Trouble, lock};
use super::settings::Properties;
use super::{PARTITION_PREFIX, Topic};
use crate::connector::source::{Change, Mode, Position, Source, SourceContext};
use crate::error::Error;

/// What a topic's readers and its watcher share.
struct Shared {
    topic: Topic,
    /// Tells this cluster's offsets from another's.
    cluster: String,
    /// The run's, unless the topic is declared finite.
    mode: Mode,
    fetcher: Arc<Consumer>,
    decoder: Decoder,
    trouble: Trouble,
    news: Arc<News>,
}

impl Shared {
    fn partition_id(&self, number: i32) -> String {
        format!("{PARTITION_PREFIX}{}/{}/{number}", self.cluster, self.topic.name)
    }
}

/// The cluster, the topic and the number in a partition's id.
fn split_id(id: &str) -> Option<(&str, &str, i32)> {
    let mut parts = id.strip_prefix(PARTITION_PREFIX)?.rsplitn(3, '/');
    let (number, topic, cluster) = (parts.next()?, parts.next()?, parts.next()?);
    Some((cluster, topic, number.parse().ok()?))
}

/// What the engine has not heard yet. librdkafka calls in with its locks held, so nothing here calls it back.
struct News {
    unheard: Mutex<Unheard>,
    waker: Waker,
}

#[derive(Default)]
struct Unheard {
    added: Vec<Arc<TopicPartition>>,
    grown: BTreeSet<i32>,
    failure: Option<Error>,
}

impl News {
    fn tell(&self, change: impl FnOnce(&mut Unheard)) {
        change(&mut lock(&self.unheard));
        self.waker.wake_by_ref();
    }
}

/// Which partitions are read: half-open ranges, or all.
struct Filter(Option<Vec<(i32, i32)>>);

impl Filter {
    fn select(&self, numbers: std::ops::Range<i32>) -> Vec<i32> {
        let is_in =
            |ranges: &Vec<(i32, i32)>, number| ranges.iter().any(|&(from, to)| (from..to).contains(&number));
        numbers.filter(|&number| self.0.as_ref().is_none_or(|ranges| is_in(ranges, number))).collect()
    }
}

struct KafkaSource {
    shared: Arc<Shared>,
    watch: Watch,
}

pub(crate) fn open_source(topic: &Topic, context: &SourceContext) -> Result<Box<dyn Source>, Error> {
    open(topic, context, client::first_contact)
}

/// `count` makes the first contact and says how many partitions there are.
pub(super) fn open(
    topic: &Topic,
    context: &SourceContext,
    count: impl FnOnce(&Consumer, &Topic) -> Result<i32, Error>,
) -> Result<Box<dyn Source>, Error> {
    let properties = Properties::new(topic)?;
    let mode = if topic.flag("finite")? == Some(true) { Mode::Finite } else { context.mode };
    let filter = Filter(topic.value("partition_filter", "half-open ranges, such as [[0;4];[8;12]]")?);
    let buffer = topic.value("max_buffer_bytes", "a number of bytes")?.unwrap_or(64 << 20);
    let decoder = Decoder::new(topic, context)?;

    // Questions have a client of their own: they do not queue behind fetches, and readers never wait for a commit.
    let mut config = client::consumer_config(&properties, &[]);
    let asker: Consumer =
        client::create(topic, config.set("group.id", topic.text("group_id").unwrap_or(NO_GROUP)))?;
    let count = count(&asker, topic)?;
    let numbers = filter.select(0..count);
    if numbers.is_empty() && mode != Mode::Follow {
        return Err(
            topic.mistake(format!("`partition_filter` selects none of the topic's {count} partitions"))
        );
    }
    let patience = topic.patience()?;
    let reported = || asker.client().fetch_cluster_id(patience).filter(|id| !id.is_empty());
    let cluster = topic.text("cluster_name").map(str::to_owned).or_else(reported);
    let shared = Arc::new(Shared {
        topic: topic.clone(),
        cluster: cluster.unwrap_or_else(|| topic.servers.clone()),
        mode,
        fetcher: Arc::new(fetcher(topic, &properties, buffer / numbers.len().max(1), mode)?),
        decoder,
        trouble: Trouble::new(topic),
        news: Arc::new(News { unheard: Mutex::default(), waker: context.waker.clone() }),
    });

    let starts = Starts::new(&shared, &context.resumed, count)?.find(&asker, &numbers)?;
    let offsets = starts.iter().map(|start| (start.number, start.mark.next)).collect();
    let partitions: Vec<_> = starts.into_iter().map(|start| TopicPartition::new(&shared, start)).collect();
    let watch = Watch::start(&shared, asker, partitions.clone(), (filter, count))?;
    if !context.resumed.is_empty() {
        // The last run may have died between its checkpoint and telling the group.
        watch.commit(offsets);
    }
    // The watcher may already have found later ones.
    lock(&shared.news.unheard).added.splice(..0, partitions);
    Ok(Box::new(KafkaSource { shared, watch }))
}

/// The client that reads, keeping about `share` bytes of each partition at hand.
fn fetcher(topic: &Topic, properties: &Properties, share: usize, mode: Mode) -> Result<Consumer, Error> {
    /// Roughly what librdkafka spends on a queued record besides its bytes.
    const RECORD_OVERHEAD: usize = 512;
    let share = share.clamp(64 << 10, 1 << 30);
    let (records, fetched) = ((share / RECORD_OVERHEAD).to_string(), (share / 4).min(1 << 20).to_string());
    let defaults = [
        ("queued.min.messages", records.as_str()),
        ("max.partition.fetch.bytes", &fetched),
        // The default leaves a partition whose queue was full unfetched for a second.
        ("fetch.queue.backoff.ms", "2"),
        // A fetch that waits for an idle partition holds up the broker's busy ones.
        ("fetch.wait.max.ms", if mode == Mode::Follow { "100" } else { "5" }),
    ];
    let mut config = client::consumer_config(properties, &defaults);
    config.set("queued.max.messages.kbytes", (share >> 10).to_string());
    if mode != Mode::Follow {
        // A replica may report its end before the leader's, and the rest would go unread.
        config.remove("client.rack");
    }
    client::create(topic, &config)
}

impl Source for KafkaSource {
    fn changes(&mut self) -> Result<Vec<Change>, Error> {
        let Unheard { added, grown, failure } = mem::take(&mut *lock(&self.shared.news.unheard));
        let added = added.into_iter().map(|partition| Change::Added(partition));
        let grown = grown.into_iter().map(|number| Change::Grew(self.shared.partition_id(number)));
        failure.map_or_else(|| Ok(added.chain(grown).collect()), Err)
    }

    fn committed(&mut self, positions: &[(String, Position)]) {
        let own = positions.iter().filter_map(|(id, position)| {
            let (cluster, topic, number) = split_id(id)?;
            let is_own = cluster == self.shared.cluster && topic == self.shared.topic.name;
            Some((number, Mark::read(position).filter(|_| is_own)?.next))
        });
        self.watch.commit(own.collect());
    }

    fn status(&self) -> Option<String> {
        self.shared.trouble.status()
    }
}

impl Drop for KafkaSource {
    fn drop(&mut self) {
        self.watch.stop();
        // These point back at what holds them.
        let _unheard = mem::take(&mut *lock(&self.shared.news.unheard));
    }
}
