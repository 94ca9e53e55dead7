//! Watermarks of inputs that sleep and wake, and of sources that wait for others.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::pipeline::{Event, START, csv};
use super::{Bench, checked, source, transform};
use crate::connector::input::*;
use crate::engine::{Clock, Engine, Input, Job};
use crate::error::{Error, ErrorLocation};
use crate::operator::Handlers;
use crate::prelude::*;

#[derive(FlowRow)]
struct Seen {
    time: u64,
    watermark_of_right: u64,
}

#[computation(id = "watch", spec = false)]
fn on_left(#[flow(stream = "left")] event: Message<Event>, epoch: Epoch, mut out: Output<Seen>) {
    out.emit(Seen {
        time: event.time,
        watermark_of_right: epoch.watermark_of("right").map_or(0, UnixTime::as_secs),
    });
}

#[computation(id = "watch", spec = false)]
fn on_right(#[flow(stream = "right")] _: Message<Event>) {}

fn watching(left: &str) -> Bench {
    let watch = transform("watch", "key", "input_stream_ids = [left; right]; output_stream_ids = [seen]");
    let spec = source("left", false, left) + &source("right", false, &generator(0, "")) + &watch;
    let handlers = Handlers::new().with(on_left).with(on_right);
    Bench::new(checked(&spec, "right_reader = {max_rows_per_batch = 3}", handlers), &["seen"])
}

fn generator(bound: u64, rest: &str) -> String {
    format!("watermark_generator = {{out_of_orderness_bound = \"{bound}s\"; {rest}}}")
}

#[test]
fn read_delays_hold_each_record_until_the_other_stream_has_passed_it() {
    let bench = watching(&(generator(0, "") + "; watermark_alignment = {read_delays = {right = \"5s\"}}"));
    let events =
        |count| (0..count).map(|it| Event { key: it, time: START + it, value: 0 }).collect::<Vec<_>>();
    bench.write("left/1.csv", &csv(&events(40)));
    bench.write("right/1.csv", &csv(&events(30)));
    bench.run(Job { workers: 2, ..bench.job() }).unwrap();
    let seen = bench.rows("seen");
    let leads: Vec<_> = seen
        .iter()
        .map(|it| it["watermark_of_right"].as_u64().unwrap() - it["time"].as_u64().unwrap())
        .collect();
    assert_eq!(leads.len(), 40);
    assert!(leads.iter().all(|&lead| lead >= 5) && leads[..20].iter().all(|&lead| lead < 12), "{leads:?}");
}

/// A partition that holds time back when it is caught up, as a topic's does.
#[derive(Clone)]
struct Queue(String, Arc<Mutex<VecDeque<u64>>>);

struct Topic(Vec<Queue>, bool);

struct Record(u64);

impl InputConnector for Topic {
    fn changes(&mut self) -> Result<Vec<Change>, Error> {
        let is_new = std::mem::take(&mut self.1);
        let change = |queue: &Queue| match is_new {
            true => Some(Change::Added(Arc::new(queue.clone()))),
            false => (!queue.1.lock().unwrap().is_empty()).then(|| Change::Grew(queue.0.clone())),
        };
        Ok(self.0.iter().filter_map(change).collect())
    }
}

impl Partition for Queue {
    fn id(&self) -> &str {
        &self.0
    }

    fn name(&self) -> String {
        self.0.clone()
    }

    fn open(&self, _: Option<&Position>) -> Result<Box<dyn Reader>, Error> {
        Ok(Box::new(self.clone()))
    }

    fn is_seekable(&self) -> bool {
        false
    }

    fn holds_time_when_caught_up(&self) -> bool {
        true
    }

    fn weight(&self) -> Option<u64> {
        None
    }
}

impl Reader for Queue {
    fn read(&mut self, _: usize) -> Result<Read, Error> {
        Ok(self
            .1
            .lock()
            .unwrap()
            .pop_front()
            .map_or(Read::CaughtUp, |time| Read::Piece(Box::new(Record(time)))))
    }
}

impl Piece for Record {
    fn decode(self: Box<Self>) -> Result<Vec<Decoded>, Error> {
        let batch = crate::row::to_batch(&[Event { key: 0, time: self.0, value: 0 }]).unwrap();
        Ok(vec![Decoded { batch, rejects: Vec::new(), origin: Arc::new(*self) }])
    }
}

impl Origin for Record {
    fn locate(&self, _: usize) -> ErrorLocation {
        self.0.to_string().into()
    }

    fn position_after(&self, _: usize) -> Position {
        self.end()
    }

    fn end(&self) -> Position {
        self.0.into()
    }

    fn weight(&self) -> u64 {
        0
    }
}

struct Live {
    engine: Engine,
    queues: Vec<Queue>,
    clock: Arc<AtomicU64>,
    _bench: Bench,
}

impl Live {
    fn new(partitions: usize, max_ratio: f64) -> Self {
        let bench = watching(&generator(
            2,
            &format!("idle_partitions = {{duration = \"30s\"; max_ratio = {max_ratio:?}}}"),
        ));
        let queues: Vec<_> =
            (0..partitions).map(|number| Queue(number.to_string(), Arc::default())).collect();
        let (clock, topic) = (Arc::new(AtomicU64::new(START)), Topic(queues.clone(), true));
        let mut job = Job { mode: Mode::KeepOpen, clock: Clock::Virtual(clock.clone()), ..bench.job() };
        job.sources.insert(
            "left_reader".to_owned(),
            Input { name: "left".to_owned(), open: Box::new(|_| Ok(Box::new(topic))) },
        );
        Self {
            engine: Engine::start(&bench.pipeline, job, Arc::default()).unwrap(),
            queues,
            clock,
            _bench: bench,
        }
    }

    /// The watermark after these partitions got a record of the time `now`.
    fn at(&mut self, now: u64, partitions: &[usize]) -> u64 {
        self.clock.store(now, Ordering::Relaxed);
        partitions.iter().for_each(|&partition| self.queues[partition].1.lock().unwrap().push_back(now));
        self.engine.settle().unwrap();
        self.engine.watermark("left").unwrap()
    }
}

#[test]
fn only_the_allowed_share_of_idle_partitions_is_raised_to_the_clock() {
    let mut live = Live::new(3, 0.4);
    assert_eq!(live.at(START, &[0, 1, 2]), START - 2);
    assert_eq!(live.at(START + 29, &[0, 1]), START - 2, "the third is not idle yet");
    assert_eq!(live.at(START + 30, &[]), START + 27, "the third is raised, and the others hold");
    assert_eq!(live.at(START + 100, &[0]), START + 27, "two are idle, and only one may be raised");
    assert_eq!(live.engine.report().inputs[0].watermark, START + 27);
    assert_eq!(live.at(START + 101, &[1]), START + 98);
}

#[test]
fn two_partitions_are_never_idle_at_the_default_ratio() {
    let mut live = Live::new(2, 0.4);
    live.at(START, &[0, 1]);
    assert_eq!(live.at(START + 500, &[0]), START - 2);
}

#[test]
fn the_watermark_never_goes_back_however_partitions_sleep_and_wake() {
    let (mut live, mut rng) = (Live::new(4, 1.0), Rng::with_seed(2));
    let (mut now, mut watermark) = (START, 0);
    for _ in 0..300 {
        now += rng.u64(..25);
        live.queues[rng.usize(..4)].1.lock().unwrap().extend(rng.bool().then(|| now - rng.u64(..200)));
        let next = live.at(now, &[rng.usize(..4)][..rng.usize(..2)]);
        assert!(next >= watermark && next <= now - 2);
        watermark = next;
    }
    assert_eq!(live.at(now + 30, &[]), now + 28);
}
