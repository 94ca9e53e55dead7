//! Ordered delivery on a cluster, which may fire a timer late or twice, and repeat a request.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::operator::Definition;
use crate::prelude::*;
use crate::testing::TestPipeline;

#[derive(FlowRow, Clone, Copy)]
struct Use<'a> {
    #[flow(event_time, unit = "ms", out_of_order = "3s")]
    time: u64,
    word: &'a str,
}

#[derive(FlowRow)]
struct Note {
    text: String,
}

#[derive(FlowRow)]
struct Calls {
    count: u64,
}

/// The count starts again when it expires, so the notes show that too.
fn note(word: &str, what: &str, calls: &mut State<'_, Calls>) -> Note {
    let count = calls.get().map_or(0, |it| it.count);
    calls.set(Calls { count: count + 1 });
    Note { text: format!("{word} {count:03} {what}") }
}

#[computation(id = "uses", key = word, ordered, tumbling = "1500ms")]
fn on_use(
    row: Message<Use>,
    mut times: Window<Vec<u64>>,
    mut calls: State<Calls>,
    mut timers: Timers,
    mut out: Output<Note>,
) {
    times.push(row.time);
    timers.add(UnixTime::from_secs(row.time / 1000 + row.time / 100 % 5 - 1));
    out.emit(note(row.word, &format!("row {}", row.time), &mut calls));
}

#[computation(id = "uses")]
fn on_timer(timer: Timer<&str>, #[flow(ttl = "2s")] mut calls: State<Calls>, mut out: Output<Note>) {
    out.emit(note(timer.key(), &format!("timer {} {}", timer.trigger(), timer.event_time()), &mut calls));
}

#[computation(id = "uses")]
fn on_closed(times: Closed<&str, Vec<u64>>, mut calls: State<Calls>, mut out: Output<Note>) {
    let times_text: Vec<_> = times.iter().map(u64::to_string).collect();
    out.emit(note(times.key(), &format!("window {}", times_text.join(" ")), &mut calls));
}

#[computation(id = "uses")]
fn on_late(row: Late<Use>, mut out: Output<Note>) {
    out.emit(Note { text: format!("late {}", row.time) });
}

fn handlers() -> Handlers {
    Handlers::new().with(on_use).with(on_timer).with(on_closed).with(on_late)
}

fn empty_request(watermark: u64) -> pb::Request {
    let spec = Definition::new(None, handlers()).spec().0.unwrap().document;
    let spec = yson::to_text(spec.at(&["spec", "computations", "uses"]).unwrap());
    let streams = [("use", "time: uint64, word: utf8"), ("note", "text: utf8")];
    let mut request = request("uses", &spec[1..spec.len() - 1], &streams);
    request.watermarks.push(pb::Watermark { stream: "use".into(), time: watermark });
    request
}

fn with_row(request: pb::Request, row: &Use<'_>) -> pb::Request {
    let mut request = request.message(0, row.word, &format!("{}u; {}", row.time, row.word));
    request.messages.last_mut().unwrap().message.event_time = Some(row.time / 1000);
    request
}

fn through_the_companion(rows: &[Use<'_>], rng: &mut Rng) -> Vec<String> {
    let (service, empty) = (Service::new(handlers()), empty_request(0));
    let mut states = BTreeMap::<String, BTreeMap<String, Vec<u8>>>::new();
    let (mut timers, mut emitted) = (BTreeMap::<(u64, String), u64>::new(), Vec::new());
    let (mut rest, mut watermark) = (rows, 0);
    while !rest.is_empty() || !timers.is_empty() {
        let mut request = empty.clone();
        request.watermarks[0].time = watermark;
        for (name, values) in &states {
            let values: Vec<_> = values.iter().map(|(word, value)| (&**word, value.clone())).collect();
            request.internal_states.push(state(name, None, &values));
        }
        // No output may be earlier than this, which is as far as the outputs' watermark can have gone.
        let held = timers.values().copied().fold(watermark, u64::min);
        for timer in timers.clone().into_keys().filter(|(trigger, _)| *trigger <= watermark) {
            // A timer is held back, fired, or fired and kept to be fired again.
            let fate = rng.u8(..4);
            if fate > 0 {
                request = request.timer("flow_waiting_rows", &timer.1, Some(timer.0));
                request.timers.last_mut().unwrap().event_time = Some(timers[&timer]);
            }
            if fate > 1 {
                timers.remove(&timer);
            }
        }
        let batch = rest.split_off(..rng.usize(..6).min(rest.len())).unwrap();
        request = batch.iter().fold(request, with_row);
        watermark = batch.iter().fold(watermark, |known, row| known.max(row.time / 1000 - 3));
        watermark += 10 * u64::from(rest.is_empty());

        let respond = || call(&service, Method::ProcessBatch, &request.encode_to_vec()).unwrap();
        let response: pb::BatchResponse = respond();
        assert!(response.effects == respond().effects, "a repeated request had another answer");
        let effects = response.effects.unwrap_or_default();
        let word = |key: &[u8]| pb::values(key)[1].as_str().unwrap().to_owned();
        for group in effects.groups {
            let messages = request.messages.iter().map(|it| (&it.message.id, &it.key, it.message.event_time));
            let mut inputs = messages.chain(request.timers.iter().map(|it| (&it.id, &it.key, it.event_time)));
            let (_, key, inherited) = inputs.find(|(id, ..)| **id == group.parents[0]).unwrap();
            for timer in &group.timers {
                assert_eq!(timer.stream.as_deref(), Some("flow_waiting_rows"));
                let event_time = timers.entry((timer.trigger, word(key))).or_insert(u64::MAX);
                *event_time = timer.event_time.unwrap().min(*event_time);
            }
            assert!(group.messages.iter().all(|it| it.event_time.or(inherited).unwrap() >= held));
            emitted.extend(group.messages.iter().map(|message| show(&message.payload)));
        }
        for state in effects.internal_states {
            let values = states.entry(state.name).or_default();
            for item in state.items {
                match item.value {
                    Some(value) => values.insert(word(&item.key), value),
                    None => values.remove(&word(&item.key)),
                };
            }
        }
    }
    assert!(states["flow_waiting_rows"].is_empty(), "delivered rows left state behind");
    emitted
}

#[test]
fn rows_timers_and_windows_come_in_the_order_that_they_have_embedded() {
    for seed in 0..8 {
        let mut rng = Rng::with_seed(seed);
        let row = |number: u64| Use {
            time: 100_000 + 400 * number - 100 * rng.u64(..25),
            word: rng.choice(["a", "b", "c"]).unwrap(),
        };
        let rows: Vec<_> = (0..80).map(row).collect();
        let mut test = TestPipeline::new(handlers());
        let embedded = test.push(rows.iter().copied()).finish().output::<Note>();
        let mut expected: Vec<_> = embedded.into_iter().map(|row| row.text).collect();
        let mut found = through_the_companion(&rows, &mut rng);
        expected.sort();
        found.sort();
        assert!(expected.len() > 150);
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn a_late_row_goes_to_its_handler_at_once() {
    let request = with_row(empty_request(100), &Use { time: 99_999, word: "a" });
    let response: pb::BatchResponse =
        call(&Service::new(handlers()), Method::ProcessBatch, &request.encode_to_vec()).unwrap();
    let effects = response.effects.unwrap();
    let emitted: Vec<_> =
        effects.groups.iter().flat_map(|it| &it.messages).map(|it| show(&it.payload)).collect();
    assert!(emitted == ["late 99999"] && effects.internal_states.is_empty(), "{emitted:?}");
}
