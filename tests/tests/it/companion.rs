//! The join as a cluster's companion, with this test as the worker.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use flow_runtime::__private::core::yson::{self, Node};

use crate::protocol::{self as pb, Client};
use crate::support::{ACTION_HEADER, HIT_HEADER, JOIN, Running, Sandbox};

const STREAMS: [&str; 3] = ["hit", "action", "joined_action"];
/// The example's `out_of_orderness_bound`.
const DISORDER: u64 = 10;

struct Event {
    hit: u64,
    hit_time: u64,
    time: u64,
    /// The columns after `hit_id` and `hit_time`, for a CSV file and for a worker.
    rest: [String; 2],
}

/// Hits and actions, each out of order but never late. Some actions repeat, come too late, or have no hit.
fn events() -> [Vec<Event>; 2] {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut hits, mut actions) = (Vec::new(), Vec::new());
    for hit in 0..1500 {
        let hit_time = 1000 + hit / 10;
        if rng.u8(..10) > 0 {
            hits.push(Event { hit, hit_time, time: hit_time, rest: [format!("p{hit}"), format!("p{hit}")] });
        }
        for _ in 0..rng.u8(..4) {
            let (time, is_click) = (hit_time + rng.u64(..13), rng.u8(..3) == 0);
            let rest = [format!("{is_click},{time}"), format!("%{is_click}; {time}u")];
            actions.push(Event { hit, hit_time, time, rest });
        }
    }
    [hits, actions].map(|mut events| {
        events.sort_by_cached_key(|event| event.time + rng.u64(..DISORDER));
        events
    })
}

fn start(sandbox: &Sandbox, port: u16) -> (Running, SocketAddr) {
    let mut command = sandbox.command(JOIN, "");
    command
        .env("YT_FLOW_MODE", "Worker")
        .env("YT_FLOW_COMPANION_CONFIG", format!("{{port={port};key=secret}}"));
    let mut running = Running::start(&mut command);
    running.wait_to_say("\n");
    let said = running.stderr();
    let address: SocketAddr = said.split_whitespace().last().unwrap().parse().expect(&said);
    assert!(address.ip().is_loopback() && !said.contains("secret"), "{said}");
    (running, address)
}

/// All that lasts from one batch to the next.
#[derive(Default)]
struct Worker {
    states: BTreeMap<Vec<u8>, Vec<u8>>,
    timers: BTreeSet<(u64, Vec<u8>)>,
    watermarks: [u64; 2],
    rows: Vec<String>,
}

impl Worker {
    /// The events, and the timers that are due.
    fn request(&mut self, stream: usize, events: &[Event]) -> pb::Request {
        let mut request = pb::Request { computation: "join".into(), ..Default::default() };
        for (number, Event { hit, hit_time, time, rest: [_, rest] }) in events.iter().enumerate() {
            let payload = pb::row(&format!("h{hit}; {hit_time}u; {rest}"));
            let (id, spec_id) = (number.to_string(), stream as i64);
            let message = pb::Message { id, system_time: 1, payload, spec_id, event_time: Some(*time) };
            request
                .messages
                .push(pb::Keyed { message, key: pb::row(&format!("{hit}u; h{hit}; {hit_time}u")) });
        }
        let watermark = self.watermarks[0].min(self.watermarks[1]);
        for (number, (trigger, key)) in self.timers.extract_if(.., |timer| timer.0 <= watermark).enumerate() {
            let (id, stream) = (format!("t{number}"), "timer".into());
            request.timers.push(pb::Timer {
                id,
                system_time: 1,
                event_time: Some(1),
                stream,
                key,
                trigger: Some(trigger),
            });
        }
        let watermarks = STREAMS.into_iter().zip(self.watermarks);
        request
            .watermarks
            .extend(watermarks.map(|(stream, time)| pb::Watermark { stream: stream.into(), time }));

        let keys: BTreeSet<_> = request
            .messages
            .iter()
            .map(|it| &it.key)
            .chain(request.timers.iter().map(|it| &it.key))
            .collect();
        let item = |key: &Vec<u8>| {
            let value = self.states.get(key).cloned().unwrap_or_else(|| pb::row("#; #; #"));
            pb::Item { key: key.clone(), reset: false, value: Some(value) }
        };
        let schema = "[{name=click_time; type=uint64}; {name=hit_payload; type=string}; {name=show_time; type=uint64}]";
        let (name, schema, items) =
            ("/join-state".into(), Some(pb::binary(schema)), keys.into_iter().map(item).collect());
        request.external_states.push(pb::State { name, schema, items, format: None });
        request
    }

    fn commit(&mut self, request: &pb::Request, effects: pb::Effects) {
        for group in effects.groups {
            for timer in group.timers {
                let parent = &request.messages[group.parents[0].parse::<usize>().unwrap()];
                self.timers.insert((timer.trigger, parent.key.clone()));
            }
            for message in group.messages {
                assert_eq!(STREAMS[message.spec_id as usize], "joined_action");
                let cell = |value: &Node| yson::to_text(value).trim_matches(['"', '%', 'u']).to_owned();
                self.rows.push(pb::values(&message.payload).iter().map(cell).collect::<Vec<_>>().join(","));
            }
        }
        for item in effects.external_states.into_iter().flat_map(|state| state.items) {
            match item.value {
                Some(value) => self.states.insert(item.key, value),
                None => self.states.remove(&item.key),
            };
        }
    }
}

/// The job, from the config that a launch would send.
fn job(sandbox: &Sandbox) -> pb::JobInfo {
    let config = pb::parse(&sandbox.run(JOIN, "spec").exits(0).stdout);
    let part = |path: &[&str]| yson::to_binary(config.at(path).unwrap());
    let stream = |(spec_id, name): (_, &str)| pb::Stream {
        name: name.into(),
        spec_id,
        schema: part(&["spec", "streams", name, "schema"]),
    };
    let streams = (0..).zip(STREAMS).map(stream).collect();
    pb::JobInfo {
        spec: part(&["spec", "computations", "join"]),
        dynamic_spec: pb::binary("{}"),
        streams,
        resources: Vec::new(),
    }
}

#[test]
fn a_whole_run_gives_the_embedded_engines_rows_though_the_companion_is_killed() {
    let (sandbox, events) = (Sandbox::new(), events());
    for ((name, header), events) in
        [("hit.csv", HIT_HEADER), ("action.csv", ACTION_HEADER)].into_iter().zip(&events)
    {
        let lines = events.iter().map(|it| format!("h{},{},{}\n", it.hit, it.hit_time, it.rest[0]));
        sandbox.write(name, header.to_owned() + &lines.collect::<String>());
    }
    sandbox
        .run(JOIN, "run -i hit=hit.csv -i action=action.csv -o joined_action=joined.csv --fail-on-late")
        .exits(0);

    let info = Some(job(&sandbox));
    let (mut companion, address) = start(&sandbox, 0);
    let mut client = Client::connect(address);
    let put = pb::Request { computation: "join".into(), info: info.clone(), ..Default::default() };
    assert_eq!(client.call::<pb::PutJobResponse>("PutJob", &put).unwrap().status, Some(0));

    let (mut worker, mut repairs) = (Worker::default(), 0);
    let mut batches = events.each_ref().map(|events| events.chunks(70));
    for number in 0.. {
        if number == 20 {
            drop(companion);
            companion = start(&sandbox, address.port()).0;
            client = Client::connect(address);
        }
        let stream = usize::from(worker.watermarks[1] < worker.watermarks[0]);
        let events = batches[stream].next().unwrap_or_default();
        let mut request = worker.request(stream, events);
        let mut response: pb::BatchResponse = client.call("ProcessBatch", &request).unwrap();
        if response.status == Some(2) {
            (request.info, repairs) = (info.clone(), repairs + 1);
            response = client.call("ProcessBatch", &request).unwrap();
        }
        assert_eq!(response.status, Some(0));
        worker.commit(&request, response.effects.unwrap_or_default());
        if worker.watermarks[stream] == u64::MAX {
            break;
        }
        let reached = events.iter().map(|event| event.time - DISORDER).max().unwrap_or(u64::MAX);
        worker.watermarks[stream] = worker.watermarks[stream].max(reached);
    }

    worker.rows.sort();
    assert_eq!(worker.rows, sandbox.csv_rows("joined.csv"));
    assert!(worker.rows.len() > 500 && worker.rows.iter().any(|row| row.contains("true")));
    assert_eq!((repairs, worker.states.len(), worker.timers.len()), (1, 0, 0));
}

#[test]
fn a_companion_that_cannot_serve_says_why() {
    let sandbox = Sandbox::new();
    let (_first, address) = start(&sandbox, 0);
    let mut command = sandbox.command(JOIN, "");
    Running::start(command.env("YT_FLOW_MODE", "Worker")).wait().exits(2).says("YT_FLOW_COMPANION_CONFIG");
    command.env("YT_FLOW_COMPANION_CONFIG", format!("{{port={}}}", address.port()));
    Running::start(&mut command).wait().exits(1).says(&format!("cannot serve on {address}"));
}
