//! Finishing, stopping and dropping.

use flow_runtime::connector::{BoxError, Next, Source, SourceContext};

use super::*;

#[test]
fn finishing_closes_the_windows_unless_the_run_is_kept_open() {
    let sandbox = Sandbox::new();
    let closed = || vec![Total { key: 0, events: 3 }];
    for (options, phase, expected) in [
        (RunOptions::new(), Phase::Finished, closed()),
        (RunOptions::new().follow(), Phase::Finished, closed()),
        (durable(&sandbox).keep_open(), Phase::Stopped, vec![]),
        (durable(&sandbox).follow(), Phase::Finished, vec![Total { key: 0, events: 6 }]),
    ] {
        let (run, sender, totals) = start::<Total>(options, "total");
        sender.send_all(events(0..3)).unwrap();
        assert_eq!(run.finish().unwrap().phase, phase);
        assert_eq!(all(totals), expected);
        assert_eq!(sender.send(event(3)).unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(run.stop().unwrap().phase, phase);
    }
}

#[test]
fn stopping_keeps_every_row_that_a_racing_sender_got_through() {
    let (sandbox, mut accepted) = (Sandbox::new(), 0);
    for round in 0..10 {
        let (run, sender, _totals) = start::<Total>(durable(&sandbox), "total");
        assert_eq!(sender.checkpointed_rows(), accepted);
        std::thread::scope(|scope| {
            let sending =
                scope.spawn(|| events(0..u64::MAX).take_while(|row| sender.send(row).is_ok()).count());
            std::thread::sleep(Duration::from_millis(round * 3));
            assert_eq!(run.stop().unwrap().phase, Phase::Stopped);
            accepted += sending.join().unwrap() as u64;
        });
    }
    let (run, _sender, totals) = start::<Total>(durable(&sandbox), "total");
    run.finish().unwrap();
    assert_eq!(all(totals), [Total { key: 0, events: accepted }]);
}

#[test]
fn a_stop_right_after_the_start_handles_the_row_between_them() {
    for _ in 0..200 {
        let (run, sender, seen) = start::<Seen>(RunOptions::new(), "seen");
        sender.send(event(0)).unwrap();
        run.stop().unwrap();
        assert_eq!(ids(seen), [0]);
    }
}

#[test]
fn dropping_the_senders_ends_nothing_and_dropping_the_handle_stops() {
    let sandbox = Sandbox::new();
    let (run, sender, totals) = start::<Total>(durable(&sandbox), "total");
    sender.send_all(events(0..3)).unwrap();
    drop(sender);
    wait_until("the rows", || run.report().inputs[0].rows == 3 && run.report().phase == Phase::CaughtUp);
    drop(run);
    assert_eq!(all(totals), []);

    let (run, sender, totals) = start::<Total>(durable(&sandbox), "total");
    sender.send(event(3)).unwrap();
    one_thread().block_on(async { drop(run) });
    assert_eq!(all(totals), []);

    let (run, _sender, totals) = start::<Total>(durable(&sandbox), "total");
    run.finish().unwrap();
    assert_eq!(all(totals), [Total { key: 0, events: 4 }]);
}

#[test]
fn a_file_is_written_by_a_run_that_finishes_and_not_by_one_that_stops() {
    let sandbox = Sandbox::new();
    let options = || RunOptions::new().output("total", sandbox.path("total.csv"));
    let (run, sender, _seen) = start::<Seen>(options(), "seen");
    sender.send(event(0)).unwrap();
    assert!(run.stop().unwrap_err().to_string().contains("no output file was written; with .state(\"DIR\")"));
    assert_eq!(sandbox.list(""), [""; 0]);

    let (run, sender, _seen) = start::<Seen>(options(), "seen");
    sender.send(event(0)).unwrap();
    run.finish().unwrap();
    assert_eq!(sandbox.csv_rows("total.csv"), ["0,1"]);
}

#[test]
fn a_run_that_follows_files_can_only_be_stopped() {
    let sandbox = Sandbox::new();
    sandbox.write("event.csv", "time,key,id,text\n600,0,1,a\n");
    let mut options = RunOptions::new().input("event", sandbox.path("event.csv")).follow();
    let mut seen = options.receiver::<Seen>("seen");
    let run = app().start(options).unwrap();
    assert_eq!(run.finish().unwrap_err().kind(), ErrorKind::Usage);
    sandbox.append("event.csv", "600,0,2,b\n");
    assert_eq!([(); 2].map(|()| seen.recv().unwrap().unwrap().id), [1, 2]);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| run.wait());
        run.stop().unwrap();
        assert_eq!(waiting.join().unwrap().unwrap().phase, Phase::Stopped);
    });
}

#[test]
fn a_state_that_was_sent_rows_can_be_finished_with_files() {
    let sandbox = Sandbox::new();
    let (run, sender, _totals) = start::<Total>(durable(&sandbox), "total");
    sender.send(event(0)).unwrap();
    run.stop().unwrap();
    sandbox.write("event.csv", "time,key,id,text\n600,0,1,a\n");
    let mut options = durable(&sandbox).input("event", sandbox.path("event.csv"));
    let totals = options.receiver::<Total>("total");
    app().start(options).unwrap().finish().unwrap();
    assert_eq!(all(totals), [Total { key: 0, events: 2 }]);
}

#[test]
fn a_finished_state_takes_no_more_rows() {
    let sandbox = Sandbox::new();
    start::<Total>(durable(&sandbox), "total").0.finish().unwrap();
    let (_run, sender, _totals) = start::<Total>(durable(&sandbox), "total");
    sender.send(event(0)).unwrap();
    assert!(sender.wait_for_checkpoint().unwrap_err().to_string().contains("run with .keep_open()"));
}

#[test]
fn a_finished_state_refuses_a_row_in_a_run_that_follows() {
    let sandbox = Sandbox::new();
    start::<Total>(durable(&sandbox), "total").0.finish().unwrap();
    let (run, sender, _totals) = start::<Total>(durable(&sandbox).follow(), "total");
    std::thread::sleep(Duration::from_millis(100));
    sender.send(event(0)).unwrap();
    assert!(run.stop().unwrap_err().to_string().contains("has new data"));
}

/// It never has a row yet, and fails instead if it is told to.
struct Silent(bool);

impl Source for Silent {
    type Position = ();

    fn open(&mut self, _: Option<()>, _: &SourceContext) -> Result<(), BoxError> {
        if self.0 { Err(std::fmt::Error.into()) } else { Ok(()) }
    }

    fn read(&mut self, _: &SourceContext) -> Result<Next<()>, BoxError> {
        Ok(Next::Nothing)
    }
}

#[derive(FlowRow)]
struct Other {
    key: u64,
}

#[computation(id = "ignore", key = key, spec = false)]
fn ignore(_: Message<Other>) {}

fn beside(source: Silent) -> (RunHandle, RowSender<Event<'static>>, RowReceiver<Seen>) {
    let mut options = RunOptions::new().source("other", source);
    let (sender, seen) = (options.sender("event"), options.receiver("seen"));
    let app = App::from_code().handlers(Handlers::new().with(see).with(ignore));
    (app.start(options).unwrap(), sender, seen)
}

#[test]
fn a_stop_handles_sent_rows_although_another_input_never_answers() {
    let (run, sender, seen) = beside(Silent(false));
    sender.send(event(0)).unwrap();
    drop(run);
    assert_eq!(seen.map_while(Result::ok).map(|it| it.id).collect::<Vec<_>>(), [0]);
}

#[test]
fn the_error_of_a_source_keeps_its_type() {
    let (run, _sender, _seen) = beside(Silent(true));
    let error = run.wait().unwrap_err();
    assert!(error.connector_error().is_some_and(|it| it.is::<std::fmt::Error>()), "{error}");
}
