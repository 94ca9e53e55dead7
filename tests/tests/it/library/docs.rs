//! The code of `docs/library.md`.

use flow_runtime::RunError;

use super::*;

#[derive(FlowRow)]
struct Request<'a> {
    #[flow(event_time, out_of_order = "10s")]
    time: UnixTime,
    page: &'a str,
}

#[derive(FlowRow)]
struct Total<'a> {
    page: &'a str,
    views: u64,
}

#[computation(id = "count", key = page, tumbling = "1m", spec = false)]
fn on_request(_: Message<Request>, mut views: Window<Count>) {
    views.add();
}

#[computation(id = "count", spec = false)]
fn on_minute(minute: Closed<&str, Count>, mut out: Output<Total>) {
    out.emit(Total { page: minute.key(), views: minute.get() });
}

/// Stands for the app of a program that has only these handlers.
struct App;

impl App {
    fn from_code() -> flow_runtime::App {
        flow_runtime::App::from_code().handlers(Handlers::new().with(on_request).with(on_minute))
    }
}

#[test]
fn the_page_shows_this_code() {
    let squeezed = |text: &str| text.replace(char::is_whitespace, "");
    let blocks = include_str!("../../../../docs/library.md").split("```rust\n").skip(1);
    let blocks: Vec<_> = blocks.map(|rest| rest.split("```").next().unwrap()).collect();
    let missing = blocks.iter().find(|block| !squeezed(include_str!("docs.rs")).contains(&squeezed(block)));
    assert_eq!((blocks.len(), missing), (5, None));
}

#[test]
fn the_first_program() -> Result<(), RunError> {
    let mut options = RunOptions::new();
    let requests = options.sender::<Request>("request");
    let mut totals = options.receiver::<Total>("total");
    let run = App::from_code().start(options)?;

    requests.send(Request { time: UnixTime::from_secs(60), page: "/shoes" })?;
    let report = run.finish()?;
    while let Some(total) = totals.recv()? {
        println!("{} had {} of {} views", total.page, total.views, report.inputs[0].rows);
    }
    assert_eq!(report.outputs[0].rows, 1);
    Ok(())
}

/// It is not run, since it would take a fixed port and write to the current directory.
fn _options() -> RunOptions {
    let options = RunOptions::new()
        .input("request", "logs/*.csv")
        .output("total", "totals/")
        .rejects("rejects/")
        .set("request.out_of_order=1m")
        .state("checkpoints")
        .follow()
        .listen("9090");
    options.workers(1)
}

#[test]
fn a_log_that_is_sent_again_counts_once() -> Result<(), RunError> {
    let (sandbox, request) = (Sandbox::new(), || Request { time: UnixTime::from_secs(60), page: "/" });
    let mut options = durable(&sandbox);
    let requests = options.sender::<Request>("request");
    let run = App::from_code().start(options)?;
    one_thread().block_on(async {
        let request = request();
        requests.send_async(request).await?;
        requests.wait_for_checkpoint_async().await?;
        run.stop_async().await
    })?;

    let (mut options, log) = (durable(&sandbox), [request(), request(), request()]);
    let (requests, mut totals) = (options.sender::<Request>("request"), options.receiver::<Total>("total"));
    let run = App::from_code().start(options)?;
    requests.send_all(log.iter().skip(requests.checkpointed_rows() as usize))?;
    if let Err(error) = run.finish()
        && error.kind() == ErrorKind::Data
    {
        eprintln!("a bad row in {:?}, at {:?}, column {:?}", error.place(), error.row(), error.column());
    }
    assert_eq!(totals.recv()?.map(|total| total.views), Some(3));
    Ok(())
}
