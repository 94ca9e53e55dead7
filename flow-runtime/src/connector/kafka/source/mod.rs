//! A topic as a source.
//!
//! Each partition has its own bounded queue in librdkafka, so one that the engine does not read stops being
//! fetched. Offsets live in checkpoints; a consumer group is only told about them.

#[cfg(feature = "avro")]
mod avro;
mod decode;
mod format;
mod reader;
mod start;
mod topic;
mod watch;

use std::mem;
use std::sync::{Arc, Mutex};

use rdkafka::consumer::Consumer as _;

use self::format::RecordFormat;
use self::start::StartFinder;
use self::topic::{ChangeQueue, OpenTopic, PartitionFilter, PartitionOffsets, PendingChanges, split_id};
use self::watch::WatcherHandle;
use super::admin;
use super::client::{self, Consumer, NO_GROUP, OutageStatus};
use super::queue::Fetcher;
use super::settings::ClientProperties;
use crate::connector::input::{Change, InputConnector, InputContext, Mode, Position};
use crate::connector::kafka::topic::Topic;
use crate::error::Error;
use crate::system::lock;

struct KafkaSource {
    shared: Arc<OpenTopic>,
    watch: WatcherHandle,
}

pub(crate) fn open_source(topic: &Topic, context: &InputContext) -> Result<Box<dyn InputConnector>, Error> {
    open(topic, context, client::first_contact)
}

/// `count` makes the first contact and says how many partitions there are.
pub(super) fn open(
    topic: &Topic,
    context: &InputContext,
    count: impl FnOnce(&Consumer, &Topic) -> Result<i32, Error>,
) -> Result<Box<dyn InputConnector>, Error> {
    let mut properties = ClientProperties::new(topic)?;
    let mode = if topic.flag("finite")? == Some(true) { Mode::Finite } else { context.mode };
    let filter =
        PartitionFilter(topic.value("partition_filter", "half-open ranges, such as [[0;4];[8;12]]")?);
    let buffer = topic.value("max_buffer_bytes", "a number of bytes")?.unwrap_or(64 << 20);
    let decoder = RecordFormat::new(topic, context)?;

    // Metadata has a client of its own, so it does not queue behind fetches, and readers never wait for a commit.
    let mut config = client::consumer_config(&properties, &[]);
    config.set("isolation.level", "read_uncommitted");
    let metadata_client: Consumer =
        client::create(topic, config.set("group.id", topic.text("group_id").unwrap_or(NO_GROUP)))?;
    let count = count(&metadata_client, topic)?;
    client::verify_checksums(&metadata_client, &mut properties);
    let numbers = filter.select(0..count);
    if numbers.is_empty() && mode != Mode::Follow {
        return Err(
            topic.usage_error(format!("`partition_filter` selects none of the topic's {count} partitions"))
        );
    }
    let request_timeout = topic.request_timeout()?;
    let reported = metadata_client.client().fetch_cluster_id(request_timeout).filter(|id| !id.is_empty());
    let cluster_id = reported.unwrap_or_else(|| topic.servers.clone());
    let ask_id = || admin::topic_id(&metadata_client, &topic.name, request_timeout);
    let shared = Arc::new(OpenTopic {
        topic: topic.clone(),
        cluster: topic.text("cluster_name").unwrap_or(&cluster_id).to_owned(),
        cluster_id,
        topic_id: start::retry(topic, &metadata_client, "its id", ask_id)?,
        mode,
        request_timeout,
        fetcher: Fetcher::new(fetcher(topic, &properties, buffer / numbers.len().max(1), mode)?),
        decoder,
        outage: OutageStatus::new(topic),
        changes: Arc::new(ChangeQueue { pending: Mutex::default(), waker: context.waker.clone() }),
    });

    let partitions = StartFinder::new(&shared, &context.resumed, count)?.find(&metadata_client, &numbers)?;
    let watch = WatcherHandle::start(&shared, metadata_client, partitions.clone(), (filter, count))?;
    if !context.resumed.is_empty() {
        // The last run may have died between its checkpoint and telling the group.
        watch.commit(partitions.iter().map(|it| (it.number, it.start.next)).collect());
    }
    // These go first, since the watcher may already have found newer partitions.
    lock(&shared.changes.pending).added.splice(..0, partitions);
    Ok(Box::new(KafkaSource { shared, watch }))
}

/// The client that reads, keeping about `share` bytes of each partition at hand.
fn fetcher(
    topic: &Topic,
    properties: &ClientProperties,
    share: usize,
    mode: Mode,
) -> Result<Consumer, Error> {
    /// Roughly what librdkafka spends on a queued record besides its bytes.
    const RECORD_OVERHEAD: usize = 512;
    /// About two fetches of small records. Only one is ever under way, so more would just be cold when they are read.
    const MOST_RECORDS: usize = 20_000;
    let share = share.clamp(64 << 10, 1 << 30);
    let (records, fetched) =
        ((share / RECORD_OVERHEAD).min(MOST_RECORDS).to_string(), (share / 4).min(1 << 20).to_string());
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
    if ["fetch.max.bytes", "receive.message.max.bytes"].iter().all(|key| properties.get(key).is_none()) {
        // By default, one partition's share would limit a whole request, which is for all partitions of a broker.
        config.set(
            "fetch.max.bytes",
            properties.number("message.max.bytes").unwrap_or(0).max(50 << 20).to_string(),
        );
    }
    if mode != Mode::Follow {
        // A replica may lag behind the end that the leader has reported.
        config.remove("client.rack");
    }
    client::create(topic, &config)
}

impl InputConnector for KafkaSource {
    fn changes(&mut self) -> Result<Vec<Change>, Error> {
        let PendingChanges { added, grown, failure } = mem::take(&mut *lock(&self.shared.changes.pending));
        let added = added.into_iter().map(|partition| Change::Added(partition));
        let grown = grown.into_iter().map(|number| Change::Grew(self.shared.partition_id(number)));
        failure.map_or_else(|| Ok(added.chain(grown).collect()), Err)
    }

    fn committed(&mut self, positions: &[(String, Position)]) {
        let own = positions.iter().filter_map(|(id, position)| {
            let (cluster, topic, number) = split_id(id)?;
            let is_own = cluster == self.shared.cluster && topic == self.shared.topic.name;
            Some((number, PartitionOffsets::read(position).filter(|_| is_own)?.next))
        });
        self.watch.commit(own.collect());
    }

    fn status(&self) -> Option<String> {
        self.shared.outage.status().or_else(|| self.shared.decoder.status())
    }
}

impl Drop for KafkaSource {
    fn drop(&mut self) {
        self.watch.stop();
        // Pending partitions refer to the topic that holds them, and that cycle would leak.
        let _pending = mem::take(&mut *lock(&self.shared.changes.pending));
    }
}
