//! The service behind its gRPC server, on loopback.

use std::net::SocketAddr;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::batches::{Out, Text, trail};
use super::*;
use crate::companion::grpc;
use crate::prelude::*;
use crate::server::Server;

/// The server lasts as long as the tests do.
fn start(handlers: Handlers) -> SocketAddr {
    let server = Server::bind("127.0.0.1:0").unwrap();
    let address = server.address;
    thread::spawn(|| grpc::serve(server, Service::new(handlers)));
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

static PAUSE: Barrier = Barrier::new(2);
static ROWS_SEEN: AtomicUsize = AtomicUsize::new(0);
static CALL_ENDED: Barrier = Barrier::new(2);

/// Its states are dropped when a call ends, however it ends.
#[derive(FlowRow, Default)]
#[flow(state = "end")]
struct EndSignal {
    unused: bool,
}

impl Drop for EndSignal {
    fn drop(&mut self) {
        CALL_ENDED.wait();
    }
}

#[computation(id = "slow", spec = false)]
fn pause_at_first_row(_: Message<Text>, mut end: State<EndSignal>) {
    if ROWS_SEEN.fetch_add(1, Ordering::SeqCst) == 0 {
        end.get_or_default();
        PAUSE.wait();
        PAUSE.wait();
    }
}

#[test]
fn a_cancelled_batch_is_not_run_to_its_end() {
    let client = pb::Client::connect(start(Handlers::new().with(pause_at_first_row)));
    let spec = format!("{TRANSFORM} input_stream_ids = [a]; parameters = {{internal_states = [end]}}");
    let request =
        (0..1000).fold(request("slow", &spec, &[("a", "text: utf8")]), |it, _| it.message(0, "x", "p"));
    client.cancel("ProcessBatch", &request, || _ = PAUSE.wait());
    // This call follows the cancellation on one connection, so its answer shows that the server has seen that.
    client.call::<()>("ListJobs", &request).unwrap();
    PAUSE.wait();
    CALL_ENDED.wait();
    assert_eq!(ROWS_SEEN.load(Ordering::SeqCst), 64);
}

#[test]
fn a_bad_call_fails_alone_and_large_messages_pass() {
    let (handlers, request) = trail();
    let client = pb::Client::connect(start(handlers));
    let batch = |values: &str| {
        client.call::<pb::BatchResponse>("ProcessBatch", &request.clone().message(0, "x", values))
    };
    let (code, text) = batch("fail").unwrap_err();
    assert!(code == 13 && text.contains("100%25%20as%20asked%20%E2%98%83%0A"), "{text}");
    assert!(batch("panic").unwrap_err().1.contains("as%20asked"));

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
