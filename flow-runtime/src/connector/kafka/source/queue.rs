//! Takes records off a partition's queue in batches.
//!
//! `rdkafka` offers only one record at a time, and reads the clock several times for each. Calling librdkafka's batch
//! function directly is worth the `unsafe`: `benches/kafka` measures it.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;

use rdkafka::bindings::{self as native, rd_kafka_message_t, rd_kafka_queue_t};
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{IsError, RDKafkaErrorCode as Code};

use crate::connector::kafka::client::{Consumer, ErrorRecorder};

const BATCH: usize = 256;

/// Invariant: `handle` is a counted reference of our own, to a queue of the client that `_split` keeps alive.
pub(super) struct RecordQueue {
    handle: NonNull<rd_kafka_queue_t>,
    _split: PartitionQueue<ErrorRecorder>,
}

// SAFETY: librdkafka's queues lock themselves, and belong to no thread.
unsafe impl Send for RecordQueue {}

impl RecordQueue {
    /// Splits a partition's queue from the client's common one. `on_nonempty` is called when it stops being empty.
    pub(super) fn split(
        consumer: &Arc<Consumer>,
        (topic, partition): (&str, i32),
        on_nonempty: impl Fn() + Send + Sync + 'static,
    ) -> Option<Self> {
        let mut split = consumer.split_partition_queue(topic, partition)?;
        split.set_nonempty_callback(on_nonempty);
        let (client, topic) = (consumer.client().native_ptr(), CString::new(topic).ok()?);
        // SAFETY: the client is alive, and the name is a C string that outlives the call.
        let handle = unsafe { native::rd_kafka_queue_get_partition(client, topic.as_ptr(), partition) };
        Some(Self { handle: NonNull::new(handle)?, _split: split })
    }

    /// Takes what is in the queue now, up to a batch, and never waits.
    pub(super) fn take(&mut self) -> Vec<QueueItem<'_>> {
        let mut messages = [ptr::null_mut(); BATCH];
        // SAFETY: the handle is valid by the invariant, and there is room for `BATCH` pointers.
        let count = unsafe {
            native::rd_kafka_consume_batch_queue(self.handle.as_ptr(), 0, messages.as_mut_ptr(), BATCH)
        };
        let filled = &messages[..count.try_into().unwrap_or(0)];
        let mut batch = Vec::with_capacity(filled.len());
        batch.extend(
            filled.iter().filter_map(|&message| Some(QueueItem(NonNull::new(message)?, PhantomData))),
        );
        batch
    }
}

impl Drop for RecordQueue {
    fn drop(&mut self) {
        // SAFETY: this gives up our reference, once, before `_split` lets go of the client.
        unsafe { native::rd_kafka_queue_destroy(self.handle.as_ptr()) }
    }
}

/// A record, or an error in its place. Invariant: it owns the message, and does not outlive its queue.
pub(super) struct QueueItem<'a>(NonNull<rd_kafka_message_t>, PhantomData<&'a RecordQueue>);

pub(super) struct KafkaRecord<'a> {
    pub offset: i64,
    /// The record's timestamp is negative if it has none.
    pub milliseconds: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    message: NonNull<rd_kafka_message_t>,
}

impl<'a> KafkaRecord<'a> {
    /// Each header's name and value, or `None` if they are malformed. librdkafka parses them only now.
    pub(super) fn headers(&self) -> Option<impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message is valid for `'a`, and owns the list that this points to.
        let count =
            match unsafe { native::rd_kafka_message_headers(self.message.as_ptr(), &mut headers) }.into() {
                // SAFETY: the call has set the pointer.
                Code::NoError => unsafe { native::rd_kafka_header_cnt(headers) },
                Code::NoEnt => 0,
                _ => return None,
            };
        Some((0..count).map(move |index| {
            let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
            // SAFETY: an index below the count always gives a C string and a value, which live as the message does.
            unsafe {
                native::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut length);
                let value = (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), length));
                (CStr::from_ptr(name).to_bytes(), value)
            }
        }))
    }
}

impl QueueItem<'_> {
    #[inline]
    pub(super) fn record(&self) -> Result<KafkaRecord<'_>, Code> {
        // SAFETY: the message is valid and unchanged until it is dropped.
        let message = unsafe { self.0.as_ref() };
        if message.err.is_error() {
            return Err(message.err.into());
        }
        // SAFETY: a key or value that is not null has that length, and lives as long as the message.
        let part = |start: *mut c_void, length| {
            (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), length) })
        };
        Ok(KafkaRecord {
            offset: message.offset,
            // SAFETY: the message is valid, and librdkafka takes null for the kind of timestamp.
            milliseconds: unsafe { native::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) },
            key: part(message.key, message.key_len),
            value: part(message.payload, message.len),
            message: self.0,
        })
    }
}

impl Drop for QueueItem<'_> {
    fn drop(&mut self) {
        // SAFETY: the message is ours, and nothing borrows from it any more.
        unsafe { native::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
