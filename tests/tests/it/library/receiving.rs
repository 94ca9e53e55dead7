//! Rows on their way out.

use flow_runtime::AnyRow;

use super::*;

#[test]
fn a_receiver_may_borrow_take_some_columns_or_be_untyped() {
    #[derive(FlowRow)]
    struct Text<'a> {
        text: &'a str,
    }
    let mut options = RunOptions::new().rows("event", [Event { text: "tea", ..event(7) }]);
    let mut texts = options.receiver::<Text>("seen");
    let (totals, states) = (options.receiver::<AnyRow>("total"), options.receiver::<AnyRow>("tally"));
    app().start(options).unwrap().finish().unwrap();
    assert_eq!(texts.recv().unwrap().unwrap().text, "tea");
    assert_eq!(all(totals), [AnyRow::new().with("key", 0).with("events", 1)]);
    assert_eq!(all(states), [AnyRow::new().with("key", 0).with("count", 1)]);
}

#[test]
fn a_full_receiver_holds_up_neither_finish_nor_stop_and_loses_no_row() {
    for end in [RunHandle::finish, RunHandle::stop] {
        let (run, sender, seen) = start::<Seen>(RunOptions::new(), "seen");
        // That is more than the receiver's queue holds, and less than both queues do.
        (0..195).for_each(|id| sender.send(large(id)).unwrap());
        end(&run).unwrap();
        assert_eq!(ids(seen), Vec::from_iter(0..195));
    }
}

#[test]
fn many_lone_rows_do_not_fill_a_receiver() {
    let mut options = RunOptions::new();
    let mut echoes = options.receiver::<AnyRow>("event");
    let (run, sender, seen) = start::<Seen>(options, "seen");
    for id in 0..1000 {
        sender.send(event(id)).unwrap();
        echoes.recv().unwrap();
    }
    run.finish().unwrap();
    assert_eq!(ids(seen), Vec::from_iter(0..1000));
}

#[test]
fn rows_for_a_dropped_receiver_fail_the_run() {
    for is_dropped_first in [true, false] {
        let (run, sender, mut seen) = start::<Seen>(RunOptions::new(), "seen");
        if !is_dropped_first {
            sender.send_all(events(0..2)).unwrap();
            seen.recv().unwrap();
        }
        drop(seen);
        if is_dropped_first {
            sender.send(event(0)).unwrap();
        }
        let error = run.finish().unwrap_err();
        assert_eq!((error.kind(), error.place()), (ErrorKind::Connector, Some("seen")), "{error}");
    }
}

#[test]
fn a_receiver_that_has_had_every_row_may_be_dropped() {
    let (run, sender, mut seen) = start::<Seen>(RunOptions::new(), "seen");
    sender.send(event(0)).unwrap();
    seen.recv().unwrap();
    drop(seen);
    run.finish().unwrap();
}

#[test]
fn the_next_run_gives_the_rows_that_were_not_received_and_no_others() {
    let sandbox = Sandbox::new();
    let (run, sender, mut seen) = start::<Seen>(durable(&sandbox), "seen");
    sender.send_all(events(0..10)).unwrap();
    (0..4).for_each(|id| assert_eq!(seen.recv().unwrap().unwrap().id, id));
    sender.wait_for_checkpoint().unwrap();
    sender.send(event(10)).unwrap();
    run.stop().unwrap();
    drop(seen);

    // Row 3 was given, but nothing had said that it was handled.
    let (run, sender, seen) = start::<Seen>(durable(&sandbox), "seen");
    sender.send(event(11)).unwrap();
    run.stop().unwrap();
    assert_eq!(ids(seen), Vec::from_iter(3..12));

    let (run, sender, seen) = start::<Seen>(durable(&sandbox), "seen");
    sender.send(event(12)).unwrap();
    run.finish().unwrap();
    assert_eq!(ids(seen), [12]);
    assert!(!sandbox.list("state").iter().any(|name| name.starts_with("unreceived")));
}

#[test]
fn a_finished_run_still_gives_the_rows_that_nobody_has_taken() {
    let sandbox = Sandbox::new();
    let (run, sender, totals) = start::<Total>(durable(&sandbox), "total");
    sender.send_all(events(0..3)).unwrap();
    run.finish().unwrap();
    drop(totals);
    for expected in [&[Total { key: 0, events: 3 }][..], &[]] {
        let (run, _sender, totals) = start::<Total>(durable(&sandbox), "total");
        assert_eq!(run.finish().unwrap().phase, Phase::AlreadyFinished);
        assert_eq!(all(totals), expected);
    }
}

#[test]
fn a_damaged_file_of_unreceived_rows_is_refused_and_kept() {
    let sandbox = Sandbox::new();
    let (run, sender, _seen) = start::<Seen>(durable(&sandbox), "seen");
    sender.send(event(0)).unwrap();
    run.stop().unwrap();
    let name = sandbox.list("state").into_iter().find(|name| name.starts_with("unreceived")).unwrap();
    let bytes = std::fs::read(sandbox.path("state").join(&name)).unwrap();
    for length in [0, 10, bytes.len() / 2, bytes.len() - 9, bytes.len() - 1] {
        sandbox.write(&format!("state/{name}"), &bytes[..length]);
        let mut options = durable(&sandbox);
        let _ends = (options.sender::<Event>("event"), options.receiver::<Seen>("seen"));
        let error = app().start(options).unwrap_err();
        assert!(error.to_string().contains(&name) && sandbox.list("state").contains(&name), "{error}");
    }
}

#[test]
fn the_row_in_hand_comes_again_if_the_receiver_is_dropped() {
    let sandbox = Sandbox::new();
    let (run, sender, mut seen) = start::<Seen>(durable(&sandbox), "seen");
    sender.send(event(0)).unwrap();
    seen.recv().unwrap();
    drop((seen, run));
    let (run, _sender, seen) = start::<Seen>(durable(&sandbox), "seen");
    run.stop().unwrap();
    assert_eq!(ids(seen), [0]);
}
