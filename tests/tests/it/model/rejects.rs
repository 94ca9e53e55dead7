//! Handlers that reject rows.

use flow_runtime::testing::TestComputation;

use super::*;

/// It acts first and checks afterwards, to show what a rejection leaves behind.
#[computation(id = "main", spec = false)]
fn reject_odd(
    event: Message<Event>,
    mut count: State<Count>,
    mut timers: Timers,
    mut out: Output<Note>,
) -> Result<(), Reject> {
    count.get_or_default().count += 1;
    timers.add(UnixTime::from_secs(event.time + 100));
    out.emit(note(event.time));
    if event.time % 2 == 1 { Err(Reject::new(format_args!("{} is odd", event.time))) } else { Ok(()) }
}

#[computation(id = "main", spec = false)]
fn ignore(_: Timer) {}

fn with_state() -> String {
    simple("timer_streams = {timer = {}}; parameters = {internal_states = [count]}")
}

#[test]
fn a_rejection_undoes_nothing() {
    let builder = TestPipeline::builder(with_state()).handlers(handlers![reject_odd, ignore]);
    let mut test = builder.keep_rejects().start();
    test.push(events([(1, 11), (1, 12), (2, 13)]));
    assert_eq!(test.rejects(), ["11 is odd", "13 is odd"]);
    assert_eq!(notes(&test), ["11", "12", "13"]);
    assert_eq!(test.state::<Count>(Key { key: 1 }), Some(Count { count: 2 }));
    assert_eq!(test.timers::<Key>("main").len(), 3);
}

#[test]
fn a_rejection_fails_a_test_that_does_not_keep_them() {
    let mut test = start(&with_state(), handlers![reject_odd, ignore]);
    assert_fails(|| test.push(events([(1, 10), (1, 11)])), &["rejected a row: 11 is odd", "row 2"]);
}

#[test]
fn one_batch_shows_its_rejections() {
    let mut main = TestComputation::with_handlers(with_state(), "main", handlers![reject_odd, ignore]);
    main.message(Event { key: 1, time: 11 }, 11).message(Event { key: 1, time: 12 }, 12).run();
    assert_eq!(main.rejects(), ["11 is odd"]);
    assert!(main.run().rejects().is_empty());
}

#[test]
fn a_type_of_the_users_own_that_is_called_reject_is_an_ordinary_error() {
    struct Reject;

    impl std::fmt::Display for Reject {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("my own")
        }
    }

    #[computation(id = "main", spec = false)]
    fn fail(_: Message<Event>, _: Output<Note>) -> Result<(), Reject> {
        Err(Reject)
    }

    let mut test = TestPipeline::builder(simple("")).handlers(handlers![fail]).keep_rejects().start();
    assert_fails(|| test.push(events([(1, 10)])), &["failed: my own"]);
}
