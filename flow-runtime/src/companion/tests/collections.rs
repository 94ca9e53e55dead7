//! Collections and expiry on a cluster, which keeps whole values, may repeat a request, and may fire a timer late or twice.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::operator::Definition;
use crate::prelude::*;
use crate::testing::TestComputation;

#[derive(FlowRow, Clone, Copy)]
struct Use<'a> {
    #[flow(event_time, unit = "s")]
    time: u64,
    word: &'a str,
}

#[derive(FlowRow, Default, Debug)]
struct Total {
    uses: u64,
}

#[derive(FlowRow)]
struct Summary {
    text: String,
}

const STATES: [&str; 3] = ["uint64_map", "uint64_list", "total"];

#[computation(id = "uses", key = word)]
fn on_use(
    row: Message<Use>,
    #[flow(ttl = "9s")] mut set: MapState<u64, ()>,
    #[flow(ttl = "4s")] mut times: ListState<u64>,
    #[flow(ttl = "2s")] mut total: State<Total>,
    mut out: Output<Summary>,
) {
    set.insert(row.time % 16, ());
    times.push(row.time);
    total.get_or_default().uses += 1;
    out.emit(Summary { text: format!("{} {set:?} {times:?} {total:?}", row.word) });
}

const STREAMS: [(&str, &str); 2] = [("use", "time: uint64, word: utf8"), ("summary", "text: utf8")];

#[test]
fn rows_see_what_they_see_embedded_and_no_state_is_left() {
    let handlers = Handlers::new().with(on_use);
    let spec = Definition::new(None, handlers.clone()).spec().0.unwrap().document;
    let spec = yson::to_text(spec.at(&["spec", "computations", "uses"]).unwrap());
    let service = Service::new(handlers.clone());
    for seed in 0..5 {
        let (mut rng, mut embedded) = (Rng::with_seed(seed), TestComputation::new(handlers.clone(), "uses"));
        let (mut states, mut timers) =
            (BTreeMap::<(String, String), Vec<u8>>::new(), BTreeSet::<(u64, String)>::new());
        for watermark in 100..190 {
            let mut request = request("uses", &spec[1..spec.len() - 1], &STREAMS);
            request.watermarks.push(pb::Watermark { stream: "use".into(), time: watermark });
            for name in STATES {
                let own = states.iter().filter(|((state, _), _)| state == name);
                let values: Vec<_> = own.map(|((_, word), value)| (&**word, value.clone())).collect();
                request.internal_states.push(state(name, None, &values));
            }
            for timer in timers.clone().into_iter().filter(|(trigger, _)| *trigger <= watermark) {
                // A timer is held back, fired, or fired and kept to be fired again.
                let fate = rng.u8(..4);
                if fate > 0 {
                    request = request.timer("flow_expiry", &timer.1, Some(timer.0));
                }
                if fate > 1 {
                    timers.remove(&timer);
                }
            }
            for _ in 0..rng.usize(..4) * usize::from(watermark < 150) {
                let row =
                    Use { time: watermark - 5 + rng.u64(..9), word: rng.choice(["a", "b", "c"]).unwrap() };
                request = request.message(0, row.word, &format!("{}u; {}", row.time, row.word));
                request.messages.last_mut().unwrap().message.event_time = Some(row.time);
                embedded.message(row, row.time);
            }

            let respond =
                || call::<pb::BatchResponse>(&service, Method::ProcessBatch, &request.encode_to_vec());
            let [effects, repeated] =
                [respond(), respond()].map(|it| it.unwrap().effects.unwrap_or_default());
            assert_eq!(effects.encode_to_vec(), repeated.encode_to_vec());
            let (word, mut emitted) =
                (|key: &[u8]| pb::values(key)[1].as_str().unwrap().to_owned(), Vec::new());
            for group in effects.groups {
                let messages = request.messages.iter().map(|it| (&it.message.id, &it.key));
                let mut inputs = messages.chain(request.timers.iter().map(|it| (&it.id, &it.key)));
                let (_, key) = inputs.find(|(id, _)| **id == group.parents[0]).unwrap();
                timers.extend(group.timers.iter().map(|timer| (timer.trigger, word(key))));
                emitted.extend(
                    group.messages.iter().map(|it| pb::values(&it.payload)[0].as_str().unwrap().to_owned()),
                );
            }
            for state in effects.internal_states {
                for item in state.items {
                    let place = (state.name.clone(), word(&item.key));
                    match item.value {
                        Some(value) => states.insert(place, value),
                        None => states.remove(&place),
                    };
                }
            }
            let expected = embedded.set_watermark(watermark).run().output::<Summary>();
            assert_eq!(emitted, Vec::from_iter(expected.into_iter().map(|row| row.text)), "seed {seed}");
            assert!(watermark != 149 || states.len() >= 3);
        }
        assert!(states.is_empty() && timers.is_empty(), "seed {seed}: {states:?} {timers:?}");
    }
}

#[test]
fn a_job_whose_spec_has_no_timer_stream_for_expiry_is_refused() {
    let states = STATES.join("; ");
    let spec = format!(
        "{TRANSFORM} input_stream_ids = [use]; output_stream_ids = [summary]; parameters = {{internal_states = [{states}]}}"
    );
    let outcome =
        run(Handlers::new().with(on_use), &request("uses", &spec, &STREAMS).message(0, "a", "1000u; a"));
    assert_fails(outcome, &["lacks the timer stream `flow_expiry`"]);
}

#[test]
fn a_timer_sees_what_expires_after_its_trigger_whatever_else_its_request_has() {
    #[computation(id = "uses", key = word)]
    fn on_use(
        _: Message<Use>,
        #[flow(ttl = "10s")] mut total: State<Total>,
        _: Timers,
        mut out: Output<Summary>,
    ) {
        out.emit(Summary { text: format!("row finds {}", total.get().is_some()) });
        total.set(Total { uses: 7 });
    }
    #[computation(id = "uses")]
    fn on_timer(_: Timer, total: State<Total>, mut out: Output<Summary>) {
        out.emit(Summary { text: format!("timer finds {:?}", total.get().map(|it| it.uses)) });
    }
    let handlers = Handlers::new().with(on_use).with(on_timer);
    let pipeline = Definition::new(None, handlers.clone()).spec().0.unwrap();
    let timers = &pipeline.computation("uses").unwrap().timers;
    let own = &timers.iter().find(|it| it.id != "flow_expiry").unwrap().id;
    let spec = yson::to_text(pipeline.document.at(&["spec", "computations", "uses"]).unwrap());
    let stored = state("total", None, &[("a", pb::binary("{uses = 1u; _written_at = 100u}"))]);

    for has_row in [true, false] {
        let mut request = request("uses", &spec[1..spec.len() - 1], &STREAMS);
        request.watermarks.push(pb::Watermark { stream: "use".into(), time: 120 });
        request.internal_states.push(stored.clone());
        request = request.timer("flow_expiry", "a", Some(110)).timer(own, "a", Some(105));
        if has_row {
            request = request.message(0, "a", "121u; a");
            request.messages[0].message.event_time = Some(121);
        }
        let lines = run(handlers.clone(), &request).unwrap();
        let found: Vec<_> = lines.iter().filter(|line| line.contains("finds")).collect();
        let expected = ["t1 -> 1: timer finds Some(1)", "m0 -> 1: row finds false"];
        assert_eq!(found, expected[..1 + usize::from(has_row)], "{lines:?}");
    }
}
