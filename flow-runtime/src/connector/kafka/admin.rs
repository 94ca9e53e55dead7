//! What only the admin API tells or does: a topic's id and settings, and creating one.

use std::ffi::{CStr, CString};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{ptr, thread};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier};
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::client::{self, Consumer, ErrorRecorder, TopicLayout};
use super::settings::ClientProperties;
use super::topic::Topic;
use crate::error::Error;

pub(super) const TIMESTAMP_MARGINS: [&str; 2] =
    ["message.timestamp.before.max.ms", "message.timestamp.after.max.ms"];

/// The id that tells a topic from an earlier one of its name. Brokers before Kafka 2.8 give none.
#[expect(unsafe_code, reason = "rdkafka does not wrap DescribeTopics")]
pub(super) fn topic_id(consumer: &Consumer, topic: &str, timeout: Duration) -> KafkaResult<Option<String>> {
    let TopicLayout { leader, .. } = client::layout(consumer.client(), topic, timeout)?;
    let (client, name) = (consumer.client().native_ptr(), CString::new(topic)?);
    // SAFETY: the client is alive, and the call copies its arguments. Waiting without a limit always gives an event,
    // at the request's timeout at the latest. What is read from the event is copied before the event is destroyed.
    unsafe {
        let kind = native::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = native::rd_kafka_AdminOptions_new(client, kind);
        let milliseconds = timeout.as_millis().min(3_600_000) as i32;
        native::rd_kafka_AdminOptions_set_request_timeout(options, milliseconds, ptr::null_mut(), 0);
        if let Some(leader) = leader {
            native::rd_kafka_AdminOptions_set_broker(options, leader, ptr::null_mut(), 0);
        }
        let topics = native::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let queue = native::rd_kafka_queue_new(client);
        native::rd_kafka_DescribeTopics(client, topics, options, queue);
        let event = native::rd_kafka_queue_poll(queue, -1);
        let id = id_in(event);
        native::rd_kafka_event_destroy(event);
        native::rd_kafka_queue_destroy(queue);
        native::rd_kafka_TopicCollection_destroy(topics);
        native::rd_kafka_AdminOptions_destroy(options);
        id.map_err(KafkaError::MetadataFetch)
    }
}

/// # Safety
/// The event must be the answer to DescribeTopics.
#[expect(unsafe_code, reason = "rdkafka does not wrap DescribeTopics")]
unsafe fn id_in(event: *mut native::rd_kafka_event_t) -> Result<Option<String>, Code> {
    let check = |code: Code| if code == Code::NoError { Ok(()) } else { Err(code) };
    // SAFETY: each pointer belongs to the event, and the list is read only within its count. A null error is success.
    unsafe {
        check(native::rd_kafka_event_error(event).into())?;
        let (result, mut count) = (native::rd_kafka_event_DescribeTopics_result(event), 0);
        let topics = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count == 0 {
            return Err(Code::UnknownTopicOrPartition);
        }
        check(native::rd_kafka_error_code(native::rd_kafka_TopicDescription_error(*topics)).into())?;
        let id = native::rd_kafka_Uuid_base64str(native::rd_kafka_TopicDescription_topic_id(*topics));
        let id = (!id.is_null()).then(|| CStr::from_ptr(id).to_string_lossy().into_owned());
        // No id is sixteen zero bytes, which Base64 spells with As.
        Ok(id.filter(|id| id.bytes().any(|digit| digit != b'A')))
    }
}

/// A setting is unknown if the user lacks the ACL DescribeConfigs, or the brokers do not say.
pub(super) struct TopicSettings {
    pub replicas: usize,
    pub cleanup_policy: Option<String>,
    pub max_message_bytes: Option<usize>,
    /// How many milliseconds a record's timestamp may be behind the broker's clock, and ahead of it.
    pub timestamp_margins: [Option<i64>; 2],
}

pub(super) struct Admin {
    client: AdminClient<ErrorRecorder>,
    timeout: Duration,
}

impl Admin {
    pub(super) fn new(topic: &Topic, properties: &ClientProperties) -> Result<Self, Error> {
        Ok(Self {
            client: client::create(topic, &properties.config(&[], &[]))?,
            timeout: topic.request_timeout()?,
        })
    }

    pub(super) fn settings(&self, topic: &str) -> KafkaResult<TopicSettings> {
        let TopicLayout { replicas, leader, .. } = client::layout(self.client.inner(), topic, self.timeout)?;
        let options = AdminOptions::new().request_timeout(Some(self.timeout)).broker_id(leader);
        let answer = wait_for(self.client.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
        let settings = answer.ok().and_then(|mut topics| topics.pop()?.ok());
        let value = |name| settings.as_ref()?.get(name)?.value.clone();
        let keeps_timestamps = value("message.timestamp.type").is_some_and(|kind| kind == "CreateTime");
        Ok(TopicSettings {
            replicas,
            cleanup_policy: value("cleanup.policy"),
            max_message_bytes: value("max.message.bytes").and_then(|bytes| bytes.parse().ok()),
            timestamp_margins: TIMESTAMP_MARGINS
                .map(|name| value(name).filter(|_| keeps_timestamps)?.parse().ok()),
        })
    }

    /// It is no error that the topic exists.
    pub(super) fn create(&self, topic: &NewTopic<'_>) -> Result<(), Code> {
        let options =
            AdminOptions::new().request_timeout(Some(self.timeout)).operation_timeout(Some(self.timeout));
        match wait_for(self.client.create_topics([topic], &options)).map(|mut results| results.pop()) {
            Ok(Some(Err((_, code)))) if code != Code::TopicAlreadyExists => Err(code),
            Ok(_) => Ok(()),
            Err(error) => Err(client::code_of(&error)),
        }
    }
}

/// The admin client's own thread does the work, so polling now and then is all that its futures need.
fn wait_for<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::sleep(Duration::from_millis(5)),
        }
    }
}
