//! The service behind its gRPC server, on loopback.

use std::net::{SocketAddr, TcpListener};
use std::sync::Barrier;
use std::thread;

use super::batches::{Out, Text, trail};
use super::*;
use crate::companion::grpc;
use crate::prelude::*;

/// The server lasts as long as the tests do.
fn start(handlers: Handlers) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(|| grpc::serve(listener, Service::new(handlers)));
    address
}

const JOBS: usize = 8;
static GATE: Barrier = Barrier::new(JOBS + 1);

#[computation(id = "busy", spec = false)]
fn wait(row: Message<Text>, mut out: Output<Out>) {
    GATE.wait();
    GATE.wait();
    out.emit(Out { text: row.text });
}

#[test]
fn busy_handlers_hold_up_neither_each_other_nor_other_calls() {
    let address = start(Handlers::new().with(wait));
    let spec = "input_stream_ids = [a]; output_stream_ids = [out]";
    let request = request("busy", spec, &[("a", "text: utf8"), ("out", "text: utf8")]);
    thread::scope(|scope| {
        // Two calls for each job, as when a retry overlaps the first attempt.
        for number in 0..JOBS as u64 {
            let job = pb::Guid { first: number / 2, second: 0 };
            let request = pb::Request { job, ..request.clone() }.message(0, "x", &format!("n{number}"));
            scope.spawn(move || {
                let response = pb::Client::connect(address).call("ProcessBatch", &request).unwrap();
                assert_eq!(meaning(&response), [format!("m0 -> 1: n{number}")]);
            });
        }
        GATE.wait();
        let client = pb::Client::connect(address);
        let probe = client.call::<pb::InfoResponse>("CompanionInfo", &()).map(|it| it.status);
        let removed = client.call::<()>("RemoveJob", &request);
        let left = client.call::<pb::ListJobsResponse>("ListJobs", &request).map(|it| it.jobs.len());
        GATE.wait();
        assert_eq!((probe, removed, left), (Ok(Some(0)), Ok(()), Ok(JOBS / 2 - 1)));
    });
}

#[test]
fn a_bad_call_fails_alone_and_large_messages_pass() {
    let (handlers, request) = trail();
    let client = pb::Client::connect(start(handlers));
    let batch = |values: &str| {
        client.call::<pb::BatchResponse>("ProcessBatch", &request.clone().message(0, "x", values))
    };
    let (code, text) = batch("fail").unwrap_err();
    assert!(code == 13 && text.contains("100%25 as asked %E2%98%83%0A"), "{text}");
    assert!(batch("panic").unwrap_err().1.contains("as asked"));

    let code = |method, body: &[u8]| client.exchange(method, body.to_vec()).unwrap_err().0;
    assert_eq!(code("Nothing", &[0; 5]), 12);
    assert_eq!(code("ProcessBatch", &[1, 0, 0, 0, 0]), 12);
    for body in [&[][..], &[0; 5], &[0, 0x7F, 0xFF, 0xFF, 0xFF], &[0, 0, 0, 0, 2, 0x32, 0x7F]] {
        assert_eq!(code("ProcessBatch", body), 13);
    }
    assert_eq!(client.exchange("GetJfr", vec![0; 5]).unwrap()[5..7], [0x08, 1]);

    let mut large = request.clone().message(0, "x", "p");
    large.messages[0].message.payload =
        [&[0, 1, 0, 0x10, 0x80, 0x80, 0x80, 10][..], &vec![b'p'; 20 << 20]].concat();
    let response: pb::BatchResponse = client.call("ProcessBatch", &large).unwrap();
    assert_eq!(
        pb::values(&response.effects.unwrap().groups[0].messages[0].payload)[1].as_bytes().unwrap().len(),
        20 << 20
    );
}
