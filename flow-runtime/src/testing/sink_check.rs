//! Running a sink through crashes, with the calls that a run would make.

use std::fmt::Debug;
use std::path::Path;

use arrow::array::RecordBatch;
use flow_core::row::{FlowRow, to_batch};
use flow_core::schema::{Absent, Schema, conform};

use super::difference::difference;
use super::or_fail;
use crate::connector::{AnySink, BoxError, Delivery, RunLink, Sink, SinkContext, guard};

/// What becomes of a sink whose run crashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// It is leaked, since a killed process runs no destructor. This finds rows that were left in a buffer.
    Leak,
    /// It is dropped. This is for a sink that holds a lock or a connection, which the end of a process would free.
    Drop,
}

/// Checks that a sink ends with every row once, wherever its run crashes.
///
/// The rows are written over a few checkpoints. A trial crashes the run after one call, perhaps crashes the next run
/// too, and lets the last one finish; there is a trial for every such pair of calls. Each has an empty directory of its
/// own. `new` makes the sink that writes there, or to a place named after it, and `visible` gives the rows that a
/// reader finds there, in any order.
///
/// # Panics
/// If rows are lost or repeated, if the sink fails, or if there are fewer than four rows.
#[track_caller]
pub fn check_sink<T: FlowRow + Debug, S: Sink>(
    rows: &[T],
    crash: Crash,
    mut new: impl FnMut(&Path) -> S,
    mut visible: impl FnMut(&Path) -> Vec<T>,
) {
    assert!(rows.len() >= 4, "the check needs at least four rows");
    let shown = |rows: &[T]| rows.iter().map(|row| format!("{row:?}")).collect();
    let mut check = SinkCheck {
        batch: or_fail(to_batch(rows).and_then(|batch| conform(&batch, &T::schema(), Absent::Refuse))),
        schema: T::schema(),
        expected: shown(rows),
        crash,
        new: &mut |place| Box::new(new(place)),
        visible: &mut |place| shown(&visible(place)),
    };
    or_fail(check.all_trials());
}

struct SinkCheck<'a> {
    batch: RecordBatch,
    schema: Schema,
    expected: Vec<String>,
    crash: Crash,
    new: &'a mut dyn FnMut(&Path) -> Box<dyn AnySink>,
    visible: &'a mut dyn FnMut(&Path) -> Vec<String>,
}

/// What a state directory would hold.
#[derive(Default)]
struct Checkpoint {
    number: u64,
    rows: usize,
    receipt: Option<String>,
}

/// Why a run ended early.
enum Interruption {
    Crashed(String),
    Failed(String),
}

impl SinkCheck<'_> {
    fn all_trials(&mut self) -> Result<(), String> {
        // The simplest trial that fails is the one to report.
        self.trial(&[])?;
        let mut steps = 0;
        while self.trial(&[steps])? {
            steps += 1;
        }
        for first in 0..steps {
            let mut second = 0;
            while self.trial(&[first, second])? {
                second += 1;
            }
        }
        Ok(())
    }

    /// Each number says how many steps a run survives. Returns whether every one of those runs got to its crash.
    fn trial(&mut self, lifetimes: &[usize]) -> Result<bool, String> {
        let temporary =
            || tempfile::Builder::new().prefix("trial").tempdir().map_err(|error| error.to_string());
        let (place, state) = (temporary()?, temporary()?);
        let (mut checkpoint, mut crashes) = (Checkpoint::default(), Vec::new());
        let mut fault = None;
        for (run, &lifetime) in lifetimes.iter().chain([&usize::MAX]).enumerate() {
            let mut sink = (self.new)(place.path());
            // A later run takes its checkpoints at other rows, as a real one does.
            let step = self.batch.num_rows().div_ceil(2 + run);
            match self.run(&mut *sink, state.path(), &mut checkpoint, step, lifetime) {
                Ok(()) => break,
                Err(Interruption::Crashed(when)) => crashes.push(format!("a crash {when}")),
                Err(Interruption::Failed(reason)) => {
                    fault = Some(reason);
                    break;
                }
            }
            if self.crash == Crash::Leak {
                std::mem::forget(sink);
            }
        }
        match fault.or_else(|| difference(&[], &self.expected, &(self.visible)(place.path()))) {
            None => Ok(crashes.len() == lifetimes.len()),
            Some(fault) if crashes.is_empty() => Err(format!("with no crash, the sink {fault}")),
            Some(fault) => Err(format!("with {}, the sink {fault}", crashes.join(", and then "))),
        }
    }

    fn run(
        &self,
        sink: &mut dyn AnySink,
        state: &Path,
        stored: &mut Checkpoint,
        rows_per_checkpoint: usize,
        mut lifetime: usize,
    ) -> Result<(), Interruption> {
        let mut survive = |when: String| {
            lifetime = lifetime.checked_sub(1).ok_or(Interruption::Crashed(when))?;
            Ok(())
        };
        let owner = state.file_name().unwrap_or_default().display().to_string();
        let delivery = Delivery::Durable { owner, checkpoint: stored.number };
        let run = RunLink { state_directory: Some(state.to_owned()), ..RunLink::default() };
        let context = SinkContext::new("the sink", "rows".to_owned(), self.schema.clone(), delivery, &run);
        let encoder = call("open", || sink.open(&context))?;
        survive("after `open`".to_owned())?;
        call("recover", || sink.recover(stored.receipt.as_deref()))?;
        survive("after `recover`".to_owned())?;
        stored.number += u64::from(stored.receipt.take().is_some());
        while stored.rows < self.batch.num_rows() {
            let (number, end) =
                (stored.number + 1, self.batch.num_rows().min(stored.rows + rows_per_checkpoint));
            let middle = stored.rows.midpoint(end);
            for rows in [stored.rows..middle, middle..end].into_iter().filter(|rows| !rows.is_empty()) {
                call("write", || sink.write((encoder.encode)(&[self.batch.slice(rows.start, rows.len())])?))?;
                survive(format!("after a `write` for checkpoint {number}"))?;
            }
            let receipt = call("prepare", || sink.prepare(number))?;
            survive(format!("after `prepare`, before checkpoint {number} was stored"))?;
            *stored = Checkpoint { number, rows: end, receipt: Some(receipt.clone()) };
            survive(format!("after checkpoint {number} was stored, before `commit`"))?;
            call("commit", || sink.commit(&receipt))?;
            survive(format!("after `commit`, while checkpoint {number} still had its receipt"))?;
            stored.receipt = None;
            survive(format!("after all of checkpoint {number}"))?;
        }
        Ok(())
    }
}

fn call<T>(method: &str, work: impl FnOnce() -> Result<T, BoxError>) -> Result<T, Interruption> {
    guard(work).map_err(|reason| Interruption::Failed(format!("failed in `{method}`: {reason}")))
}
