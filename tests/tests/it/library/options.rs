//! The options that the command line has too, and places that only code can give.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use flow_runtime::connector::{BoxError, Next, Sink, SinkContext, SinkEncoder, Source, SourceContext};
use flow_runtime::{CsvEscape, CsvQuote, ParquetCompression};

use super::*;
use crate::support::JOIN_SPEC;

#[test]
fn text_options_rejects_and_settings_reach_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("event.csv", b"time~key~id~text\n660~0~1~\"caf\xe9\nbad\n600~0~2~=a\\tb\n");
    let options = (RunOptions::new().input("event", sandbox.path("event.csv")))
        .output("seen", sandbox.path("seen.csv"))
        .rejects(sandbox.path("rejects.jsonl"))
        .set("event.out_of_order=2m")
        .fail_on_late()
        .encoding("latin-1")
        .delimiter('~')
        .quote(CsvQuote::None)
        .escape(CsvEscape::Backslash)
        .output_delimiter(';')
        .spreadsheet_safe();
    let report = app().start(options).unwrap().finish().unwrap();
    assert_eq!(sandbox.csv_rows("seen.csv"), ["1;1;\"\"\"café\"", "2;2;\"'=a\tb\""]);
    assert_eq!((report.inputs[0].rows, report.inputs[0].rejected), (2, 1));
    assert_eq!(report.streams.iter().find(|it| it.name == "event").unwrap().watermark, u64::MAX);
    assert!(sandbox.read("rejects.jsonl").contains("line 3"));
}

#[test]
fn an_output_is_partitioned_and_compressed_as_asked() {
    let sandbox = Sandbox::new();
    let options = (RunOptions::new().rows("event", (0..500).map(event)).output("seen", sandbox.path("out/")))
        .output("total", sandbox.path("totals/"))
        .partition_by("total", ["key"]);
    app().start(options.parquet_compression(ParquetCompression::None)).unwrap().finish().unwrap();
    assert!(sandbox.list("totals").contains(&"key=0".to_owned()));

    let options = RunOptions::new().rows("event", (0..500).map(event)).output("seen", sandbox.path("zstd/"));
    app().start(options.parquet_compression(ParquetCompression::Zstd)).unwrap().finish().unwrap();
    let bytes = |directory: &str| -> u64 {
        let files = sandbox.list(directory).into_iter().map(|name| sandbox.path(directory).join(name));
        files.map(|file| file.metadata().unwrap().len()).sum()
    };
    assert!(bytes("zstd") != bytes("out"));
}

#[test]
fn a_bound_that_is_set_keeps_a_sent_row_from_being_late() {
    for (bound, is_late) in [("0s", true), ("2m", false)] {
        let options = RunOptions::new().set(&format!("event.out_of_order={bound}")).fail_on_late();
        let (run, sender, mut seen) = start::<Seen>(options, "seen");
        sender.send(Event { time: UnixTime::from_secs(660), ..event(0) }).unwrap();
        seen.recv().unwrap();
        sender.send(event(1)).unwrap();
        assert_eq!(run.finish().err().map(|error| error.kind()), is_late.then_some(ErrorKind::Data));
    }
}

#[test]
fn a_config_takes_the_place_of_the_apps_spec() {
    let sandbox = Sandbox::new();
    sandbox.write("other.yson", JOIN_SPEC);
    let error = app().start(RunOptions::new().config(sandbox.path("other.yson"))).unwrap_err();
    assert!(error.kind() == ErrorKind::Spec && error.to_string().contains("other.yson"), "{error}");
}

#[test]
fn two_runs_in_one_process_share_nothing_and_each_frees_its_port() {
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    let [(first, to_first, of_first), (second, to_second, of_second)] =
        [0, 1].map(|at| start::<Total>(durable(&sandboxes[at]).listen("0"), "total"));
    let metrics = |run: &RunHandle| {
        let (mut stream, mut reply) =
            (TcpStream::connect(run.status_address().unwrap()).unwrap(), String::new());
        write!(stream, "GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    };
    to_first.send_all(events(0..3)).unwrap();
    to_second.send_all(events(0..5)).unwrap();
    for (run, rows) in [(&first, 3), (&second, 5)] {
        wait_until("the count", || {
            metrics(run).contains(&format!("flow_stream_rows_total{{stream=\"event\"}} {rows}"))
        });
    }
    let mut on_the_same_state = durable(&sandboxes[0]);
    on_the_same_state.sender::<Event>("event");
    assert!(
        app().start(on_the_same_state).unwrap_err().to_string().contains("is running on the state directory")
    );

    first.stop().unwrap();
    wait_until("the port to be free", || TcpListener::bind(first.status_address().unwrap()).is_ok());
    to_second.send(event(5)).unwrap();
    second.finish().unwrap();
    assert_eq!((all(of_first), all(of_second)), (vec![], vec![Total { key: 0, events: 6 }]));
}

#[derive(FlowRow)]
struct Label {
    text: String,
}

#[computation(id = "label", key = key, spec = false)]
fn label(event: Message<Event>, label: Lookup<Label>, mut out: Output<Seen>) {
    out.emit(Seen { id: event.id, count: 0, text: label.get().map_or("none", |it| &it.text).to_owned() });
}

#[test]
fn a_joined_table_is_given_as_rows_and_not_by_a_sender() {
    #[derive(FlowRow)]
    struct Labelled {
        key: u64,
        text: String,
    }
    let app = App::from_code().handlers(Handlers::new().with(label));
    let mut options = RunOptions::new().rows("/label", [Labelled { key: 0, text: "zero".into() }]);
    let (sender, mut seen) = (options.sender::<Event>("event"), options.receiver::<Seen>("seen"));
    let _run = app.start(options).unwrap();
    sender.send(event(0)).unwrap();
    assert_eq!(seen.recv().unwrap().unwrap().text, "zero");

    let mut options = RunOptions::new();
    options.sender::<Labelled>("/label");
    assert!(app.start(options).unwrap_err().to_string().contains("give it with .rows()"));
}

struct Counting(Range<u64>);

impl Source for Counting {
    type Position = u64;

    fn open(&mut self, from: Option<u64>, _: &SourceContext) -> Result<(), BoxError> {
        self.0.start = from.unwrap_or(self.0.start);
        Ok(())
    }

    fn read(&mut self, _: &SourceContext) -> Result<Next<u64>, BoxError> {
        Ok(self.0.next().map_or(Next::End, |id| Next::Rows(vec![event(id)].into(), id + 1)))
    }
}

struct Forwarding(mpsc::Sender<Total>);

impl Sink for Forwarding {
    type Rows = Vec<Total>;
    type Receipt = ();

    fn open(&mut self, _: &SinkContext) -> Result<SinkEncoder<Vec<Total>>, BoxError> {
        Ok(SinkEncoder::rows())
    }

    fn write(&mut self, rows: Vec<Total>) -> Result<(), BoxError> {
        Ok(rows.into_iter().try_for_each(|row| self.0.send(row))?)
    }

    fn prepare(&mut self, _: u64) -> Result<(), BoxError> {
        Ok(())
    }

    fn commit(&mut self, (): ()) -> Result<(), BoxError> {
        Ok(())
    }
}

#[test]
fn sources_and_sinks_are_given_as_values_or_by_a_scheme() {
    let (forward, totals) = mpsc::channel();
    let by_scheme = forward.clone();
    let app = (app().sink_scheme("forward", move |_| Ok(Forwarding(by_scheme.clone()))))
        .source_scheme("count", |address| Ok(Counting(0..address["count://".len()..].parse()?)));
    let options = (RunOptions::new().source("event", Counting(0..1)).source("event", Counting(0..20)))
        .input("event", "count://300")
        .sink("total", Forwarding(forward))
        .output("total", "forward://");
    app.start(options).unwrap().finish().unwrap();
    assert_eq!(Vec::from_iter(totals.try_iter().map(|total| total.events)), [321, 321]);
}

#[test]
fn partitions_that_an_input_would_read_are_refused() {
    let sandbox = Sandbox::new();
    let options = || {
        RunOptions::new()
            .input("event", sandbox.path("lake/*/*.parquet"))
            .output("total", sandbox.path("lake/"))
    };
    let refusal = |options| app().start(options).err().map(|error| error.to_string()).unwrap_or_default();
    assert!(refusal(options().partition_by("total", ["key"])).contains("would be read as part of"));
    assert!(!refusal(options()).contains("would be read as part of"));
}
