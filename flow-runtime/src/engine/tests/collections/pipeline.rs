//! Computations that do to their states what each row says, and emit what they then see.

use std::collections::BTreeMap;
use std::fmt::{Debug, Write};
use std::hash::{DefaultHasher, Hasher};
use std::mem;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use flow_core::spec::SpecSource;
use flow_core::yson;

use crate::Handlers;
use crate::aggregate::Distinct;
use crate::engine::tests::Bench;
use crate::operator::Definition;
use crate::prelude::*;

#[derive(FlowRow, Clone, Copy)]
pub(super) struct Event {
    #[flow(event_time, unit = "s")]
    pub time: u64,
    pub key: u64,
    pub id: u64,
    /// What to do, from 0 to 19.
    pub action: u64,
    pub first: u64,
    pub count: u64,
}

impl Event {
    pub(super) fn items(&self) -> Range<u64> {
        self.first..self.first + self.count
    }
}

#[derive(FlowRow)]
struct Seen {
    text: String,
}

pub(super) fn seen(by: impl Debug, contents: impl Debug) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(format!("{contents:?}").as_bytes());
    format!("{by:?} {:x}", hasher.finish())
}

#[derive(FlowRow, Clone, Debug, Default, PartialEq)]
pub(super) struct Note {
    pub id: u64,
    pub text: Option<String>,
}

/// The order of the names is not that of the numbers.
pub(super) fn name(item: u64) -> (String, u64) {
    ((item % 7).to_string(), item)
}

type Notes<'a> = MapState<'a, (String, u64), Note>;

#[computation(id = "timed", key = key)]
fn on_timed(
    event: Message<Event>,
    #[flow(state = "notes", ttl = "20s")] mut notes: Notes,
    #[flow(ttl = "9s")] mut list: ListState<u64>,
    #[flow(ttl = "4s")] mut last: State<Note>,
    mut timers: Timers,
    #[flow(stream = "timed")] mut out: Output<Seen>,
) {
    let (note, mut results) = (Note { id: event.id, text: Some("x".into()) }, Vec::new());
    for item in event.items() {
        match event.action {
            0..5 => results.push(notes.insert(name(item), note.clone()).map(|it| it.id)),
            5..7 => notes.get_or_default(name(item)).id += 1,
            7 => notes.get_mut(&name(item)).into_iter().for_each(|note| note.text = None),
            8..10 => results.push(notes.remove(&name(item)).map(|it| it.id)),
            10..16 => list.push(item),
            16..18 => results.push(list.pop_front()),
            _ => {}
        }
    }
    match event.id % 37 {
        0 => notes.clear(),
        1 => list.clear(),
        2..5 => last.clear(),
        5..15 => last.set(note),
        15..20 => timers.add(UnixTime::from_secs(event.time) + Duration::from_secs(3)),
        _ => {}
    }
    let range: Vec<_> = notes.range(name(event.first)..name(event.count)).rev().collect();
    let contents =
        (results, range, notes.contains_key(&name(event.first)), notes.len(), &notes, &list, last.get());
    out.emit(Seen { text: seen(event.id, contents) });
}

#[computation(id = "timed")]
fn on_timer(
    timer: Timer<u64>,
    #[flow(state = "notes")] notes: Notes,
    list: ListState<u64>,
    last: State<Note>,
    #[flow(stream = "timed")] mut out: Output<Seen>,
) {
    out.emit(Seen { text: seen((timer.key(), timer.trigger().as_secs()), (&notes, &list, last.get())) });
}

/// It has no other timers than those of expiry.
#[computation(id = "alone", key = key)]
fn on_alone(
    event: Message<Event>,
    #[flow(ttl = "12s")] mut set: MapState<u64, ()>,
    #[flow(stream = "alone")] mut out: Output<Seen>,
) {
    let new = event.items().filter(|&item| set.insert(item, ()).is_none()).count();
    out.emit(Seen { text: seen(event.id, (new, set.len())) });
}

#[derive(FlowRow, Default)]
struct Inner(Distinct<u64>);

#[derive(FlowRow, Default)]
struct Sets {
    near: Distinct<u64>,
    far: Option<(u64, Inner)>,
}

/// Its sets are moved, copied and replaced, within a state and between two.
#[computation(id = "sets", key = key)]
fn on_sets(
    event: Message<Event>,
    mut sets: State<Sets>,
    #[flow(state = "spare")] mut spare: State<Sets>,
    #[flow(stream = "sets")] mut out: Output<Seen>,
) {
    let (own, spare) = (sets.get_or_default(), &mut spare.get_or_default().near);
    let (near, far) = (&mut own.near, &mut own.far.get_or_insert_default().1.0);
    match event.action {
        0 => mem::swap(near, far),
        1 => mem::swap(near, spare),
        2 => *far = near.clone(),
        3 => near.merge(spare),
        4 => *near = Distinct::default(),
        _ => event.items().for_each(|item| near.add(item)),
    }
    out.emit(Seen { text: seen(event.id, [near.values(), far.values(), spare.values()]) });
}

#[computation(id = "windows", key = key, tumbling = "10s")]
fn on_windowed(event: Message<Event>, mut items: Window<Distinct<u64>>) {
    event.items().for_each(|item| items.add(item));
}

#[computation(id = "windows")]
fn on_closed(items: Closed<u64, Distinct<u64>>, #[flow(stream = "windows")] mut out: Output<Seen>) {
    out.emit(Seen { text: seen((items.key(), items.end().as_secs()), items.values()) });
}

const OUTPUTS: [&str; 4] = ["timed", "alone", "sets", "windows"];

/// The rows of each output, sorted.
pub(super) type Outcome = BTreeMap<&'static str, Vec<String>>;

#[derive(Clone)]
pub(super) struct Case {
    pub events: Vec<Event>,
    pub bound: u64,
    pub step_rows: usize,
}

impl Case {
    /// Many times are equal, and some are so late that what they write has expired already.
    pub(super) fn random(rng: &mut Rng, rows: usize) -> Self {
        let (mut now, keys) = (1_700_000_000, rng.u64(1..5));
        let event = |id| {
            now += if rng.u8(..60) == 0 { rng.u64(..30) } else { u64::from(rng.u8(..3) == 0) };
            let [behind, count] = [[0, 0, 0, 3, 25], [1, 3, 10, 60, 120]]
                .map(|most| rng.choice(most).map(|it| rng.u64(..=it)).unwrap());
            Event {
                time: now - behind,
                key: rng.u64(..keys),
                id,
                action: rng.u64(..20),
                first: rng.u64(..300),
                count,
            }
        };
        let events = (0..rows as u64).map(event).collect();
        Self { events, bound: rng.u64(..4), step_rows: rng.choice([1, 2, 7, 40]).unwrap() }
    }

    /// Only a spec file can set the size of a step, so this is the printed spec with that added.
    pub(super) fn bench(&self) -> Bench {
        let handlers = Handlers::new().with(on_timed).with(on_timer).with(on_alone).with(on_sets);
        let handlers = handlers.with(on_windowed).with(on_closed);
        let mut document = Definition::new(None, handlers.clone()).spec().0.unwrap().document;
        let mut set =
            |path: &str, value| *path.split('.').fold(&mut document, |it, key| it.entry(key)) = value;
        set("dynamic_spec.computations.event_reader.max_rows_per_batch", (self.step_rows as u64).into());
        set(
            "spec.computations.event_reader.watermark_strategy.watermark_generator.out_of_orderness_bound",
            format!("{}s", self.bound).into(),
        );
        let file = SpecSource::new("test.yson", yson::to_text(&document));
        let (pipeline, diagnostics) = Definition::new(Some(file), handlers).link().unwrap();
        assert!(diagnostics.is_empty(), "{diagnostics}");
        let bench = Bench::new(pipeline.unwrap(), &OUTPUTS);
        bench.write("event/1.csv", &csv(&self.events));
        bench
    }
}

pub(super) fn csv(events: &[Event]) -> String {
    let mut text = "time,key,id,action,first,count\n".to_owned();
    for Event { time, key, id, action, first, count } in events {
        writeln!(text, "{time},{key},{id},{action},{first},{count}").unwrap();
    }
    text
}

pub(super) fn outcome(bench: &Bench) -> Outcome {
    let texts = |output| {
        let mut texts: Vec<_> =
            bench.rows(output).iter().map(|row| row["text"].as_str().unwrap().to_owned()).collect();
        texts.sort();
        (output, texts)
    };
    OUTPUTS.map(texts).into()
}
