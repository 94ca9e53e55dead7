//! Errors as values.

use flow_runtime::RunError;

use super::*;

#[track_caller]
fn refusal(change: impl FnOnce(RunOptions) -> RunOptions) -> RunError {
    app().start(change(RunOptions::new())).unwrap_err()
}

fn sending<T: FlowRow + 'static>(mut options: RunOptions) -> RunOptions {
    options.sender::<T>("event");
    options
}

#[test]
fn a_row_type_that_does_not_fit_is_refused_at_the_start() {
    #[derive(FlowRow)]
    struct Mistyped {
        time: UnixTime,
        key: Vec<u64>,
        id: u64,
        text: String,
    }
    fn receiving<T: FlowRow>(mut options: RunOptions) -> RunOptions {
        options.receiver::<T>("event");
        sending::<Event>(options)
    }
    for (error, place, column) in [
        (refusal(sending::<Mistyped>), "event", "key"),
        (refusal(sending::<Seen>), "event", "time"),
        (refusal(receiving::<Mistyped>), "event", "key"),
        (refusal(receiving::<Seen>), "event", "count"),
    ] {
        let fields = (error.kind(), error.place(), error.column());
        assert_eq!(fields, (ErrorKind::RowType, Some(place), Some(column)), "{error}");
    }
}

#[test]
fn a_wrong_call_is_named_as_it_was_written() {
    let given = || sending::<Event>(RunOptions::new());
    for (options, message) in [
        (RunOptions::new(), "the pipeline needs `.input(\"event\", \"PLACE\")`"),
        (
            given().output("sen", "a.csv"),
            ".output(\"sen\", \"a.csv\"): there is no output `sen`; did you mean `seen`?",
        ),
        (given().output("sen", "x://ann:hunter2@host"), "x://ann:***@host"),
        (given().output("seen", "x://ann:hunter2@host"), "x:// is not supported"),
        (given().input("event", "a.csv"), "a sender must be its input's only place"),
        (sending::<Event>(given()), "a sender must be its input's only place"),
        (given().partition_by("seen", ["id"]), "the stream has no .output()"),
        (given().keep_open(), ".keep_open() needs .state()"),
        (given().workers(0), ".workers() takes 1 to 1024"),
        (given().encoding("klingon"), ".encoding(\"klingon\"): expected a name"),
        (given().delimiter('ж'), ".delimiter(\"ж\"): expected"),
        (given().set("nonsense"), ".set(\"nonsense\"): expected NAME.KEY=VALUE"),
        (given().listen("nowhere"), ".listen(\"nowhere\"): expected PORT"),
    ] {
        let error = app().start(options).unwrap_err();
        assert!(error.to_string().contains(message) && !format!("{error:?}").contains("hunter2"), "{error}");
        assert_eq!(error.kind(), ErrorKind::Usage);
    }
    assert_eq!(refusal(|options| options.input("evnt", "a.csv")).place(), Some("evnt"));
}

#[test]
fn a_wrong_spec_comes_with_its_diagnostics() {
    let error = App::new("mine.yson", "{spec = ").start(RunOptions::new()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Spec);
    assert!(error.to_string().contains("mine.yson:1:"), "{error}");
}

#[test]
fn the_remedy_for_a_stray_quote_is_spelled_as_code() {
    let sandbox = Sandbox::new();
    sandbox.write("event.csv", "time,key,id,text\n600,0,1,\"a\"b\n");
    let options = RunOptions::new().input("event", sandbox.path("event.csv"));
    let error = app().start(options).and_then(|run| run.finish()).unwrap_err().to_string();
    for remedy in [".escape(CsvEscape::Backslash)", ".quote(CsvQuote::None)"] {
        assert!(error.contains(remedy), "{error}");
    }
}

#[test]
fn a_bad_row_of_a_file_has_its_file_line_and_column() {
    let sandbox = Sandbox::new();
    sandbox.write("event.csv", "time,key,id,text\n600,0,1,a\n600,many,2,b\n");
    let options = RunOptions::new().input("event", sandbox.path("event.csv"));
    let error = app().start(options).and_then(|run| run.finish()).unwrap_err();
    assert_eq!((error.kind(), error.place()), (ErrorKind::Data, sandbox.path("event.csv").to_str()));
    assert_eq!((error.row(), error.column()), (Some(RecordNumber::Line(3)), Some("key")));
}

#[test]
fn a_handlers_failure_reaches_the_handle_the_sender_and_the_receiver() {
    let sandbox = Sandbox::new();
    let (run, sender, mut seen) = start::<Seen>(durable(&sandbox), "seen");
    sender.send(event(0)).unwrap();
    seen.recv().unwrap();
    sender.send(Event { text: "poison", ..event(1) }).unwrap();
    let errors = [
        sender.wait_for_checkpoint().unwrap_err(),
        run.wait().unwrap_err(),
        run.finish().unwrap_err(),
        sender.send(event(2)).unwrap_err(),
        seen.recv().unwrap_err(),
    ];
    for error in errors {
        assert_eq!((error.kind(), error.computation()), (ErrorKind::Handler, Some("see")), "{error}");
        assert_eq!((error.place(), error.row()), (Some("event"), Some(RecordNumber::Row(2))));
    }
    assert_eq!(seen.recv().unwrap(), None);
}

#[derive(FlowRow)]
struct Loose {
    time: UnixTime,
    key: Option<u64>,
    id: u64,
    text: String,
}

fn loose(id: u64) -> Loose {
    Loose { time: UnixTime::from_secs(600), key: id.is_multiple_of(2).then_some(0), id, text: String::new() }
}

#[test]
fn a_sent_value_that_its_column_cannot_hold_fails_the_run_or_is_rejected() {
    #[derive(FlowRow)]
    struct Rejected {
        location: String,
    }
    let mut options = RunOptions::new();
    let sender = options.sender::<Loose>("event");
    let run = app().start(options).unwrap();
    sender.send_all((0..6).map(loose)).unwrap();
    let error = run.finish().unwrap_err();
    assert_eq!((error.kind(), error.row()), (ErrorKind::Data, Some(RecordNumber::Row(2))), "{error}");
    assert_eq!(error.column(), Some("key"));

    let sandbox = Sandbox::new();
    let mut options = durable(&sandbox);
    let (sender, seen) = (options.sender::<Loose>("event"), options.receiver::<Seen>("seen"));
    let rejects = options.rejects_receiver::<Rejected>();
    let run = app().start(options).unwrap();
    sender.send_all((0..5).map(loose)).unwrap();
    assert_eq!(sender.wait_for_checkpoint().unwrap(), 5);
    sender.send(loose(5)).unwrap();
    assert_eq!(sender.wait_for_checkpoint().unwrap(), 6);
    run.stop().unwrap();
    assert_eq!(ids(seen), [0, 2, 4]);
    let locations: Vec<_> = rejects.map(|rejected| rejected.unwrap().location).collect();
    assert_eq!(locations, ["event, row 2", "event, row 4", "event, row 6"]);
}

#[derive(FlowRow)]
struct Nested {
    lists: Vec<Option<Vec<u64>>>,
    map: std::collections::BTreeMap<String, Tally>,
}

#[computation(id = "look", spec = false)]
fn nested(_: Message<Nested>) {}

#[test]
fn a_type_is_checked_at_any_depth() {
    #[derive(FlowRow)]
    struct Deeper {
        lists: Vec<Option<Vec<String>>>,
    }
    #[derive(FlowRow)]
    struct OtherValues {
        map: std::collections::BTreeMap<String, Total>,
    }
    fn outcome<T: FlowRow>() -> Result<(), ErrorKind> {
        let mut options = RunOptions::new();
        let _ends = (options.sender::<Nested>("nested"), options.receiver::<T>("nested"));
        let run = App::from_code().handlers(Handlers::new().with(nested)).start(options);
        run.map(drop).map_err(|error| error.kind())
    }
    let refused = Err(ErrorKind::RowType);
    assert_eq!(
        [outcome::<Nested>(), outcome::<Deeper>(), outcome::<OtherValues>()],
        [Ok(()), refused, refused]
    );
}

#[computation(id = "copy", spec = false)]
fn copy(row: Message<Loose>, #[flow(stream = "copy")] mut out: Output<Loose>) {
    out.emit(row.into_inner());
}

#[test]
fn a_row_that_the_receivers_type_cannot_hold_is_an_error_among_the_others() {
    #[derive(FlowRow)]
    struct Strict {
        key: u64,
        id: u64,
    }
    let mut options = RunOptions::new().rows("loose", (0..5).map(loose));
    let copies = options.receiver::<Strict>("copy");
    App::from_code().handlers(Handlers::new().with(copy)).start(options).unwrap().finish().unwrap();
    let outcomes: Vec<_> =
        copies.map(|row| row.map(|it| it.key + it.id).map_err(|error| error.row())).collect();
    let bad = |row| Err(Some(RecordNumber::Row(row)));
    assert_eq!(outcomes, [Ok(0), bad(2), Ok(2), bad(4), Ok(4)]);
}

#[test]
fn nobody_waits_for_a_run_that_does_not_start() {
    let mut options = RunOptions::new().workers(0);
    let (sender, mut seen) = (options.sender::<Event>("event"), options.receiver::<Seen>("seen"));
    app().start(options).unwrap_err();
    assert_eq!(sender.send(event(0)).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(sender.wait_for_checkpoint().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(seen.recv().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn there_is_no_checkpoint_to_wait_for_without_a_state_directory() {
    let (_run, sender, _seen) = start::<Seen>(RunOptions::new(), "seen");
    assert_eq!(sender.wait_for_checkpoint().unwrap_err().kind(), ErrorKind::Usage);
}
