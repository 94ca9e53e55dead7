//! Takes records off a partition's queue in batches.
//!
//! `rdkafka` offers only one record at a time, and reads the clock several times for each. Calling librdkafka's batch
//! function directly avoids that, and also tells the offset at which a partition ended.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::{Arc, Mutex};

use rdkafka::bindings::{self as native, rd_kafka_message_t, rd_kafka_queue_t};
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{IsError, KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::client::{self, Consumer, ErrorRecorder};
use crate::system::lock;

pub(super) const TOMBSTONE: &str = "the record is a tombstone, which has no value; to handle those, read the raw record, with \
                                    `data: Option<&[u8]>`";

pub(super) const BATCH: usize = 256;

/// A consumer whose partitions are read by several threads.
pub(super) struct Fetcher {
    pub consumer: Arc<Consumer>,
    /// librdkafka supports only one batch call at a time on a client, and no change of assignment beside it.
    exclusive: Mutex<()>,
}

impl Fetcher {
    pub(super) fn new(consumer: Consumer) -> Arc<Self> {
        Arc::new(Self { consumer: Arc::new(consumer), exclusive: Mutex::default() })
    }
}

/// Keeps a partition assigned to the fetcher until it is dropped.
///
/// Invariant: `handle` is a counted reference of our own, to a queue of the client that `_split` keeps alive.
pub(super) struct RecordQueue {
    fetcher: Arc<Fetcher>,
    assignment: TopicPartitionList,
    handle: NonNull<rd_kafka_queue_t>,
    _split: PartitionQueue<ErrorRecorder>,
}

// SAFETY: librdkafka's queues lock themselves, and belong to no thread.
unsafe impl Send for RecordQueue {}

impl RecordQueue {
    /// Starts to fetch a partition into a queue of its own. `on_nonempty` is called when that stops being empty.
    pub(super) fn assign(
        fetcher: &Arc<Fetcher>,
        (topic, partition): (&str, i32),
        from: Offset,
        on_nonempty: impl Fn() + Send + Sync + 'static,
    ) -> KafkaResult<Self> {
        let (consumer, missing) =
            (&fetcher.consumer, || KafkaError::MessageConsumption(Code::UnknownPartition));
        // The queue is split before the partition is assigned, so that no record goes to the common queue.
        let mut split = consumer.split_partition_queue(topic, partition).ok_or_else(missing)?;
        split.set_nonempty_callback(on_nonempty);
        let (assignment, name) = (client::offset_list(topic, [(partition, from)])?, CString::new(topic)?);
        // SAFETY: the client is alive, and the name is a C string that outlives the call.
        let handle = unsafe {
            native::rd_kafka_queue_get_partition(consumer.client().native_ptr(), name.as_ptr(), partition)
        };
        let handle = NonNull::new(handle).ok_or_else(missing)?;
        let queue = Self { fetcher: fetcher.clone(), assignment, handle, _split: split };
        let assigned = {
            let _exclusive = lock(&fetcher.exclusive);
            consumer.incremental_assign(&queue.assignment)
        };
        assigned.map(|()| queue)
    }

    pub(super) fn len(&self) -> usize {
        // SAFETY: the handle is valid by the invariant.
        unsafe { native::rd_kafka_queue_length(self.handle.as_ptr()) }
    }

    /// Takes what is in the queue now, up to a batch, and never waits.
    pub(super) fn take(&mut self) -> Vec<QueueItem<'_>> {
        let mut messages = [ptr::null_mut(); BATCH];
        // SAFETY: the handle is valid by the invariant, and there is room for `BATCH` pointers.
        let count = unsafe {
            let _exclusive = lock(&self.fetcher.exclusive);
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
        let _exclusive = lock(&self.fetcher.exclusive);
        // If this fails, the partition is fetched until its queue is full, and no further.
        let _ = self.fetcher.consumer.incremental_unassign(&self.assignment);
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
    /// The record's offset, or the one at which the partition ended.
    pub(super) fn offset(&self) -> i64 {
        // SAFETY: the message is valid and unchanged until it is dropped.
        unsafe { self.0.as_ref() }.offset
    }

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
