//! `--listen`, against a run in progress.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::{JOIN, Running, Sandbox};

const FOLLOW: &str =
    "run -i hit=hit.csv -i action=action.csv -o joined_action=csv:out/ --state state --follow";

fn address(running: &mut Running) -> String {
    running.wait_to_say("/\n");
    running.stderr().split_once("http://").unwrap().1.split_once('/').unwrap().0.to_owned()
}

fn get(address: &str, path: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn metrics_health_and_the_page_follow_the_run() {
    let sandbox = Sandbox::with_sample();
    let mut running = sandbox.start(JOIN, &format!("{FOLLOW} --checkpoint-interval 50ms --listen 0"));
    let address = address(&mut running);
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let _silent_client = TcpStream::connect(&address).unwrap();
    let mut wait_for = |lines: &[&str]| {
        running.wait_until(&lines.join("\n"), |_| {
            let metrics = get(&address, "/metrics");
            lines.iter().all(|expected| metrics.lines().any(|line| line == *expected))
        });
    };
    wait_for(&[
        r#"flow_input_rows_total{input="action",computation="action_reader"} 5"#,
        r#"flow_input_holds_time{input="hit",computation="hit_reader"} 1"#,
        r#"flow_stream_watermark_seconds{stream="hit"} 997"#,
        r#"flow_keys{computation="join"} 4"#,
        "# TYPE flow_checkpoint_time_seconds gauge",
    ]);
    sandbox.append("hit.csv", "secret-id,2000,/secret\n");
    sandbox.append("action.csv", "secret-id,2000,false,2005\n");
    wait_for(&[
        r#"flow_output_rows_total{output="joined_action",place="out/"} 3"#,
        r#"flow_timers_fired_total{computation="join"} 4"#,
        "flow_caught_up 1",
    ]);

    let page = get(&address, "/");
    for expected in [
        "Content-Type: text/html",
        "<title>action_reader</title>",
        ">by hit_id, hit_time</text>",
        ">1 key, 1 timer</text>",
        "<td>joined_action</td><td>3</td>",
        "Time waits for the input hit",
        "1970-01-01T00:33:10Z",
        " ago</dd>",
    ] {
        assert!(page.contains(expected), "no {expected} in {page}");
    }
    assert!(!page.contains("secret") && !page.contains("://"), "{page}");
    assert!(get(&address, "/healthz").starts_with("HTTP/1.1 200"));
    assert!(get(&address, "/hit.csv").starts_with("HTTP/1.1 404"));
    running.stop().exits(0);
}

#[test]
fn a_port_in_use_fails_before_anything_is_written() {
    let (sandbox, taken) = (Sandbox::with_sample(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    sandbox
        .run(JOIN, &format!("{FOLLOW} --listen {address}"))
        .exits(1)
        .says(&format!("cannot listen on {address}"));
    assert_eq!(sandbox.list("."), ["action.csv", "hit.csv"]);
}
