//! An open topic and its partitions, as its readers and its watcher share them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::error::KafkaResult;
use serde::{Deserialize, Serialize};

use super::format::RecordFormat;
use crate::connector::input::{Mode, Position};
use crate::connector::kafka::client::{self, Consumer, OutageStatus};
use crate::connector::kafka::queue::Fetcher;
use crate::connector::kafka::topic::{PARTITION_PREFIX, Topic};
use crate::error::Error;
use crate::setting::Setting;
use crate::system::lock;

/// The keys of a position under which the topic's id stands, and that of the cluster which gave it.
const TOPIC_ID: &str = "topic_id";
const CLUSTER_ID: &str = "cluster_id";

/// What a topic's readers and its watcher share.
pub(super) struct OpenTopic {
    pub topic: Topic,
    /// The cluster's id is part of each partition's, so that another cluster's offsets are never used.
    pub cluster: String,
    /// This differs from `cluster` if `cluster_name` says that another cluster's offsets hold here.
    pub cluster_id: String,
    /// The topic's id is part of each position, so that an earlier topic's offsets are never used.
    pub topic_id: Option<String>,
    /// This is the run's mode, unless the topic is declared finite.
    pub mode: Mode,
    pub request_timeout: Duration,
    pub fetcher: Arc<Fetcher>,
    pub decoder: RecordFormat,
    pub outage: OutageStatus,
    pub changes: Arc<ChangeQueue>,
}

impl OpenTopic {
    pub(super) fn partition_id(&self, number: i32) -> String {
        format!("{PARTITION_PREFIX}{}/{}/{number}", self.cluster, self.topic.name)
    }

    /// Where each of these partitions begins or ends.
    pub(super) fn boundary(
        &self,
        consumer: &Consumer,
        numbers: &[i32],
        boundary: Offset,
    ) -> KafkaResult<Vec<i64>> {
        client::boundary_offsets(consumer, (&self.topic.name, numbers), boundary, self.request_timeout)
    }

    /// A topic's copy on another cluster has another id, so only the ids of one cluster can be compared.
    pub(super) fn is_newer_than(&self, position: &Position) -> bool {
        let ids = position[TOPIC_ID].as_str().zip(self.topic_id.as_deref());
        position[CLUSTER_ID] == self.cluster_id && ids.is_some_and(|(stored, current)| stored != current)
    }
}

/// The cluster, the topic and the number in a partition's id.
pub(super) fn split_id(id: &str) -> Option<(&str, &str, i32)> {
    let mut parts = id.strip_prefix(PARTITION_PREFIX)?.rsplitn(3, '/');
    let (number, topic, cluster) = (parts.next()?, parts.next()?, parts.next()?);
    Some((cluster, topic, number.parse().ok()?))
}

/// Holds changes until the engine takes them. librdkafka calls it with locks held, so it must not call librdkafka.
pub(super) struct ChangeQueue {
    pub pending: Mutex<PendingChanges>,
    pub waker: Waker,
}

#[derive(Default)]
pub(super) struct PendingChanges {
    pub added: Vec<Arc<TopicPartition>>,
    pub grown: BTreeSet<i32>,
    pub failure: Option<Error>,
}

impl ChangeQueue {
    pub(super) fn push(&self, change: impl FnOnce(&mut PendingChanges)) {
        change(&mut lock(&self.pending));
        self.waker.wake_by_ref();
    }
}

/// Which partitions are read: half-open ranges, or all.
pub(super) struct PartitionFilter(pub Option<Vec<(i32, i32)>>);

impl PartitionFilter {
    pub(super) fn select(&self, numbers: Range<i32>) -> Vec<i32> {
        let is_in =
            |ranges: &Vec<(i32, i32)>, number| ranges.iter().any(|&(from, to)| (from..to).contains(&number));
        numbers.filter(|&number| self.0.as_ref().is_none_or(|ranges| is_in(ranges, number))).collect()
    }
}

/// A partition's position, but for the ids of its topic and cluster.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct PartitionOffsets {
    /// The next offset to read.
    pub next: i64,
    /// Where a finite run stops, however often it is restarted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<i64>,
}

impl PartitionOffsets {
    pub(super) fn read(position: &Position) -> Option<Self> {
        Self::deserialize(position).ok()
    }
}

pub(super) fn reset_help() -> String {
    format!("add {} to go on from the earliest record there is", Setting::KafkaReset)
}

#[derive(Clone)]
pub(super) struct TopicPartition {
    pub shared: Arc<OpenTopic>,
    pub number: i32,
    pub id: String,
    pub start: PartitionOffsets,
    /// Progress is counted from this offset.
    pub earliest: i64,
    /// The run stops at this offset. A run that follows the topic has none.
    pub limit: Option<i64>,
    /// The end offset that was last seen, past any open transaction.
    pub latest: Arc<AtomicI64>,
    /// Whether an open transaction hides records from a reader that has caught up.
    pub is_blocked: Arc<AtomicBool>,
}

impl TopicPartition {
    /// `held` are the offsets that the brokers hold now.
    pub(super) fn new(
        shared: &Arc<OpenTopic>,
        number: i32,
        start: PartitionOffsets,
        held: Range<i64>,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            number,
            id: shared.partition_id(number),
            start,
            earliest: held.start,
            limit: (shared.mode != Mode::Follow).then(|| start.end.unwrap_or(held.end)),
            latest: Arc::new(AtomicI64::new(held.end)),
            is_blocked: Arc::default(),
        })
    }

    pub(super) fn note_latest(&self, latest: i64) {
        if self.latest.swap(latest, Ordering::Relaxed) != latest && self.limit.is_none() {
            self.shared.changes.push(|changes| changes.grown.extend([self.number]));
        }
    }

    pub(super) fn position(&self, next: i64) -> Position {
        let mut position = serde_json::json!(PartitionOffsets { next, ..self.start });
        if let Some(id) = &self.shared.topic_id {
            position[TOPIC_ID] = id.as_str().into();
            position[CLUSTER_ID] = self.shared.cluster_id.as_str().into();
        }
        position
    }

    pub(super) fn end(&self) -> i64 {
        self.limit.unwrap_or_else(|| self.latest.load(Ordering::Relaxed))
    }

    pub(super) fn failure(&self, reason: impl std::fmt::Display) -> Error {
        Error::connector(
            &self.shared.topic,
            format!("{}, partition {}: {reason}", self.shared.topic, self.number),
        )
    }
}
