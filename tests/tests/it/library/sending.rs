//! Rows on their way in.

use std::thread;

use super::*;

#[test]
fn a_lone_row_is_handled_in_every_mode_with_no_other_to_push_it() {
    let sandbox = Sandbox::new();
    for options in [RunOptions::new(), RunOptions::new().follow(), durable(&sandbox).keep_open()] {
        let (run, sender, mut seen) = start::<Seen>(options, "seen");
        for id in 0..200 {
            sender.send(event(id)).unwrap();
            assert_eq!(seen.recv().unwrap(), Some(Seen { id, count: id + 1, text: String::new() }));
        }
        assert_eq!(run.finish().unwrap().inputs[0].rows, 200);
        assert_eq!(seen.recv().unwrap(), None);
    }
}

#[test]
fn each_of_several_threads_keeps_its_order_whether_it_sends_singly_or_in_bulk() {
    const EACH: u64 = 20_000;
    let (run, sender, seen) = start::<Seen>(RunOptions::new(), "seen");
    thread::scope(|scope| {
        for key in 0..4 {
            let (sender, mut rng) = (sender.clone(), fastrand::Rng::with_seed(key));
            scope.spawn(move || {
                let mut rows = (0..EACH).map(|id| Event { key, ..event(id) }).peekable();
                while rows.peek().is_some() {
                    let some: Vec<_> = rows.by_ref().take(rng.usize(..600)).collect();
                    match rng.bool() {
                        true => sender.send_all(&some).unwrap(),
                        false => some.iter().for_each(|row| sender.send(row).unwrap()),
                    }
                }
            });
        }
    });
    run.finish().unwrap();
    let seen = all(seen);
    assert_eq!(seen.len() as u64, 4 * EACH);
    assert!(seen.iter().all(|seen| seen.count == seen.id + 1));
}

#[test]
fn a_row_may_borrow_text_that_does_not_outlive_the_call() {
    let (run, sender, mut seen) = start::<Seen>(RunOptions::new(), "seen");
    sender.send(Event { text: &format!("row {}", 1), ..event(1) }).unwrap();
    assert_eq!(seen.recv().unwrap().unwrap().text, "row 1");
    run.finish().unwrap();
}

#[test]
fn a_sender_waits_for_a_receiver_that_is_behind() {
    let (run, sender, seen) = start::<Seen>(RunOptions::new(), "seen");
    let mut sent = 0;
    one_thread().block_on(async {
        let patience = Duration::from_millis(500);
        while let Ok(outcome) = tokio::time::timeout(patience, sender.send_async(large(sent))).await {
            outcome.unwrap();
            sent += 1;
            assert!(sent < 1500, "150 MB are in memory");
        }
    });
    assert_eq!(sender.sent_rows(), sent, "a send that is cancelled has not sent its row");
    thread::scope(|scope| {
        let received = scope.spawn(|| ids(seen));
        sender.send_all((sent..sent + 300).map(large)).unwrap();
        run.finish().unwrap();
        assert_eq!(received.join().unwrap(), Vec::from_iter(0..sent + 300));
    });
}

#[test]
fn tasks_on_one_thread_send_receive_and_finish_without_blocking_each_other() {
    let sandbox = Sandbox::new();
    let mut options = durable(&sandbox);
    let (sender, mut seen) = (options.sender::<Event>("event"), options.receiver::<Seen>("seen"));
    // `spawn` also proves that the futures can move between threads.
    let run = async move {
        let run = app().start_async(options).await.unwrap();
        let sending = tokio::spawn(async move {
            let text = String::from("borrowed");
            sender.send_async(Event { text: &text, ..event(0) }).await.unwrap();
            sender.send_all_async(Vec::from_iter((1..600).map(large))).await.unwrap();
            sender.wait_for_checkpoint_async().await.unwrap()
        });
        let receiving = tokio::spawn(async move {
            let mut ids = Vec::new();
            while let Some(seen) = seen.recv_async().await.unwrap() {
                ids.push(seen.id);
            }
            ids
        });
        assert_eq!(sending.await.unwrap(), 600);
        assert_eq!(run.finish_async().await.unwrap().phase, Phase::Finished);
        assert_eq!(receiving.await.unwrap(), Vec::from_iter(0..600));
    };
    let runtime = one_thread();
    runtime.block_on(runtime.spawn(run)).unwrap();
}

#[test]
fn checkpointed_rows_are_published_and_counted_over_all_runs() {
    let sandbox = Sandbox::new();
    let options = || durable(&sandbox).output("seen", format!("csv:{}/", sandbox.path("out").display()));
    let (run, sender, _totals) = start::<Total>(options(), "total");
    assert_eq!(sender.wait_for_checkpoint().unwrap(), 0);
    for id in 0..20 {
        sender.send(event(id)).unwrap();
        assert_eq!(sender.wait_for_checkpoint().unwrap(), id + 1);
        assert_eq!(sandbox.csv_rows("out").len() as u64, id + 1);
    }
    run.stop().unwrap();

    let (run, sender, totals) = start::<Total>(options(), "total");
    assert_eq!((sender.checkpointed_rows(), sender.sent_rows()), (20, 20));
    sender.send_all(events(20..25)).unwrap();
    run.finish().unwrap();
    assert_eq!(sender.wait_for_checkpoint().unwrap(), 25);
    assert_eq!(all(totals), [Total { key: 0, events: 25 }]);
}

#[test]
fn an_interval_holds_even_while_someone_waits() {
    let sandbox = Sandbox::new();
    let (run, sender, mut seen) = start::<Seen>(durable(&sandbox).checkpoint_interval(PATIENCE * 9), "seen");
    sender.send(event(0)).unwrap();
    seen.recv().unwrap();
    let waiting =
        async { tokio::time::timeout(Duration::from_millis(300), sender.wait_for_checkpoint_async()).await };
    assert!(one_thread().block_on(waiting).is_err());
    run.stop().unwrap();
    assert_eq!(sender.wait_for_checkpoint().unwrap(), 1);
}

#[test]
fn rows_sent_before_the_start_wait_for_it() {
    let mut options = RunOptions::new();
    let (sender, seen) = (options.sender::<Event>("event"), options.receiver::<Seen>("seen"));
    sender.send_all(events(0..3)).unwrap();
    sender.close();
    assert_eq!(app().start(options).unwrap().wait().unwrap().phase, Phase::Finished);
    assert_eq!(ids(seen), [0, 1, 2]);
}

#[test]
fn a_later_row_closes_a_window_while_the_run_goes_on() {
    let (run, sender, mut totals) = start::<Total>(RunOptions::new().follow(), "total");
    sender.send_all(events(0..3)).unwrap();
    sender.send(Event { time: UnixTime::from_secs(660), ..event(3) }).unwrap();
    assert_eq!(totals.recv().unwrap(), Some(Total { key: 0, events: 3 }));
    wait_until("the report", || run.report().inputs[0].rows == 4 && run.report().phase == Phase::CaughtUp);
    assert_eq!((totals.try_recv().unwrap(), totals.has_ended()), (None, false));
    run.finish().unwrap();
    assert!(totals.try_recv().unwrap().is_some() && !totals.has_ended());
    assert_eq!((totals.try_recv().unwrap(), totals.has_ended()), (None, true));
}

#[derive(FlowRow)]
struct Other {
    #[flow(event_time)]
    time: UnixTime,
    key: u64,
}

#[computation(id = "count", key = key, tumbling = "1m", spec = false)]
fn count_other(_: Message<Other>, mut events: Window<Count>) {
    events.add();
}

#[test]
fn a_sender_beside_another_input_holds_time_until_it_is_closed() {
    let sandbox = Sandbox::new();
    sandbox.write("other.csv", "time,key\n601,0\n700,0\n");
    let mut options = RunOptions::new().input("other", sandbox.path("other.csv"));
    let (sender, totals) = (options.sender::<Event>("event"), options.receiver::<Total>("total"));
    let handlers = Handlers::new().with(count).with(count_other).with(total);
    let run = App::from_code().handlers(handlers).start(options).unwrap();
    wait_until("the file's end", || run.report().inputs.iter().any(|input| input.watermark == u64::MAX));
    sender.send_all(events(0..3)).unwrap();
    sender.close();
    assert!(run.wait().unwrap().streams.iter().all(|stream| stream.late.is_none()));
    assert_eq!(all(totals), [Total { key: 0, events: 4 }, Total { key: 0, events: 1 }]);
}

#[test]
fn a_row_from_the_future_makes_no_other_late_in_a_run_that_follows() {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (run, sender, mut seen) = start::<Seen>(RunOptions::new().follow().fail_on_late(), "seen");
    for hours in [20, 1] {
        sender.send(Event { time: UnixTime::from_secs(now + hours * 3600), ..event(hours) }).unwrap();
        assert_eq!(seen.recv().unwrap().unwrap().id, hours);
    }
    run.finish().unwrap();
}
