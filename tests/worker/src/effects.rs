//! Checks the messages and timers of a response, and settles their ids and times, as a worker does.

use std::collections::BTreeMap;

use flow_runtime::__private::core::time::parse_iso8601;

use crate::Node;
use crate::computation::{Computation, flag, text};
use crate::job::{Input, Job};
use crate::protocol as pb;

/// A worker takes a later time for a mistake.
const LAST_SECOND: u64 = 4_102_434_000;

#[derive(Default)]
pub struct Produced {
    /// Each comes with whether it is distributed.
    pub messages: Vec<(Input, bool)>,
    pub timers: Vec<Input>,
}

/// What a passthrough makes of a batch, in the form of a companion's answer.
pub fn pass_through(job: &Job<'_>, batch: &[Input]) -> Vec<pb::Group> {
    let output = job.streams.iter().position(|(name, _)| *name == job.computation.outputs[0]).unwrap();
    let group = |input: &Input| {
        let (payload, spec_id) = (job.streams[output].1.encode(&input.row), output as i64);
        let messages = vec![pb::Message { payload, spec_id, ..Default::default() }];
        pb::Group { messages, parents: vec![input.id.clone()], ..Default::default() }
    };
    batch.iter().map(group).collect()
}

/// `epoch` is a number that no other batch has.
pub fn settle(job: &Job<'_>, batch: &[Input], groups: &[pb::Group], epoch: u64, now: u64) -> Produced {
    let (computation, mut produced) = (job.computation, Produced::default());
    let (id, inputs) = (&computation.id, BTreeMap::from_iter(batch.iter().map(|input| (&input.id, input))));
    let mut number = 0;
    for group in groups {
        let parent = |id| *inputs.get(id).expect("a parent is not in the batch");
        let parents: Vec<_> = group.parents.iter().map(parent).collect();
        let mut child = |stream: &str, event_time: u64| {
            let allowed = computation.parents.get(stream);
            let allowed = allowed.unwrap_or_else(|| panic!("`{id}` does not produce `{stream}`"));
            let times = parents.iter().filter(|it| allowed.contains(&it.stream)).map(|it| it.event_time);
            let inherited = times.min().unwrap_or_else(|| panic!("`{stream}` violates `streams_dependency`"));
            number += 1;
            Input {
                id: format!("{epoch:016x}-{stream}:{number:04x}"),
                stream: stream.to_owned(),
                event_time: if event_time == 0 { inherited } else { event_time },
                system_time: now,
                ..Default::default()
            }
        };

        for length in [group.distribute.len(), group.suffixes.len()] {
            assert!(length == 0 || length == group.messages.len(), "a list does not match the messages");
        }
        if computation.is_swift() {
            assert!(group.timers.is_empty(), "the Swift computation `{id}` sets timers");
            assert!(parents.len() == 1, "a message of the Swift computation `{id}` needs one parent");
        } else {
            assert!(
                group.suffixes.iter().all(|it| it.mode() == 0),
                "`{id}` is not Swift, and sets an id suffix"
            );
        }
        for (index, sent) in group.messages.iter().enumerate() {
            let (stream, columns) = &job.streams[sent.spec_id as usize];
            let mut message =
                Input { row: columns.decode(&sent.payload), ..child(stream, sent.event_time()) };
            message.event_time = assigned_time(computation, &message.row, now).unwrap_or(message.event_time);
            check_time(message.event_time, stream);
            produced.messages.push((message, group.distribute.get(index) != Some(&false)));
        }
        for sent in &group.timers {
            let stream =
                sent.stream.as_ref().or(computation.timers.first().filter(|_| computation.timers.len() == 1));
            let stream =
                stream.filter(|it| computation.timers.contains(it)).expect("a timer has no known stream");
            assert!(
                parents.iter().all(|it| it.key == parents[0].key),
                "a timer's parents have different keys"
            );
            let (key, trigger) = (parents[0].key.clone(), Some(sent.trigger));
            let timer = Input { key, trigger, ..child(stream, sent.event_time()) };
            [sent.trigger, timer.event_time].into_iter().for_each(|time| check_time(time, stream));
            produced.timers.push(timer);
        }
    }
    produced
}

fn check_time(time: u64, stream: &str) {
    assert!((1..=LAST_SECOND).contains(&time), "a worker refuses the time {time} in `{stream}`");
}

/// The assigner takes a column's raw number, whatever its type says of the unit.
fn assigned_time(computation: &Computation, row: &Node, now: u64) -> Option<u64> {
    let assigner = computation.spec.at(&["watermark_strategy", "event_timestamp_assigner"])?;
    let cell = row.at(&[text(assigner, &["column"])?]).expect("the assigner's column has no value");
    let time = match text(assigner, &["format"]).unwrap_or("seconds") {
        "seconds" => cell.as_u64().unwrap(),
        "milli_seconds" => cell.as_u64().unwrap() / 1000,
        "iso8601" => parse_iso8601(cell.as_bytes().unwrap()).unwrap() as u64 / 1_000_000,
        format => panic!("a worker knows no time format `{format}`"),
    };
    Some(if flag(assigner, &["limit_by_system_timestamp"], false) { time.min(now) } else { time })
}
