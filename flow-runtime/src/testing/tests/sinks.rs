use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_runtime::FlowRow;

use super::{Line, app, lines, verdict};
use crate::connector::{BoxError, Outage, Sink, SinkContext, SinkEncoder};
use crate::testing::{Crash, check_sink};
use crate::{RunHandle, RunOptions};

#[derive(Clone, Copy)]
enum Fault {
    None,
    ShowsAtOnce,
    CommitsTwice,
    PreparesInMemory,
    /// It adds to what an earlier run prepared under the same number.
    KeepsStaleRows,
    PanicsInCommit,
    IsDown,
}

/// What outlasts a crash.
#[derive(Default)]
struct Store {
    hidden: HashMap<u64, Vec<Line>>,
    shown: Vec<Line>,
}

struct StoreSink {
    store: Arc<Mutex<Store>>,
    fault: Fault,
    written: Vec<Line>,
    context: Option<SinkContext>,
}

fn sink(store: &Arc<Mutex<Store>>, fault: Fault) -> StoreSink {
    StoreSink { store: store.clone(), fault, written: Vec::new(), context: None }
}

impl Sink for StoreSink {
    type Rows = Vec<Line>;
    type Receipt = u64;

    fn open(&mut self, context: &SinkContext) -> Result<SinkEncoder<Vec<Line>>, BoxError> {
        self.context = Some(context.clone());
        Ok(SinkEncoder::rows())
    }

    fn write(&mut self, rows: Vec<Line>) -> Result<(), BoxError> {
        match self.fault {
            Fault::ShowsAtOnce => self.store.lock().unwrap().shown.extend(rows),
            Fault::IsDown => {
                self.context.as_ref().unwrap().retry(|| Err(Outage("it is down".into()).into()))?
            }
            _ => self.written.extend(rows),
        }
        Ok(())
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<u64, BoxError> {
        let hidden = &mut self.store.lock().unwrap().hidden;
        match self.fault {
            Fault::PreparesInMemory => {}
            Fault::KeepsStaleRows => hidden.entry(checkpoint).or_default().append(&mut self.written),
            _ => drop(hidden.insert(checkpoint, std::mem::take(&mut self.written))),
        }
        Ok(checkpoint)
    }

    fn commit(&mut self, checkpoint: u64) -> Result<(), BoxError> {
        let store = &mut *self.store.lock().unwrap();
        store.shown.extend(match self.fault {
            Fault::CommitsTwice => store.hidden[&checkpoint].clone(),
            Fault::PreparesInMemory => std::mem::take(&mut self.written),
            Fault::PanicsInCommit => panic!("no luck"),
            _ => store.hidden.remove(&checkpoint).unwrap_or_default(),
        });
        Ok(())
    }
}

fn check(fault: Fault) {
    let stores = Mutex::new(HashMap::<PathBuf, Arc<Mutex<Store>>>::new());
    let store = |place: &Path| stores.lock().unwrap().entry(place.into()).or_default().clone();
    let visible = |place: &Path| store(place).lock().unwrap().shown.clone();
    check_sink(&lines(0..4), Crash::Drop, |place| sink(&store(place), fault), visible);
}

#[test]
fn the_check_says_when_a_sink_repeats_or_loses_rows() {
    check(Fault::None);
    for (fault, expected) in [
        (
            Fault::ShowsAtOnce,
            "with a crash after a `write` for checkpoint 1, the sink repeated 1 row:\n  Line { text: \"0\" }",
        ),
        (
            Fault::CommitsTwice,
            "with a crash after `commit`, while checkpoint 1 still had its receipt, the sink repeated 2 rows",
        ),
        (
            Fault::PreparesInMemory,
            "with a crash after checkpoint 1 was stored, before `commit`, the sink lost 2 rows",
        ),
        (
            Fault::KeepsStaleRows,
            "with a crash after `prepare`, before checkpoint 1 was stored, the sink repeated 2 rows",
        ),
        (Fault::PanicsInCommit, "with no crash, the sink failed in `commit`: panicked"),
    ] {
        let message = verdict(|| check(fault));
        assert!(message.contains(expected), "{message}");
    }
}

fn start(sink: impl Sink, rows: usize) -> Result<RunHandle, crate::RunError> {
    app().start(RunOptions::new().rows("line", lines(0..rows)).sink("line", sink).workers(1))
}

#[test]
fn a_run_commits_once_at_its_end_and_reports_a_panic() {
    let store = Arc::default();
    start(sink(&store, Fault::None), 20_000).unwrap().wait().unwrap();
    assert!(store.lock().unwrap().shown == lines(0..20_000));
    let message = start(sink(&store, Fault::PanicsInCommit), 1).unwrap().wait().unwrap_err().to_string();
    assert!(message.starts_with("cannot write the sink of `line`: panicked"), "{message}");
}

#[test]
fn an_outage_is_shown_even_when_it_holds_the_run_up_and_ends_with_a_stop() {
    let run = start(sink(&Arc::default(), Fault::IsDown), 200_000).unwrap();
    while run.report().outputs.first().and_then(|it| it.status.as_deref()) != Some("it is down") {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(run.stop().unwrap_err().to_string().contains("stopped"));
}

#[test]
fn columns_that_the_sink_s_rows_lack_are_refused_at_the_start() {
    #[derive(FlowRow)]
    struct Other {
        test: String,
    }

    struct Discard;

    impl Sink for Discard {
        type Rows = Vec<Other>;
        type Receipt = ();

        fn open(&mut self, _: &SinkContext) -> Result<SinkEncoder<Vec<Other>>, BoxError> {
            Ok(SinkEncoder::rows())
        }

        fn write(&mut self, _: Vec<Other>) -> Result<(), BoxError> {
            Ok(())
        }

        fn prepare(&mut self, _: u64) -> Result<(), BoxError> {
            Ok(())
        }

        fn commit(&mut self, (): ()) -> Result<(), BoxError> {
            Ok(())
        }
    }

    assert!(start(Discard, 0).err().unwrap().to_string().contains("did you mean `text`?"));
}
