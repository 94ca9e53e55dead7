//! Puts records on a producer's queue in batches.
//!
//! `rdkafka` offers only one record at a time, and for each it looks the topic up by name and reads the clock twice.
//! librdkafka's batch function does those once, but takes no timestamps and no headers.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};

use rdkafka::IntoOpaque;
use rdkafka::bindings::{self as native, rd_kafka_message_t};
use rdkafka::error::{IsError, KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer as _, ProducerContext};
use rdkafka::types::RDKafkaRespErr;

use crate::connector::kafka::packed::{PackedRecord, RecordPart};

/// It leaves the choice to the partitioner.
const ANY_PARTITION: i32 = -1;

/// Whether a batch can carry all of this record. An empty key has a partition that is not the partitioner's.
pub(super) fn fits_batch(record: &PackedRecord<'_>) -> bool {
    record.milliseconds.is_none() && record.headers.0.is_empty() && record.key != Some(&[])
}

/// Returns the position and the error of the first record that was not queued. After a full queue no later record is
/// queued either, but after another error some may be. Each record that is queued reports with a copy of `opaque`.
pub(super) fn enqueue<C: ProducerContext<DeliveryOpaque: Clone>>(
    producer: &BaseProducer<C>,
    topic: &str,
    records: &[PackedRecord<'_>],
    opaque: &C::DeliveryOpaque,
) -> KafkaResult<Option<(usize, Code)>> {
    let name = CString::new(topic)?;
    // SAFETY: the client is alive, the name is a C string that outlives the call, and null asks for the default settings.
    let handle =
        unsafe { native::rd_kafka_topic_new(producer.client().native_ptr(), name.as_ptr(), ptr::null_mut()) };
    // SAFETY: the function only reads a variable of this thread.
    let last_error = || KafkaError::MessageProduction(unsafe { native::rd_kafka_last_error() }.into());
    let handle = NonNull::new(handle).ok_or_else(last_error)?.as_ptr();
    let message = |record: &PackedRecord<'_>| {
        let ((key, key_len), (payload, len)) = (raw(record.key), raw(record.value));
        rd_kafka_message_t {
            err: RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition: ANY_PARTITION,
            payload,
            len,
            key,
            key_len,
            offset: 0,
            _private: opaque.clone().into_ptr(),
        }
    };
    let mut messages: Vec<_> = records.iter().map(message).collect();
    let count = messages.len().try_into().expect("a batch is short");
    // SAFETY: the handle is a reference of our own, given up once. Keys and values are only read, and are copied
    // before the call returns.
    unsafe {
        native::rd_kafka_produce_batch(
            handle,
            ANY_PARTITION,
            native::RD_KAFKA_MSG_F_COPY,
            messages.as_mut_ptr(),
            count,
        );
        native::rd_kafka_topic_destroy(handle);
    }
    let mut first = None;
    for (at, message) in messages.iter().enumerate().filter(|(_, message)| message.err.is_error()) {
        // SAFETY: a message that was not queued gets no report, so nothing else takes its copy back.
        drop(unsafe { C::DeliveryOpaque::from_ptr(message._private) });
        first.get_or_insert((at, message.err.into()));
    }
    Ok(first)
}

fn raw(part: RecordPart<'_>) -> (*mut c_void, usize) {
    part.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
}
