use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::thread;

use flow_core::spec::SpecSource;

use super::*;
use crate::engine::{
    CheckpointReport, Holder, InputReport, LateRows, OutputReport, Phase, Pusher, StreamReport,
};

const NOW: u64 = 1_700_000_100;
/// Means something in HTML and in a label of Prometheus's.
const ODD_NAME: &str = "<b>\"a\\b\"\n&";

fn report(rows: u64) -> Report {
    let pushed_by = Some(Pusher { location: "hit.csv, line 9".to_owned(), event_time: 1_234_567_890 });
    let late = LateRows {
        rows: 3,
        fate: crate::engine::LateFate::Delivered,
        behind_seconds: 1,
        needed_bound_seconds: None,
        pushed_by,
    };
    Report {
        phase: Phase::Running,
        inputs: vec![InputReport {
            name: ODD_NAME.to_owned(),
            computation: "reader".to_owned(),
            rows,
            rejected: 2,
            withheld: 0,
            skipped_lines: 0,
            watermark: NOW - 90,
            partitions: 4,
            progress: Some((1, 4)),
            status: None,
        }],
        streams: vec![
            StreamReport { name: "hit".to_owned(), rows, watermark: NOW - 90, late: Some(late) },
            StreamReport { name: "unknown".to_owned(), rows: 0, watermark: 0, late: None },
            StreamReport { name: "ended".to_owned(), rows: 0, watermark: u64::MAX, late: None },
        ],
        outputs: vec![OutputReport {
            current_status: Default::default(),
            name: "hit".to_owned(),
            place: ODD_NAME.to_owned(),
            rows,
            status: None,
        }],
        checkpoint: Some(CheckpointReport { number: 6, committed_at: NOW - 7, state_bytes: 2500 }),
        holding_back: Some(Holder {
            input: ODD_NAME.to_owned(),
            partition: Some(ODD_NAME.to_owned()),
            watermark: NOW - 90,
            quiet_seconds: Some(30),
        }),
        ..Report::default()
    }
}

/// A run that read 1,000 rows long ago, and 500 in its last two seconds.
fn view() -> StatusView {
    let (start, mut history) = (Instant::now(), ReportHistory::default());
    history.add(start, report(0));
    history.add(start + Duration::from_secs(60), report(1000));
    StatusView {
        program: ODD_NAME.to_owned(),
        rates: history.rates(start + Duration::from_secs(62), &report(1500)),
        report: report(1500),
        counters: [(ODD_NAME, 12)].into(),
        started_at: NOW - 62,
        now: NOW,
    }
}

fn page() -> String {
    let text = "{spec = {computations = {reader = {
        computation_class_name = TSwiftPassthroughOrderedSourceComputation; output_stream_ids = [hit];
        source_streams = {queue = {source_class_name = TQueueSource}}}}}}";
    let (spec, diagnostics) = Spec::parse(&SpecSource::new("test", text));
    page::render(&GraphPicture::new(&spec.unwrap_or_else(|| panic!("{diagnostics}"))), &view())
}

#[test]
fn the_page_has_recent_rates_ages_and_who_holds_time() {
    let page = page();
    for expected in [
        "<td>1,500</td><td>250 rows/s</td><td>2</td><td>4</td><td>1m 30s</td>",
        ">250 rows/s, 3 late</text>",
        ">2023-11-14T22:13:30Z</text>",
        ">holds time back</text>",
        "<dd>7s ago</dd>",
        "<dd>2.50 kB</dd>",
        "It has been quiet for 30s.",
    ] {
        assert!(page.contains(expected), "no {expected} in {page}");
    }
}

#[test]
fn the_page_shows_names_as_text_and_nothing_of_a_row() {
    let page = page();
    assert!(!page.contains("<b>"), "{page}");
    assert!(page.contains("<h1>&lt;b&gt;&quot;a\\b&quot;\n&amp;</h1>"), "{page}");
    assert!(!page.contains("1234567890") && !page.contains("2009-"), "{page}");
}

#[test]
fn metrics_escape_labels_and_leave_out_what_is_not_known() {
    let text = metrics::render(&view());
    for expected in [
        "# TYPE flow_input_rows_total counter",
        r#"flow_input_rows_total{input="<b>\"a\\b\"\n&",computation="reader"} 1500"#,
        r#"flow_input_read_ratio{input="<b>\"a\\b\"\n&",computation="reader"} 0.25"#,
        r#"flow_counter_total{name="<b>\"a\\b\"\n&"} 12"#,
        "# TYPE flow_stream_watermark_seconds gauge",
        r#"flow_stream_watermark_seconds{stream="ended"} +Inf"#,
        r#"flow_stream_late_rows_total{stream="unknown"} 0"#,
        "flow_checkpoint_time_seconds 1700000093",
    ] {
        assert!(text.lines().any(|line| line == expected), "no {expected} in {text}");
    }
    assert!(!text.contains(r#"flow_stream_watermark_seconds{stream="unknown"}"#), "{text}");
}

#[test]
fn open_windows_and_waiting_rows_are_metrics_of_the_computations_that_can_have_them() {
    let computation = |id: &str, open_windows, waiting_rows| crate::engine::ComputationReport {
        id: id.to_owned(),
        open_windows,
        waiting_rows,
        ..Default::default()
    };
    let mut view = view();
    view.report.computations = vec![computation("count", Some(3), None), computation("join", None, Some(0))];
    let text = metrics::render(&view);
    let is_wanted =
        |line: &&str| line.starts_with("flow_open_windows") || line.starts_with("flow_waiting_rows");
    assert_eq!(
        text.lines().filter(is_wanted).collect::<Vec<_>>(),
        [r#"flow_open_windows{computation="count"} 3"#, r#"flow_waiting_rows{computation="join"} 0"#]
    );
}

#[test]
fn health_fails_while_a_connector_retries() {
    let mut report = report(0);
    assert_eq!(health(&report).status(), 200);
    report.outputs[0].status = Some("the broker is down".to_owned());
    let response = health(&report);
    assert_eq!((response.status().as_u16(), &**response.body()), (503, "output `hit`: the broker is down\n"));
}

/// Starts a server that answers with the path that it was asked for.
fn start_echo() -> SocketAddr {
    let server = Server::bind("127.0.0.1:0").unwrap();
    let address = server.address;
    thread::spawn(|| {
        http::serve(server, std::future::pending::<()>(), |path| http::text(StatusCode::OK, path))
    });
    address
}

fn send(address: SocketAddr, start: &str, rest: &str) -> String {
    let (mut client, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    write!(client, "{start}{rest}").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    client.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn only_well_formed_reads_are_answered() {
    let address = start_echo();
    let reply = |start: &str, rest: &str| send(address, start, rest);
    assert!(reply("GET /met", "rics?x=1 HTTP/1.1\r\nHost: a\r\n\r\n").ends_with("\r\n\r\n/metrics\n"));
    let head = reply("HEAD / HTTP/1.0\r\n\r\n", "");
    assert!(head.contains("Content-Length: 2\r\n") && head.ends_with("\r\n\r\n"), "{head}");
    assert!(reply("POST / HTTP/1.1\r\n\r\n", "").starts_with("HTTP/1.1 405"));
    assert!(reply("\u{16}\u{3}\u{1}", "").starts_with("HTTP/1.1 400"));
    assert!(reply("GET / HTTP/1.1\r\nCookie: ", &"a".repeat(1 << 20)).starts_with("HTTP/1.1 431"));
    assert_eq!(reply("GET / HT", ""), "");
}

#[test]
fn silent_clients_are_limited_in_number_and_in_time() {
    let address = start_echo();
    let mut silent: Vec<_> =
        (0..http::MAX_CONNECTIONS).map(|_| TcpStream::connect(address).unwrap()).collect();
    assert_eq!(TcpStream::connect(address).unwrap().read(&mut [0]).unwrap(), 0);
    // The one too many was closed at once, so the first is still open. The server closes it at its timeout.
    silent[0].set_nonblocking(true).unwrap();
    assert_eq!(silent[0].read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    silent[1..].iter_mut().for_each(|client| assert_eq!(client.read(&mut [0]).unwrap(), 0));
    assert!(send(address, "GET / HTTP/1.1\r\n\r\n", "").starts_with("HTTP/1.1 200"));
}

#[test]
fn a_bare_port_is_loopback() {
    let parsed = |text: &str| text.parse::<Address>().ok().map(|Address(address)| address);
    assert_eq!(parsed("9090").as_deref(), Some("127.0.0.1:9090"));
    assert_eq!(parsed("[::1]:80").as_deref(), Some("[::1]:80"));
    assert_eq!([":9090", "localhost", "70000", "http://localhost:80"].map(parsed), [const { None }; 4]);
}
