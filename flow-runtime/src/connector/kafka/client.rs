//! What sources and sinks share: making a client, the first contact, and telling outages from mistakes.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::settings::{ClientProperties, describe_refusal};
use super::topic::Topic;
use crate::error::Error;
use crate::system::lock;

pub(super) type Consumer = BaseConsumer<ErrorRecorder>;

/// librdkafka assigns partitions only to a consumer that has a group. This one is never joined or written.
pub(super) const NO_GROUP: &str = "flow-no-group";

/// Keeps librdkafka's last error, which says more than the timeout that follows from it.
#[derive(Default)]
pub(super) struct ErrorRecorder(Mutex<Option<(Code, String)>>);

impl ErrorRecorder {
    pub(super) fn last_error(&self) -> Option<String> {
        lock(&self.0).as_ref().map(|(_, reason)| reason.clone())
    }

    pub(super) fn clear_error(&self) {
        lock(&self.0).take();
    }

    /// Gives the last error if it is about logging in, which trying again will not mend.
    fn login_error(&self) -> Option<String> {
        let last_error = lock(&self.0).clone()?;
        matches!(last_error.0, Code::Authentication | Code::SSL).then_some(last_error.1)
    }
}

impl ClientContext for ErrorRecorder {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", "{facility} {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", "{error}: {reason}");
        // These come after the cause, or say nothing about the brokers.
        let code = code_of(&error);
        if !matches!(code, Code::AllBrokersDown | Code::PartitionEOF | Code::GroupAuthorizationFailed) {
            *lock(&self.0) = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for ErrorRecorder {}

pub(super) fn create<Context, Created>(topic: &Topic, config: &ClientConfig) -> Result<Created, Error>
where
    Context: ClientContext + Default,
    Created: FromClientConfigAndContext<Context>,
{
    // Started by librdkafka, OpenSSL would free its state at exit, under the threads of any client that is still open.
    // Started by this call, it leaves that to the operating system.
    #[cfg(feature = "kafka-tls")]
    openssl_sys::init();
    config.create_with_context(Context::default()).map_err(|error| topic.usage_error(describe_refusal(error)))
}

/// A consumer that reads only what it is told to, from where it is told to.
pub(super) fn consumer_config(properties: &ClientProperties, defaults: &[(&str, &str)]) -> ClientConfig {
    let fixed = [
        ("group.id", NO_GROUP),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "true"),
        ("auto.offset.reset", "error"),
    ];
    properties.config(defaults, &fixed)
}

/// Waits for the brokers' first answer, and returns how many partitions the topic has.
pub(super) fn first_contact(consumer: &Consumer, topic: &Topic) -> Result<i32, Error> {
    let request_timeout = topic.request_timeout()?;
    let (started, mut timeout) = (Instant::now(), Duration::from_millis(250));
    loop {
        let code = match partition_count(consumer, &topic.name, timeout) {
            Ok(count) => return Ok(count),
            Err(error) => code_of(&error),
        };
        consumer.poll(Duration::from_millis(20));
        while consumer.poll(Duration::ZERO).is_some() {}
        if let Some(reason) = consumer.context().login_error() {
            return Err(
                topic.failure(format!("cannot log in; check the user, password and certificates: {reason}"))
            );
        }
        if code == Code::UnknownTopicOrPartition {
            return Err(no_such_topic(consumer, topic, request_timeout));
        }
        if !is_transient(code) {
            return Err(topic.failure(format!(
                "the brokers refuse the topic `{}`: {}",
                topic.name,
                explain(code)
            )));
        }
        if started.elapsed() >= request_timeout {
            let reason = consumer.context().last_error().unwrap_or_else(|| code.to_string());
            return Err(topic.failure(format!(
                "no broker at {} answered within {request_timeout:?}; check the address and `security_protocol`: {reason}",
                topic.servers
            )));
        }
        timeout = (timeout * 2).min(request_timeout.saturating_sub(started.elapsed()));
    }
}

/// Has consumers verify checksums, as Java's do. librdkafka's mock cluster, which people test their pipelines on,
/// gives its transaction markers none.
pub(super) fn verify_checksums(contacted: &Consumer, properties: &mut ClientProperties) {
    let cluster = contacted.client().fetch_cluster_id(Duration::ZERO).unwrap_or_default();
    properties.set_default("check.crcs", !cluster.starts_with("mockCluster"));
}

fn no_such_topic(consumer: &Consumer, topic: &Topic, request_timeout: Duration) -> Error {
    let all = consumer.fetch_metadata(None, request_timeout).ok();
    let names: Vec<_> = all.iter().flat_map(|all| all.topics()).map(|other| other.name()).collect();
    let hint = flow_core::names::nearest(&topic.name, &names).filter(|near| *near != topic.name);
    let hint = hint.map_or_else(|| "create it first".to_owned(), |near| format!("did you mean `{near}`?"));
    topic.failure(format!("there is no topic `{}`; {hint}", topic.name))
}

pub(super) struct TopicLayout {
    pub partitions: i32,
    pub replicas: usize,
    /// A broker that leads one of the partitions, and so knows the topic.
    pub leader: Option<i32>,
}

pub(super) fn layout(
    client: &Client<impl ClientContext>,
    topic: &str,
    timeout: Duration,
) -> KafkaResult<TopicLayout> {
    let metadata = client.fetch_metadata(Some(topic), timeout)?;
    let found = metadata.topics().iter().find(|found| found.name() == topic);
    match found.map(|found| (found.error(), found.partitions())) {
        Some((Some(error), _)) => Err(KafkaError::MetadataFetch(error.into())),
        Some((None, partitions @ [_, ..])) => Ok(TopicLayout {
            partitions: partitions.len() as i32,
            // A partition that is being moved lists both its old replicas and its new ones.
            replicas: partitions.iter().map(|partition| partition.replicas().len()).min().unwrap_or(1),
            leader: partitions.iter().map(|partition| partition.leader()).find(|&leader| leader >= 0),
        }),
        _ => Err(KafkaError::MetadataFetch(Code::LeaderNotAvailable)),
    }
}

pub(super) fn partition_count(consumer: &Consumer, topic: &str, timeout: Duration) -> KafkaResult<i32> {
    layout(consumer.client(), topic, timeout).map(|layout| layout.partitions)
}

/// Where each partition begins or ends, in one request to each broker. For a consumer that reads only what is
/// committed, an open transaction hides what follows it.
pub(super) fn boundary_offsets(
    consumer: &Consumer,
    (topic, partitions): (&str, &[i32]),
    boundary: Offset,
    timeout: Duration,
) -> KafkaResult<Vec<i64>> {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    // The protocol asks for the beginning and the end by two special timestamps.
    let request = offset_list(topic, partitions.iter().map(|&partition| (partition, boundary)))?;
    let response = offsets_in(&consumer.offsets_for_times(request, timeout)?, topic, partitions)?;
    response.into_iter().collect::<Option<_>>().ok_or(KafkaError::OffsetFetch(Code::OffsetNotAvailable))
}

pub(super) fn offset_list(
    topic: &str,
    offsets: impl IntoIterator<Item = (i32, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    offsets
        .into_iter()
        .try_for_each(|(partition, offset)| list.add_partition(topic, partition).set_offset(offset))?;
    Ok(list)
}

pub(super) fn offsets_in(
    list: &TopicPartitionList,
    topic: &str,
    partitions: &[i32],
) -> KafkaResult<Vec<Option<i64>>> {
    let offset_of = |&partition: &i32| {
        let Some(found) = list.find_partition(topic, partition) else { return Ok(None) };
        found.error().map(|()| if let Offset::Offset(offset) = found.offset() { Some(offset) } else { None })
    };
    partitions.iter().map(offset_of).collect()
}

pub(super) fn code_of(error: &KafkaError) -> Code {
    match error {
        KafkaError::PartitionEOF(_) => Code::PartitionEOF,
        error => error.rdkafka_error_code().unwrap_or(Code::Fail),
    }
}

/// The error, with its remedy where the code alone tells it.
pub(super) fn explain(code: Code) -> String {
    let help = match code {
        Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
            "; this user needs the ACL for that"
        }
        Code::TransactionalIdAuthorizationFailed => {
            "; this user needs the ACL Write on that id, or another `transactional_id_prefix`"
        }
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            "; raise the property `message.max.bytes`, and the topic's `max.message.bytes`"
        }
        Code::InvalidRecord => "; a compacted topic takes only records with a key",
        Code::InvalidTimestamp => "; see the topic's `message.timestamp.after.max.ms`, and its `before` too",
        Code::InvalidTransactionTimeout => "; lower `transaction_timeout`",
        _ => "",
    };
    format!("{code}{help}")
}

/// Whether an outage, an election or a restart can cause it, so that it is worth waiting out.
pub(super) fn is_transient(code: Code) -> bool {
    matches!(
        code,
        Code::AllBrokersDown
            | Code::BrokerNotAvailable
            | Code::BrokerTransportFailure
            | Code::ConcurrentTransactions
            | Code::CoordinatorLoadInProgress
            | Code::CoordinatorNotAvailable
            | Code::DestroyBroker
            | Code::FencedLeaderEpoch
            | Code::InconsistentTopicId
            | Code::KafkaStorageError
            | Code::LeaderNotAvailable
            | Code::MessageTimedOut
            | Code::NetworkException
            | Code::NotController
            | Code::NotCoordinator
            | Code::NotEnoughReplicas
            | Code::NotEnoughReplicasAfterAppend
            | Code::NotLeaderForPartition
            | Code::OffsetNotAvailable
            | Code::OperationTimedOut
            | Code::Outdated
            | Code::ReplicaNotAvailable
            | Code::RequestTimedOut
            | Code::Resolve
            | Code::Retry
            | Code::TimedOutQueue
            | Code::UnknownLeaderEpoch
            | Code::UnknownPartition
            | Code::WaitCache
            | Code::WaitingForCoordinator
    )
}

/// An outage that is being waited out.
pub(super) struct OutageStatus {
    place: String,
    is_logged: bool,
    /// The reason is kept with the time at which it was given.
    reason: Mutex<Option<(String, Instant)>>,
}

impl OutageStatus {
    /// A reason is kept this long, since it varies between attempts and each change of status is logged.
    const REASON_LIFETIME: Duration = Duration::from_secs(60);

    pub(super) fn new(topic: &Topic) -> Self {
        Self { place: topic.to_string(), is_logged: false, reason: Mutex::default() }
    }

    /// A sink logs its outage itself, as it can block the engine and so the reports that would show it.
    pub(super) fn logged(topic: &Topic) -> Self {
        Self { is_logged: true, ..Self::new(topic) }
    }

    /// Returns whether that changed anything.
    pub(super) fn raise(&self, reason: &str) -> bool {
        let mut current = lock(&self.reason);
        let is_new = current.is_none();
        if current.as_ref().is_none_or(|(_, given)| given.elapsed() > Self::REASON_LIFETIME) {
            *current = Some((reason.to_owned(), Instant::now()));
        }
        drop(current);
        if is_new && self.is_logged {
            tracing::warn!("waiting for {}: {reason}", self.place);
        }
        is_new
    }

    /// Returns whether that changed anything.
    pub(super) fn clear(&self) -> bool {
        lock(&self.reason).take().is_some()
    }

    pub(super) fn is_raised(&self) -> bool {
        lock(&self.reason).is_some()
    }

    pub(super) fn status(&self) -> Option<String> {
        lock(&self.reason).as_ref().map(|(reason, _)| format!("waiting for {}: {reason}", self.place))
    }
}
