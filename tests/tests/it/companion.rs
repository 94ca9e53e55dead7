//! The companion as a process. Whole pipelines run on it through `tests/worker`.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use flow_runtime::__private::core::yson;

use crate::protocol::{self as pb, Client};
use crate::support::{PROBE, Running, Sandbox};

fn start(sandbox: &Sandbox, config: &str) -> (Running, SocketAddr) {
    let mut command = sandbox.command(PROBE, "");
    command.env("YT_FLOW_MODE", "Worker").env("YT_FLOW_COMPANION_CONFIG", format!("{{{config};key=secret}}"));
    let mut running = Running::start(&mut command);
    running.wait_to_say("\n");
    let said = running.stderr();
    let address: SocketAddr = said.lines().next().unwrap().rsplit(' ').next().unwrap().parse().expect(&said);
    assert!(address.ip().is_loopback() && !said.contains("secret"), "{said}");
    (running, address)
}

/// Sends a batch of that many rows, each of which the handler counts.
fn send_orders(sandbox: &Sandbox, client: &Client, orders: usize) {
    let config = pb::parse(&sandbox.run(PROBE, "spec").exits(0).stdout);
    let part = |path: &[&str]| yson::to_binary(config.at(path).unwrap());
    let stream = |(spec_id, name): (_, &str)| pb::Stream {
        name: name.into(),
        spec_id,
        schema: part(&["spec", "streams", name, "schema"]),
    };
    let info = pb::JobInfo {
        spec: part(&["spec", "computations", "obey"]),
        dynamic_spec: pb::binary("{}"),
        streams: (0..).zip(["order", "done"]).map(stream).collect(),
        resources: Vec::new(),
    };
    let message = pb::Message { system_time: 1, payload: pb::row("a; 1u; pass"), ..Default::default() };
    let messages = vec![pb::Keyed { message, key: pb::row("1u; a") }; orders];
    let request =
        pb::Request { computation: "obey".into(), info: Some(info), messages, ..Default::default() };
    assert_eq!(client.call::<pb::BatchResponse>("ProcessBatch", &request).unwrap().status, Some(0));
}

#[test]
fn a_killed_companions_port_can_be_taken_at_once() {
    let sandbox = Sandbox::new();
    let (first, address) = start(&sandbox, "port=0");
    let client = Client::connect(address);
    send_orders(&sandbox, &client, 1);
    drop(first);
    let _second = start(&sandbox, &format!("port={}", address.port()));
    send_orders(&sandbox, &Client::connect(address), 1);
}

#[test]
fn the_worker_collects_handlers_counters_and_can_do_without_them() {
    let sandbox = Sandbox::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let monitoring = taken.local_addr().unwrap();
    let config = format!("port=0; monitoring_port={}; pipeline_path=\"//p\"", monitoring.port());
    let (mut unmonitored, address) = start(&sandbox, &config);
    unmonitored.wait_to_say(&format!("cannot serve metrics on port {} of 127.0.0.1", monitoring.port()));
    send_orders(&sandbox, &Client::connect(address), 1);
    drop((taken, unmonitored));

    let (_companion, address) = start(&sandbox, &config);
    send_orders(&sandbox, &Client::connect(address), 3);
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    for host in ["127.0.0.1"].into_iter().chain(has_ipv6.then_some("::1")) {
        let (mut socket, mut answer) = (TcpStream::connect((host, monitoring.port())).unwrap(), Vec::new());
        let headers = "Host: localhost\r\nAccept: application/x-solomon-spack\r\nAccept-Encoding: zstd";
        write!(socket, "GET /metrics?period=5s&now=2026-01-01T00:00:00Z HTTP/1.1\r\n{headers}\r\n\r\n")
            .unwrap();
        socket.read_to_end(&mut answer).unwrap();
        let text = String::from_utf8_lossy(&answer);
        for part in ["200 OK", "application/x-solomon-spack", "\r\n\r\nSP", "companion\0orders\0//p\0"] {
            assert!(text.contains(part), "{text:?}");
        }
        assert!(answer.ends_with(&3_u64.to_le_bytes()), "{text:?}");
    }
}

#[test]
fn a_companion_that_cannot_serve_says_why() {
    let sandbox = Sandbox::new();
    let (_first, address) = start(&sandbox, "port=0");
    let mut command = sandbox.command(PROBE, "");
    Running::start(command.env("YT_FLOW_MODE", "Worker")).wait().exits(2).says("YT_FLOW_COMPANION_CONFIG");
    command.env("YT_FLOW_COMPANION_CONFIG", format!("{{port={}}}", address.port()));
    Running::start(&mut command).wait().exits(1).says(&format!("cannot serve on {address}"));
}
