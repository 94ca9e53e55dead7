//! Windows on a cluster, which keeps their state as bytes and may fire a timer late or twice.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::aggregate::{First, Sum};
use crate::operator::Definition;
use crate::prelude::*;
use crate::testing::TestPipeline;

#[derive(FlowRow, Clone, Copy)]
struct Use<'a> {
    #[flow(event_time, unit = "ms", out_of_order = "3s")]
    time: u64,
    word: &'a str,
}

#[derive(FlowRow, Default, Merge)]
struct Uses {
    count: Sum<u64>,
    first: First<u64>,
}

#[derive(FlowRow)]
struct Summary {
    text: String,
}

macro_rules! windows {
    ($($function:ident [$($window:tt)*])*) => {$(
        #[computation(id = "uses", key = word, $($window)*)]
        fn $function(row: Message<Use>, mut uses: Window<Uses>) {
            uses.count.add(1);
            uses.first.add(Timestamp::from_millis(row.time), row.time);
        }
    )*};
}

windows! {
    tumbling [tumbling = "1500ms"]
    sliding [sliding = "4s", every = "1s"]
    session [session = "1s"]
}

#[computation(id = "uses")]
fn on_closed(uses: Closed<&str, Uses>, mut out: Output<Summary>) {
    let (word, count, first) = (uses.key(), uses.count.get(), uses.first.get());
    out.emit(Summary { text: format!("{word} {} {} {count} {first:?}", uses.start(), uses.end()) });
}

/// The rows are within their bound, so the results do not depend on when timers fire.
fn through_the_companion(handlers: &Handlers, rows: &[Use<'_>], rng: &mut Rng) -> Vec<String> {
    let spec = Definition::new(None, handlers.clone()).spec().0.unwrap().document;
    let spec = yson::to_text(spec.at(&["spec", "computations", "uses"]).unwrap());
    let streams = [("use", "time: uint64, word: utf8"), ("summary", "text: utf8")];
    let service = Service::new(handlers.clone());
    let (mut states, mut timers, mut emitted) =
        (BTreeMap::new(), BTreeSet::<(u64, String)>::new(), Vec::new());
    let (mut rest, mut watermark) = (rows, 0);
    while !rest.is_empty() || !timers.is_empty() {
        let mut request = request("uses", &spec[1..spec.len() - 1], &streams);
        request.watermarks.push(pb::Watermark { stream: "use".into(), time: watermark });
        let values: Vec<_> =
            states.iter().map(|(word, value): (&String, &Vec<u8>)| (&**word, value.clone())).collect();
        request.internal_states.push(state("open_windows", None, &values));
        for timer in timers.clone().into_iter().filter(|(trigger, _)| *trigger <= watermark) {
            // A timer is held back, fired, or fired and kept to be fired again.
            let fate = rng.u8(..4);
            if fate > 0 {
                request = request.timer("open_windows", &timer.1, Some(timer.0));
            }
            if fate > 1 {
                timers.remove(&timer);
            }
        }
        let batch = rest.split_off(..rng.usize(..6).min(rest.len())).unwrap();
        for row in batch {
            request = request.message(0, row.word, &format!("{}u; {}", row.time, row.word));
            request.messages.last_mut().unwrap().message.event_time = Some(row.time / 1000);
        }
        watermark = batch.iter().fold(watermark, |known, row| known.max(row.time / 1000 - 3));
        watermark += 10 * u64::from(rest.is_empty());

        let response: pb::BatchResponse =
            call(&service, Method::ProcessBatch, &request.encode_to_vec()).unwrap();
        let effects = response.effects.unwrap_or_default();
        let word = |key: &[u8]| pb::values(key)[1].as_str().unwrap().to_owned();
        for group in effects.groups {
            let messages = request.messages.iter().map(|it| (&it.message.id, &it.key));
            let mut inputs = messages.chain(request.timers.iter().map(|it| (&it.id, &it.key)));
            let (_, key) = inputs.find(|(id, _)| **id == group.parents[0]).unwrap();
            timers.extend(group.timers.iter().map(|timer| (timer.trigger, word(key))));
            emitted.extend(group.messages.iter().map(|message| show(&message.payload)));
        }
        for item in effects.internal_states.into_iter().flat_map(|state| state.items) {
            match item.value {
                Some(value) => states.insert(word(&item.key), value),
                None => states.remove(&word(&item.key)),
            };
        }
    }
    assert!(states.is_empty(), "closed windows left state behind");
    emitted
}

#[test]
fn every_kind_gives_the_rows_that_it_gives_embedded() {
    let closer = || Handlers::new().with(on_closed);
    for (seed, handlers) in
        (0..15).zip([closer().with(tumbling), closer().with(sliding), closer().with(session)].iter().cycle())
    {
        let mut rng = Rng::with_seed(seed);
        let row = |number: u64| Use {
            time: 100_000 + 400 * number - 100 * rng.u64(..25),
            word: rng.choice(["a", "b", "c"]).unwrap(),
        };
        let rows: Vec<_> = (0..80).map(row).collect();
        let mut test = TestPipeline::new(handlers.clone());
        let embedded = test.push(rows.iter().copied()).finish().output::<Summary>();
        let mut expected: Vec<_> = embedded.into_iter().map(|row| row.text).collect();
        let mut found = through_the_companion(handlers, &rows, &mut rng);
        expected.sort();
        found.sort();
        assert!(expected.len() > 10);
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn a_job_whose_spec_has_no_window_is_refused() {
    let spec = format!("{TRANSFORM} input_stream_ids = [use]; output_stream_ids = [summary]");
    let request = request("uses", &spec, &[("use", "time: uint64, word: utf8"), ("summary", "text: utf8")]);
    let outcome = run(Handlers::new().with(session).with(on_closed), &request.message(0, "a", "1000u; a"));
    assert_fails(outcome, &["lacks what its window needs"]);
}

#[test]
fn rows_that_miss_their_window_or_their_turn_are_counted() {
    #[computation(id = "misses_window", key = word, tumbling = "10s")]
    fn windowed(_: Message<Use>, _: Window<Uses>) {}
    #[computation(id = "misses_window")]
    fn closed(_: Closed<&str, Uses>, _: Output<Summary>) {}
    #[computation(id = "misses_turn", key = word, ordered)]
    fn in_order(_: Message<Use>, _: Output<Summary>) {}

    let cases = [
        ("misses_window", Handlers::new().with(windowed).with(closed), 2),
        ("misses_turn", Handlers::new().with(in_order), 3),
    ];
    for (id, handlers, late) in cases {
        let spec = Definition::new(None, handlers.clone()).spec().0.unwrap().document;
        let spec = yson::to_text(spec.at(&["spec", "computations", id]).unwrap());
        let streams = [("use", "time: uint64, word: utf8"), ("summary", "text: utf8")];
        let mut request = request(id, &spec[1..spec.len() - 1], &streams);
        request.watermarks.push(pb::Watermark { stream: "use".into(), time: 105 });
        for time in [99, 105, 104, 80] {
            request = request.message(0, "a", &format!("{time}000u; a"));
            request.messages.last_mut().unwrap().message.event_time = Some(time);
        }
        for requests in 1..=2 {
            run(handlers.clone(), &request).unwrap();
            let counts = crate::system::lock(&crate::companion::metrics::LATE_ROWS).clone();
            assert_eq!(counts[&(id.to_owned(), "use".to_owned())], late * requests, "{id}");
        }
    }
}
