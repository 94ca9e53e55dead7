//! One partition of a computation: what waits for it, and the batches that are cut from that.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use crate::companion::JobSetup;
use crate::computation::{Computation, Kind};
use crate::protocol as pb;
use crate::rows::Columns;
use crate::timers::Timers;
use crate::watermarks::Watermarks;
use crate::{Node, yson};

/// A message, a timer or a visit.
#[derive(Clone, Default)]
pub struct Input {
    pub id: String,
    pub stream: String,
    pub key: Vec<u8>,
    pub event_time: u64,
    pub system_time: u64,
    /// Only a message has a row, which is a map.
    pub row: Node,
    /// Only a timer has one.
    pub trigger: Option<u64>,
}

pub struct Job<'a> {
    pub id: pb::Guid,
    pub computation: &'a Computation,
    pub partition: u64,
    pub setup: JobSetup,
    /// The columns of each stream that it reads or writes, with a source's queue, in the order of their spec ids.
    pub streams: Vec<(String, Columns)>,
    /// Messages and visits wait by stream.
    pub waiting: BTreeMap<String, VecDeque<Input>>,
    pub timers: Timers,
    /// The latest event time among its outputs, which gives a source's watermark.
    pub latest_emitted: u64,
}

impl<'a> Job<'a> {
    pub fn new(
        config: &Node,
        computation: &'a Computation,
        partition: u64,
        queue: Option<(String, Columns)>,
        rng: &mut Rng,
    ) -> Self {
        let mut streams: Vec<_> = computation.streams.clone().into_iter().collect();
        rng.shuffle(&mut streams);
        let setup = JobSetup::new(config, &computation.id, &computation.spec, announce(&streams));
        // Each batch of a source brings its streams, under spec ids of its own.
        streams.splice(..0, queue);
        let (waiting, timers) = Default::default();
        Self { id: guid(rng), computation, partition, setup, streams, waiting, timers, latest_emitted: 0 }
    }

    pub fn has_work(&self, watermarks: &Watermarks) -> bool {
        self.waiting.values().any(|queue| !queue.is_empty())
            || self.timers.any_due(self.computation, watermarks)
    }

    /// The event times that hold watermarks back, by stream.
    pub fn earliest_pending(&self) -> BTreeMap<&str, u64> {
        let mut earliest = BTreeMap::new();
        for input in self.waiting.values().flatten().chain(&self.timers.0) {
            let time = earliest.entry(input.stream.as_str()).or_insert(u64::MAX);
            *time = input.event_time.min(*time);
        }
        earliest
    }

    /// Each stream keeps its order, and nothing else is promised: a due timer may be passed by later messages.
    pub fn cut_batch(&mut self, watermarks: &Watermarks, rng: &mut Rng) -> Vec<Input> {
        let mut limit = || rng.choice([0, 1, 3, 10, 40]).unwrap();
        let (mut batch, messages) = (self.timers.take(self.computation, watermarks, limit()), limit());
        for _ in 0..messages {
            let queues: Vec<_> = self.waiting.values_mut().filter(|queue| !queue.is_empty()).collect();
            batch.extend(rng.choice(queues).and_then(VecDeque::pop_front));
        }
        batch
    }

    /// The request for a batch, less its states.
    pub fn request(&self, batch: &[Input], watermarks: &Watermarks, rng: &mut Rng) -> pb::Request {
        let computation = self.computation;
        let (id, job) = (guid(rng), self.id.clone());
        let mut request = pb::Request { id, job, computation: computation.id.clone(), ..Default::default() };
        for Input { id, stream, key, event_time, system_time, row, trigger } in batch.iter().cloned() {
            let event_time = Some(event_time);
            if let Some(position) = self.streams.iter().position(|(name, _)| *name == stream) {
                let (payload, spec_id) = (self.streams[position].1.encode(&row), position as i64);
                let message = pb::Message { id, system_time, payload, spec_id, event_time };
                request.messages.push(pb::Keyed { message, key });
            } else if !computation.is_swift() {
                let list = if trigger.is_some() { &mut request.timers } else { &mut request.visits };
                list.push(pb::Timer { id, system_time, event_time, stream, key, trigger });
            }
        }
        if computation.is_source() {
            request.streams = announce(&self.streams);
        }
        if computation.kind != Kind::SwiftSource {
            for stream in computation.inputs.iter().chain(&computation.timers).chain(&computation.sources) {
                let time = watermarks.of(computation, stream);
                request.watermarks.push(pb::Watermark { stream: stream.clone(), time });
            }
        }
        request
    }
}

fn announce(streams: &[(String, Columns)]) -> Vec<pb::Stream> {
    let stream = |(spec_id, (name, columns)): (_, &(String, Columns))| pb::Stream {
        name: name.clone(),
        spec_id,
        schema: yson::to_binary(&columns.schema),
    };
    (0..).zip(streams).map(stream).collect()
}

pub fn guid(rng: &mut Rng) -> pb::Guid {
    pb::Guid { first: rng.u64(..), second: rng.u64(..) }
}
