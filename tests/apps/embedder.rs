//! A program that embeds a pipeline. Its first argument is `feed`, `quiet`, or a command of the usual command line.

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, fs, panic, thread};

use flow_runtime::connector::{BoxError, Next, Source, SourceContext};
use flow_runtime::prelude::*;
use flow_runtime::{App, ErrorKind, RunError, RunOptions};

#[derive(FlowRow)]
struct Event {
    #[flow(event_time)]
    time: UnixTime,
    key: u64,
    id: u64,
}

#[derive(FlowRow, Default)]
struct Tally {
    count: u64,
}

#[derive(FlowRow)]
struct Seen {
    id: u64,
    count: u64,
}

#[computation(id = "see", key = key, spec = false)]
fn see(event: Message<Event>, mut tally: State<Tally>, mut out: Output<Seen>) {
    assert!(event.id != u64::MAX, "the last id");
    let tally = tally.get_or_insert_with(Tally::default);
    tally.count += 1;
    out.emit(Seen { id: event.id, count: tally.count });
}

fn event(id: u64) -> Event {
    Event { time: UnixTime::from_secs(1000 - id % 7), key: id % 10, id }
}

/// Sends the rows that no checkpoint has, and prints what it is told. Its receiver hangs at row `quota`.
fn feed(rows: u64, quota: u64) -> Result<(), RunError> {
    let mut options = RunOptions::new().state("state").output("seen", "csv:out/");
    let (events, seen) = (options.sender::<Event>("event"), options.receiver::<Seen>("seen"));
    let run = App::from_code().start(options)?;
    println!("resumed {}", events.checkpointed_rows());
    let receiving = thread::spawn(move || {
        for (count, seen) in (0..).zip(seen) {
            if count == quota {
                thread::sleep(Duration::MAX);
            }
            println!("received {}", seen?.id);
        }
        Ok(())
    });
    for id in events.checkpointed_rows()..rows {
        events.send(event(id))?;
        if id % 50 == 49 {
            println!("acknowledged {}", events.wait_for_checkpoint()?);
        }
    }
    run.finish()?;
    receiving.join().expect("it does not panic")
}

/// Does all that the command line would have something to say about, and then waits for a signal.
fn quiet() -> Result<(), RunError> {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    panic::set_hook(Box::new(|_| _ = PANICS.fetch_add(1, Ordering::Relaxed)));
    let start = |options: RunOptions| {
        let mut options = options.listen("0");
        let events = options.sender::<Event>("event");
        App::from_code().start(options).map(|run| (run, events))
    };
    let (run, events) = start(RunOptions::new().state("state"))?;
    for id in 0..5 {
        events.send(event(id))?;
        events.wait_for_checkpoint()?;
    }
    assert!(run.finish()?.streams.iter().any(|stream| stream.late.is_some()));
    let (run, events) = start(RunOptions::new())?;
    events.send(event(u64::MAX))?;
    assert_eq!(run.finish().map(drop).map_err(|error| error.kind()), Err(ErrorKind::Handler));
    assert_eq!(PANICS.load(Ordering::Relaxed), 1);
    assert!(!tracing::dispatcher::has_been_set());
    let (run, _events) = start(RunOptions::new().follow())?;
    fs::write("ready", "").expect("the directory is the test's");
    run.wait().map(drop)
}

/// `one://ID` gives one event.
struct OneEvent(Option<u64>);

impl Source for OneEvent {
    type Position = ();

    fn open(&mut self, _: Option<()>, _: &SourceContext) -> Result<(), BoxError> {
        Ok(())
    }

    fn read(&mut self, _: &SourceContext) -> Result<Next<()>, BoxError> {
        Ok(self.0.take().map_or(Next::End, |id| Next::Rows(vec![event(id)].into(), ())))
    }
}

fn main() -> Result<ExitCode, BoxError> {
    let number = |at| env::args().nth(at).unwrap_or_default().parse();
    match env::args().nth(1).as_deref() {
        Some("feed") => feed(number(2)?, number(3)?)?,
        Some("quiet") => quiet()?,
        _ => {
            let one = |address: &str| Ok(OneEvent(Some(address["one://".len()..].parse()?)));
            return Ok(App::from_code().source_scheme("one", one).main());
        }
    }
    Ok(ExitCode::SUCCESS)
}
