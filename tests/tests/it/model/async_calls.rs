//! `async` handlers. Where calls must overlap they wait for each other, and a generous `timeout` fails the test if they cannot.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use flow_runtime::testing::TestComputation;
use flow_runtime::{EmitOptions, FlowResource};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Barrier, Semaphore};
use tokio::time::sleep;

use super::*;

type Loaded<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(serde::Deserialize)]
struct Width {
    calls: usize,
}

/// Lets calls through only so many at a time.
struct Meeting {
    barrier: Barrier,
    in_flight: AtomicUsize,
    calls: usize,
}

impl FlowResource for Meeting {
    type Params = Width;

    fn load(Width { calls }: Width) -> Loaded<Self> {
        Ok(Self { barrier: Barrier::new(calls), in_flight: AtomicUsize::new(0), calls })
    }
}

impl Meeting {
    /// Later rows tend to end sooner.
    async fn attend(&self, row: u64) {
        assert!(self.in_flight.fetch_add(1, SeqCst) < self.calls, "too many calls are in flight");
        self.barrier.wait().await;
        sleep(Duration::from_millis(3 - row % 4)).await;
        self.in_flight.fetch_sub(1, SeqCst);
    }
}

fn numbered(count: u64) -> impl Iterator<Item = Event> {
    (0..count).map(|key| Event { key, time: 10 })
}

fn keys(count: u64) -> Vec<String> {
    (0..count).map(|key| key.to_string()).collect()
}

#[computation(id = "main", spec = false, concurrency = 50, timeout = "1m")]
async fn meet(event: Message<Event>, meeting: Resource<Meeting>, mut out: Output<Note>) {
    meeting.attend(event.key).await;
    out.emit(note(event.key));
}

#[computation(id = "main", spec = false, concurrency = 50, timeout = "1m")]
async fn meet_records(event: Record<Event>, meeting: Resource<Meeting>, mut out: Output<Note>) {
    meeting.attend(event.key).await;
    out.emit(note(event.key));
}

#[computation(id = "main", spec = false, key = time, timeout = "1m")]
async fn meet_on_one_key(event: Message<Event>, meeting: Resource<Meeting>, mut out: Output<Note>) {
    meeting.attend(event.key).await;
    out.emit(note(event.key));
}

#[test]
fn exactly_concurrency_calls_overlap_and_rows_keep_their_order() {
    for workers in [0, 1, 3] {
        for (handlers, calls) in [(handlers![meet], 50), (handlers![meet_on_one_key], 64)] {
            let builder = TestPipeline::builder(handlers).set(&format!("meeting.calls={calls}"));
            let mut test = builder.workers(workers).start();
            test.push(numbered(calls * 10));
            assert_eq!(notes(&test), keys(calls * 10));
        }
    }
}

#[test]
fn one_batch_has_its_calls_overlap() {
    for handlers in [handlers![meet], handlers![meet_records]] {
        let mut main: TestComputation =
            TestPipeline::builder(handlers).set("meeting.calls=50").computation("main");
        numbered(100).for_each(|event| _ = main.message(event, 10));
        assert_eq!(main.run().output::<Note>(), (0..100).map(note).collect::<Vec<_>>());
    }
}

#[test]
fn a_slow_call_holds_up_no_other() {
    static ENDED: Semaphore = Semaphore::const_new(0);

    #[computation(id = "main", spec = false, concurrency = 2, timeout = "1m")]
    async fn first_ends_last(event: Message<Event>, mut out: Output<Note>) {
        out.emit(note(event.key));
        match event.key {
            0 => ENDED.acquire_many(499).await.unwrap().forget(),
            _ => ENDED.add_permits(1),
        }
        out.emit(note("again"));
    }

    let mut test = TestPipeline::new(handlers![first_ends_last]);
    test.push(numbered(500));
    assert_eq!(notes(&test), keys(500).iter().flat_map(|key| [key, "again"]).collect::<Vec<_>>());
}

/// A server that answers a number with its double.
struct Doubler(std::net::SocketAddr);

#[derive(serde::Deserialize)]
struct NoParams {}

impl FlowResource for Doubler {
    type Params = NoParams;

    fn load(_: NoParams) -> Loaded<Self> {
        let listener = tokio::runtime::Handle::current().block_on(TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let number = socket.read_u64().await.unwrap();
                socket.write_u64(2 * number).await.unwrap();
            }
        });
        Ok(Self(address))
    }
}

#[computation(id = "main", spec = false, timeout = "1m")]
async fn double(
    event: Message<Event>,
    server: Resource<Doubler>,
    mut out: Output<Note>,
) -> Result<(), Box<dyn Error>> {
    let mut socket = TcpStream::connect(server.0).await?;
    socket.write_u64(event.key).await?;
    tokio::task::yield_now().await;
    let doubled = tokio::spawn(async move { socket.read_u64().await }).await??;
    out.emit(note(tokio::task::spawn_blocking(move || doubled / 2).await?));
    Ok(())
}

#[test]
fn tokio_works_inside_a_handler_even_under_another_runtime() {
    let scenario = || assert_eq!(notes(TestPipeline::new(handlers![double]).push(numbered(200))), keys(200));
    scenario();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async { scenario() });
}

#[derive(FlowRow)]
struct Visitor<'a> {
    name: &'a str,
    #[flow(event_time)]
    at: UnixTime,
}

#[derive(FlowRow)]
struct Town {
    town: String,
}

#[derive(serde::Deserialize)]
struct Greeting {
    word: String,
}

#[derive(FlowRow)]
struct Greeted<'a> {
    name: &'a str,
}

#[computation(id = "greet", spec = false, key = name)]
async fn greet(
    visitor: Message<Visitor>,
    town: Lookup<Town>,
    greeting: Params<Greeting>,
    mut out: Output<Note>,
    mut greeted: Output<Greeted>,
) -> Result<(), Reject> {
    let name = visitor.name;
    greeted.emit(Greeted { name });
    sleep(Duration::from_millis(10 - name.len() as u64)).await;
    let town = &town.get().ok_or_else(|| format!("{name} has no town"))?.town;
    let (stream, time) = (visitor.meta().stream(), visitor.event_time().as_secs());
    out.emit(note(format_args!("{} {name} of {town}, {stream} at {time}", greeting.word)));
    Ok(())
}

#[computation(id = "log", spec = false)]
fn log_note(_: Message<Note>, mut out: Output<Key>) {
    out.emit(Key { key: 1 });
}

#[computation(id = "log", spec = false)]
fn log_greeted(_: Message<Greeted>, mut out: Output<Key>) {
    out.emit(Key { key: 0 });
}

#[test]
fn borrowed_rows_lookups_parameters_and_rejections_work() {
    let towns = [("al", "Oslo"), ("cathy", "Rome")].map(|(name, town)| (name, Town { town: town.into() }));
    let builder = TestPipeline::builder(handlers![greet, log_note, log_greeted]).set("greet.word=hi");
    let mut test = builder.table(towns).keep_rejects().start();
    test.push(["al", "bob", "cathy", "dorothy"].map(|name| Visitor { name, at: UnixTime::from_secs(7) }));
    assert_eq!(notes(&test), ["hi al of Oslo, visitor at 7", "hi cathy of Rome, visitor at 7"]);
    assert_eq!(test.rejects(), ["bob has no town", "dorothy has no town"]);
    // The order holds across the two output streams too.
    assert_eq!(test.output::<Key>().iter().map(|it| it.key).collect::<Vec<_>>(), [0, 1, 0, 0, 1, 0]);
}

/// Row 3 misbehaves as its `time` says, and later rows fail before it or never end.
#[computation(id = "main", spec = false, timeout = "2s")]
async fn misbehave(event: Message<Event>, mut out: Output<Note>) -> Result<(), String> {
    match event.key {
        0..3 => return Ok(()),
        3 => sleep(Duration::from_millis(5)).await,
        4 => return Err("a later row failed".into()),
        _ => std::future::pending().await,
    }
    match event.time {
        1 => return Err("no answer".into()),
        2 => panic!("it broke"),
        3 => out.emit_with(note(""), EmitOptions::new().distribute(false)),
        _ => std::future::pending().await,
    }
    Ok(())
}

#[test]
fn a_failure_names_the_earliest_row_that_fails() {
    let reasons = ["no answer", "it broke", "`distribute(false)`", "did not end within its `timeout` of 2s"];
    for (time, reason) in (1..).zip(reasons) {
        let mut test = TestPipeline::new(handlers![misbehave]);
        let parts = ["computation `main` failed", reason, "handler: misbehave", "row 4"];
        assert_fails(|| test.push((0..10).map(|key| Event { key, time })), &parts);
    }
}

#[test]
fn the_handlers_of_a_computation_must_agree() {
    #[computation(id = "main", spec = false)]
    fn plain(_: Message<Key>) {}

    #[computation(id = "main", spec = false, concurrency = 7)]
    async fn narrow(_: Message<Key>) {}

    let start = |handlers| TestPipeline::builder(handlers).set("meeting.calls=1").start();
    assert_fails(|| start(handlers![meet, plain]), &["both `async` and plain handlers", "`plain`", "`meet`"]);
    assert_fails(|| start(handlers![meet, narrow]), &["disagree about `concurrency`", "`narrow`", "`meet`"]);
}
