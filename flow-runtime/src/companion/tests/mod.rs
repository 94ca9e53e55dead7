//! These tests play the worker. Rows are spelled as the inside of a YSON list, and keys are one word.

mod async_calls;
mod batches;
mod clock;
mod collections;
mod columns;
mod from_code;
mod fuzz;
mod jobs;
mod ordered;
mod protocol;
mod resources;
mod states;
mod transport;
mod vectors;
mod windows;

use flow_core::yson;
use prost::Message as _;

use self::protocol as pb;
use super::service::{Method, Service};
use crate::operator::Handlers;

const TRANSFORM: &str = "computation_class_name = TTransformCompanionComputation;
    group_by_schema = [{name = hash; type = uint64; required = %true; expression = \"farm_hash(word)\"};
                       {name = word; type = utf8}];";

/// From `name: type` pairs, all nullable.
fn schema(columns: &str) -> Vec<u8> {
    let columns = columns.split_terminator(", ").map(|column| column.split_once(": ").unwrap());
    let columns: String = columns.map(|(name, ty)| format!("{{name = {name}; type = {ty}}};")).collect();
    pb::binary(&format!("<strict = %true>[{columns}]"))
}

/// Spec ids count from 0.
fn streams(streams: &[(&str, &str)]) -> Vec<pb::Stream> {
    let stream = |(spec_id, &(name, columns)): (_, &(&str, _))| pb::Stream {
        name: name.into(),
        spec_id,
        schema: schema(columns),
    };
    (0..).zip(streams).map(stream).collect()
}

/// A batch that brings its job along.
fn request(computation: &str, spec: &str, job_streams: &[(&str, &str)]) -> pb::Request {
    let (spec, dynamic_spec) = (pb::binary(&format!("{{{spec}}}")), pb::binary("{}"));
    let info = pb::JobInfo { spec, dynamic_spec, streams: streams(job_streams), resources: Vec::new() };
    let id = pb::Guid { first: 1, second: u64::MAX };
    pb::Request { id, computation: computation.into(), info: Some(info), ..Default::default() }
}

fn key(word: &str) -> Vec<u8> {
    pb::row(&format!("7u; {word}"))
}

fn state(name: &str, columns: Option<&str>, items: &[(&str, Vec<u8>)]) -> pb::State {
    let item = |(word, value): &(&str, Vec<u8>)| pb::Item {
        key: key(word),
        reset: false,
        value: Some(value.clone()),
    };
    pb::State {
        name: name.into(),
        schema: columns.map(schema),
        items: items.iter().map(item).collect(),
        format: None,
    }
}

impl pb::Request {
    /// Messages are called `m0`, `m1`… and happen at 100, 101….
    fn message(mut self, spec_id: i64, word: &str, values: &str) -> Self {
        let number = self.messages.len() as u64;
        let (id, event_time) = (format!("m{number}"), Some(100 + number));
        let message = pb::Message { id, system_time: 500, payload: pb::row(values), spec_id, event_time };
        self.messages.push(pb::Keyed { message, key: key(word) });
        self
    }

    /// With no trigger, a visit.
    fn timer(mut self, stream: &str, word: &str, trigger: Option<u64>) -> Self {
        let (list, letter) =
            if trigger.is_some() { (&mut self.timers, 't') } else { (&mut self.visits, 'v') };
        let id = format!("{letter}{}", list.len());
        list.push(pb::Timer {
            id,
            system_time: 500,
            event_time: Some(90),
            stream: stream.into(),
            key: key(word),
            trigger,
        });
        self
    }
}

fn call<T: prost::Message + Default>(service: &Service, method: Method, request: &[u8]) -> Result<T, String> {
    Ok(T::decode(&service.call(method, request, &|| false)?[..]).unwrap())
}

fn process(service: &Service, request: &pb::Request) -> Result<Vec<String>, String> {
    let response: pb::BatchResponse = call(service, Method::ProcessBatch, &request.encode_to_vec())?;
    assert_eq!((&response.id, &response.job), (&request.id, &request.job));
    Ok(meaning(&response))
}

fn run(handlers: Handlers, request: &pb::Request) -> Result<Vec<String>, String> {
    process(&Service::new(handlers), request)
}

fn show(row: &[u8]) -> String {
    pb::values(row).iter().map(yson::to_text).collect::<Vec<_>>().join(" ").replace('"', "")
}

/// A line for each thing that the worker would do.
fn meaning(response: &pb::BatchResponse) -> Vec<String> {
    if response.status != Some(0) {
        return vec![format!("status {}", response.status.unwrap())];
    }
    let effects = response.effects.clone().unwrap_or_default();
    let at = |time: u64| if time == 0 { String::new() } else { format!(" at {time}") };
    let mut lines = Vec::new();
    for group in &effects.groups {
        let parents = group.parents.join("+");
        assert!(
            [group.distribute.len(), group.suffixes.len()]
                .iter()
                .all(|it| [0, group.messages.len()].contains(it))
        );
        for (index, message) in group.messages.iter().enumerate() {
            let hidden = if group.distribute.get(index) == Some(&false) { " hidden" } else { "" };
            let suffix = group.suffixes.get(index).filter(|suffix| suffix.mode() != 0);
            let suffix = suffix.map(|it| format!(" suffix {}:{}", it.mode(), it.text())).unwrap_or_default();
            let (row, time) = (show(&message.payload), at(message.event_time()));
            lines.push(format!("{parents} -> {}: {row}{time}{hidden}{suffix}", message.spec_id));
        }
        for timer in &group.timers {
            let stream = timer.stream.as_deref().unwrap_or("timer");
            lines.push(format!("{parents} -> {stream} for {}{}", timer.trigger, at(timer.event_time())));
        }
    }
    let internal: fn(&[u8]) -> String = |value| yson::to_text(&yson::parse(value).unwrap()).replace('"', "");
    for (states, show_value) in [(&effects.internal_states, internal), (&effects.external_states, show)] {
        for (state, item) in states.iter().flat_map(|state| state.items.iter().map(move |item| (state, item)))
        {
            assert_eq!(item.reset, item.value.is_none());
            let word = pb::values(&item.key)[1].as_str().unwrap().to_owned();
            lines.push(format!(
                "{}[{word}] = {}",
                state.name,
                item.value.as_deref().map_or("reset".into(), show_value)
            ));
        }
    }
    lines
}

#[track_caller]
fn assert_fails(outcome: Result<Vec<String>, String>, parts: &[&str]) {
    let message = outcome.unwrap_err();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}
