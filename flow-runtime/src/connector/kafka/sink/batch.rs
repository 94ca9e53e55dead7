//! Puts a transaction's records on the producer's queue in batches.
//!
//! `rdkafka` offers only one record at a time, and for each it looks the topic up by name, reads the clock twice, and
//! copies the value. librdkafka's batch function needs none of that, but takes no timestamps and no headers.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::{iter, mem};

use bytes::Bytes;
use rdkafka::bindings::{self as native, rd_kafka_message_t, rd_kafka_topic_t};
use rdkafka::error::{IsError, KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;
use rdkafka::types::RDKafkaRespErr;

use super::producer::{POLL, Producer, SendError};
use crate::connector::kafka::packed::{PackedRecord, RecordPart, Unpacked};
use crate::system::lock;

/// It leaves the choice to the partitioner.
const ANY_PARTITION: i32 = -1;
/// At most about what a batch adds to each record.
const RECORD_OVERHEAD: usize = 20;

/// The buffers that queued records point into. They are kept in the producer's context, which outlives librdkafka's threads.
#[derive(Default)]
pub(super) struct LentBuffers(Mutex<Vec<Bytes>>);

impl Producer<()> {
    /// Takes records off the buffer's start, and their sizes off `room`, until either is used up. Records after one that
    /// fails may have been sent, which the transaction takes back.
    pub(super) fn send_packed(
        &self,
        (topic, partitions): (&str, u32),
        buffer: &mut Bytes,
        room: &mut usize,
    ) -> Result<(), SendError> {
        let handle = TopicHandle::new(self, topic)?;
        lock(&self.client.context().lent.0).push(buffer.clone());
        // SAFETY: the records lie in the buffer, which is lent until a flush has seen them all delivered.
        let send_batch = |partition, batch: &[_]| unsafe { handle.send(partition, batch) };
        // The first batch is for records whose partition librdkafka chooses.
        let (mut records, mut batches) = (Unpacked(buffer), vec![Vec::new(); 1 + partitions as usize]);
        while *room > 0
            && let Some(record) = records.next()
        {
            *room = room.saturating_sub(RECORD_OVERHEAD + record.bytes());
            let partition = self.partition_of(record.key, partitions);
            let batch = &mut batches[partition.map_or(0, |number| 1 + number as usize)];
            if record.milliseconds.is_none() && record.headers.0.is_empty() {
                batch.push(record);
            } else {
                send_batch(partition, &mem::take(batch))?;
                self.send((topic, partition), record, &())?;
            }
        }
        let numbers = iter::once(None).chain((0..).map(Some));
        numbers.zip(&batches).try_for_each(|(partition, batch)| send_batch(partition, batch))?;
        *buffer = buffer.slice_ref(records.0);
        Ok(())
    }

    /// The default partitioner's choice, since librdkafka queues a batch for one partition much faster. An empty key is
    /// hashed like any other, so that it keeps its order.
    fn partition_of(&self, key: RecordPart<'_>, partitions: u32) -> Option<i32> {
        match key {
            _ if !self.has_default_partitioner => None,
            Some(key) => Some((crc32fast::hash(key) % partitions) as i32),
            // In a topic of one partition, all records keep their order.
            None => (partitions == 1).then_some(0),
        }
    }

    /// Sends what lingers in the queue, and waits until every record is delivered.
    pub(super) fn flush(&self) -> Result<(), SendError> {
        while !self.flush_for(POLL) {
            self.check()?;
        }
        self.check().map(|()| lock(&self.client.context().lent.0).clear())
    }
}

/// Invariant: `handle` is a counted reference of our own, to a topic of the producer.
struct TopicHandle<'a> {
    producer: &'a Producer<()>,
    name: &'a str,
    handle: NonNull<rd_kafka_topic_t>,
}

impl<'a> TopicHandle<'a> {
    fn new(producer: &'a Producer<()>, name: &'a str) -> Result<Self, SendError> {
        let c_name = CString::new(name).expect("a topic's name was checked");
        // SAFETY: the client is alive, the name is a C string that outlives the call, and null asks for the default settings.
        let handle = unsafe {
            native::rd_kafka_topic_new(
                producer.client.client().native_ptr(),
                c_name.as_ptr(),
                ptr::null_mut(),
            )
        };
        // SAFETY: the function only reads a variable of this thread.
        let failure = || {
            SendError::new(unsafe { native::rd_kafka_last_error() }.into(), format_args!("write to `{name}`"))
        };
        Ok(Self { producer, name, handle: NonNull::new(handle).ok_or_else(failure)? })
    }

    /// # Safety
    ///
    /// The values must stay where they are until they are delivered, or the producer is gone.
    unsafe fn send(&self, partition: Option<i32>, batch: &[PackedRecord<'_>]) -> Result<(), SendError> {
        if batch.is_empty() {
            return Ok(());
        }
        let &Self { producer, name, handle } = self;
        producer.check()?;
        let mut messages: Vec<_> = batch.iter().map(message).collect();
        let (number, count) =
            (partition.unwrap_or(ANY_PARTITION), batch.len().try_into().expect("a batch is short"));
        // SAFETY: the handle is valid by the invariant. Keys are copied before the call returns. With no flag, values are
        // neither copied nor freed, but only read, and the caller keeps them.
        let queued = unsafe {
            native::rd_kafka_produce_batch(handle.as_ptr(), number, 0, messages.as_mut_ptr(), count)
        };
        producer.count_queued(queued as usize);
        let Some(at) = messages.iter().position(|message| message.err.is_error()) else { return Ok(()) };
        match messages[at].err.into() {
            // After a full queue no later record is queued either, but after another error some may be.
            Code::QueueFull => {
                batch[at..].iter().try_for_each(|&it| producer.send((name, partition), it, &()))
            }
            code => producer.refuse(
                producer.cause_of(&KafkaError::MessageProduction(code)),
                name,
                batch[at].value,
            ),
        }
    }
}

impl Drop for TopicHandle<'_> {
    fn drop(&mut self) {
        // SAFETY: this gives up our reference, once, while the producer is still borrowed.
        unsafe { native::rd_kafka_topic_destroy(self.handle.as_ptr()) }
    }
}

fn message(record: &PackedRecord<'_>) -> rd_kafka_message_t {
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
        _private: ptr::null_mut(),
    }
}

fn raw(part: RecordPart<'_>) -> (*mut c_void, usize) {
    part.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
}
