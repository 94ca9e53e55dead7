use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{app, lines, verdict};
use crate::RunOptions;
use crate::connector::{
    BoxError, DecodedRows, Next, PartitionChange, PartitionedSource, RejectedRow, Source, SourceContext,
    SourceRows,
};
use crate::testing::{check_partitioned_source, check_source};

/// Gives what its function makes of the last position.
struct Script<P, F>(Option<P>, F);

fn script<P, F: FnMut(Option<P>) -> Result<Next<P>, BoxError>>(read: F) -> Script<P, F> {
    Script(None, read)
}

impl<P, F> Source for Script<P, F>
where
    P: Serialize + DeserializeOwned + Clone + Send + 'static,
    F: FnMut(Option<P>) -> Result<Next<P>, BoxError> + Send + 'static,
{
    type Position = P;

    fn open(&mut self, from: Option<P>, _: &SourceContext) -> Result<(), BoxError> {
        self.0 = from;
        Ok(())
    }

    fn read(&mut self, _: &SourceContext) -> Result<Next<P>, BoxError> {
        let next = self.1(self.0.clone())?;
        if let Next::Rows(_, position) = &next {
            self.0 = Some(position.clone());
        }
        Ok(next)
    }
}

/// Nine rows, `step` at a time.
fn page(from: usize, step: usize) -> Next<usize> {
    let to = 9.min(from + step);
    if from < to { Next::Rows(lines(from..to).into(), to) } else { Next::End }
}

#[test]
fn reads_may_be_cut_otherwise_after_a_restart() {
    let mut runs = 0;
    check_source(|| {
        runs += 1;
        let step = [1, 5, 2][runs % 3];
        script(move |from| Ok(page(from.unwrap_or(0), step)))
    });
}

#[test]
fn a_position_that_is_null_repeats_nothing() {
    check_source(|| {
        script(|from| Ok(from.map_or_else(|| Next::Rows(lines(0..4).into(), ()), |()| Next::End)))
    });
}

#[test]
fn the_check_says_what_a_source_repeats_or_loses() {
    let resuming_at = |start: fn(usize) -> usize| {
        move || {
            let mut is_first = true;
            script(move |from: Option<usize>| {
                let from = if std::mem::take(&mut is_first) { from.map(start) } else { from };
                Ok(page(from.unwrap_or(0), 3))
            })
        }
    };
    let message = verdict(|| check_source(resuming_at(|_| 0)));
    assert!(message.contains("at row 3 of 9, the source repeated 3 rows:\n  {text = \"0\"}"), "{message}");
    let message = verdict(|| check_source(resuming_at(|from| from + 1)));
    assert!(message.contains("at row 3 of 9, the source lost 1 row:\n  {text = \"3\"}"), "{message}");
}

/// A queue that forgets the rows which are acknowledged.
struct Queue {
    acknowledged: Arc<AtomicUsize>,
    next: usize,
    /// Whether it acknowledges all that it has read, rather than what is committed.
    is_hasty: bool,
}

impl Source for Queue {
    type Position = usize;

    fn open(&mut self, from: Option<usize>, _: &SourceContext) -> Result<(), BoxError> {
        self.next = from.unwrap_or(0).max(self.acknowledged.load(Ordering::SeqCst));
        Ok(())
    }

    fn read(&mut self, _: &SourceContext) -> Result<Next<usize>, BoxError> {
        self.next += 1;
        Ok(page(self.next - 1, 1))
    }

    fn committed(&mut self, position: usize) -> Result<(), BoxError> {
        self.acknowledged.store(if self.is_hasty { self.next } else { position }, Ordering::SeqCst);
        Ok(())
    }
}

#[test]
fn a_source_hears_what_is_committed_and_may_acknowledge_no_more() {
    let (acknowledged, state) = (Arc::new(AtomicUsize::new(0)), tempfile::tempdir().unwrap());
    let queue = |is_hasty| Queue { acknowledged: acknowledged.clone(), next: 0, is_hasty };
    app().start(RunOptions::new().source("line", queue(false)).state(state.path())).unwrap().wait().unwrap();
    assert_eq!(acknowledged.swap(0, Ordering::SeqCst), 9);
    check_source(|| queue(false));
    assert_eq!(acknowledged.swap(0, Ordering::SeqCst), 9);
    assert!(verdict(|| check_source(|| queue(true))).contains("at row 1 of 9, the source lost 8 rows"));
}

/// Two reads of two batches, with rejects at every place, and a null that does not fit `Line`.
fn with_bad_rows(from: Option<usize>) -> Result<Next<usize>, BoxError> {
    let read = from.unwrap_or(0);
    let batch = move |number| {
        let texts =
            StringArray::from_iter([0, 1, 2].map(|row| (row != 1).then(|| format!("{number}.{row}"))));
        let batch = RecordBatch::try_from_iter([("text", Arc::new(texts) as ArrayRef)]).unwrap();
        let mut rows = DecodedRows::new(batch, move |row| format!("row {number}.{row}"));
        rows.rejects.extend([0, 1, 1, 3].into_iter().enumerate().map(|(index, before_row)| RejectedRow {
            before_row,
            location: format!("reject {number}.{index}"),
            reason: "it is bad".to_owned(),
            raw: Vec::new(),
        }));
        rows
    };
    let rows = SourceRows::deferred(move || Ok(vec![batch(2 * read), batch(2 * read + 1)]));
    Ok(if read < 2 { Next::Rows(rows, read + 1) } else { Next::End })
}

type WithBadRows = Script<usize, fn(Option<usize>) -> Result<Next<usize>, BoxError>>;

struct TwoPartitions;

impl PartitionedSource for TwoPartitions {
    type Partition = WithBadRows;

    fn list(&mut self, _: &SourceContext) -> Result<Vec<PartitionChange<WithBadRows>>, BoxError> {
        let new = || -> WithBadRows { Script(None, with_bad_rows) };
        Ok(vec![PartitionChange::sized("a", 1, new), PartitionChange::endless("b", new())])
    }
}

#[test]
fn partitions_resume_among_their_bad_rows() {
    check_partitioned_source(|| TwoPartitions);

    let directory = tempfile::tempdir().unwrap();
    let rejects = directory.path().join("rejects.csv");
    let options = RunOptions::new().partitioned_source("line", TwoPartitions).rejects(&rejects);
    let report = app().start(options).unwrap().wait().unwrap();
    assert_eq!((report.inputs[0].rows, report.inputs[0].rejected), (16, 40));
    let rejects = std::fs::read_to_string(rejects).unwrap();
    let places: Vec<_> =
        rejects.lines().skip(1).take(5).map(|line| line.split(',').nth(1).unwrap()).collect();
    assert_eq!(places, ["reject 0.0", "reject 0.1", "reject 0.2", "row 0.1", "reject 0.3"]);
}

#[test]
fn errors_and_panics_end_the_run() {
    let failure = |read: fn(Option<()>) -> Result<Next<()>, BoxError>| {
        let run = app().start(RunOptions::new().source("line", script(read)));
        run.and_then(|run| run.wait()).unwrap_err().to_string()
    };
    assert_eq!(failure(|_| Err("no luck".into())), "cannot read line: no luck");
    let message = failure(|_| panic!("no luck"));
    assert!(message.starts_with("cannot read line: panicked") && message.contains("no luck"), "{message}");
}

#[test]
fn nothing_is_asked_again_and_a_source_that_blocks_does_not_hang_a_stop() {
    let ((blocked, has_blocked), (_release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let mut reads = 0;
    let source = script(move |_| {
        reads += 1;
        if reads > 3 {
            blocked.send(())?;
            released.recv()?;
        }
        Ok(Next::<()>::Nothing)
    });
    let run = app().start(RunOptions::new().source("line", source).follow()).unwrap();
    has_blocked.recv().unwrap();
    assert_eq!(run.stop().unwrap().inputs[0].rows, 0);
}
